//! Stopping long work from outside, as Ctrl-C should.

use std::cell::RefCell;
use std::rc::Rc;
use std::sync::{Arc, OnceLock};

use crate::{Error, Result, headroom};

type Check = Rc<dyn Fn() -> bool>;

thread_local! {
    static CHECK: RefCell<Option<Check>> = const { RefCell::new(None) };
/// The relay of the parallel loop whose task this thread is running.
static RELAY: RefCell<Option<Relay>> = const { RefCell::new(None) };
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

/// Fails if the caller wants to stop, if memory is running out, or if another task of this
/// parallel loop has failed.
pub fn check() -> Result<()> {
    let own = headroom::check().and_then(|()| match CHECK.with_borrow(Clone::clone) {
        Some(should_stop) if should_stop() => Err(Error::Interrupted),
        _ => Ok(()),
    });
    RELAY.with_borrow(|relay| match relay {
        Some(relay) => relay.share(own).ok_or(Error::Interrupted),
        None => own,
    })
}

/// Calls [`check`] only once in 4,096 rounds, for loops whose rounds take nanoseconds.
#[inline(always)]
pub(crate) fn check_at(round: usize) -> Result<()> {
    const ROUNDS_PER_CHECK: usize = 1 << 12;
    if (round + 1).is_multiple_of(ROUNDS_PER_CHECK) { check() } else { Ok(()) }
}

/// The first error of a parallel loop, which stops its other tasks at their next [`check`].
///
/// Only the caller's thread can see Ctrl-C, so this is also how the pool's threads learn of it.
#[derive(Clone, Default)]
pub(crate) struct Relay(Arc<OnceLock<Error>>);

impl Relay {
    /// Whether this thread is within [`run`](Self::run).
    pub fn is_running() -> bool {
        RELAY.with_borrow(Option::is_some)
    }

    /// Runs a task, and gives its result unless the loop has failed.
    pub fn run<R>(&self, task: impl FnOnce() -> Result<R>) -> Option<R> {
        struct Restore(Option<Relay>);
        impl Drop for Restore {
            fn drop(&mut self) {
                RELAY.set(self.0.take());
            }
        }
        let _restore = Restore(RELAY.replace(Some(self.clone())));
        self.share(check().and_then(|()| task()))
    }

    fn share<R>(&self, result: Result<R>) -> Option<R> {
        let result = result.map_err(|error| self.0.set(error)).ok();
        result.filter(|_| self.0.get().is_none())
    }

    /// Returns the loop's first error, if any. All tasks must have ended.
    pub fn finish(self) -> Result<()> {
        Arc::into_inner(self.0).expect("no task is running").into_inner().map_or(Ok(()), Err)
    }
}
