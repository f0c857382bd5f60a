//! Stopping long work from outside, as Ctrl-C should.

use std::cell::RefCell;
use std::rc::Rc;

use crate::{Error, Result};

type Check = Rc<dyn Fn() -> bool>;

thread_local! {
    static CHECK: RefCell<Option<Check>> = const { RefCell::new(None) };
}

/// Runs `work`, during which this library calls `should_stop` on this thread many times a second.
///
/// Once that returns true, the running operation ends with [`Error::Interrupted`].
pub fn interruptible<R>(should_stop: impl Fn() -> bool + 'static, work: impl FnOnce() -> R) -> R {
    struct Restore(Option<Check>);
    impl Drop for Restore {
        fn drop(&mut self) {
            CHECK.set(self.0.take());
        }
    }
    let _restore = Restore(CHECK.replace(Some(Rc::new(should_stop))));
    work()
}

/// Fails if the caller wants to stop.
pub(crate) fn check() -> Result<()> {
    match CHECK.with_borrow(Clone::clone) {
        Some(should_stop) if should_stop() => Err(Error::Interrupted),
        _ => Ok(()),
    }
}
