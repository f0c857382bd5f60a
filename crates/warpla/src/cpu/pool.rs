//! The library's own thread pool.

use std::num::NonZero;
use std::sync::{PoisonError, RwLock};

use rayon::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

/// The pool and the process that started it: threads do not survive a `fork`.
static POOL: RwLock<Option<(u32, Option<&'static ThreadPool>)>> = RwLock::new(None);

/// The number of threads in use: `WARPLA_NUM_THREADS`, or else one for each of its cores.
pub(crate) fn threads() -> usize {
    let asked = std::env::var("WARPLA_NUM_THREADS").ok().and_then(|count| count.parse().ok());
    asked.map_or_else(super::system::own_cores, NonZero::get)
}

/// Runs `work` on a pool thread, from which parallel loops start without a costly hand-over.
pub(crate) fn on_pool<R: Send>(work: impl FnOnce() -> R + Send) -> R {
    if rayon::current_thread_index().is_some() {
        return work();
    }
    match pool() {
        Some(pool) => pool.install(work),
        None => work(),
    }
}

/// Calls `work` for each index below `count`, on all threads.
pub(super) fn share_out(count: usize, work: &(dyn Fn(usize) + Sync)) {
    if rayon::current_thread_index().is_some() {
        return (0..count).into_par_iter().for_each(work);
    }
    match pool() {
        Some(pool) => super::crew::run(pool, count, work),
        None => (0..count).for_each(work),
    }
}

fn pool() -> Option<&'static ThreadPool> {
    let process = crate::process::id();
    if let Some((owner, pool)) = *POOL.read().unwrap_or_else(PoisonError::into_inner)
        && owner == process
    {
        return pool;
    }
    let mut slot = POOL.write().unwrap_or_else(PoisonError::into_inner);
    if slot.is_none_or(|(owner, _)| owner != process) {
        let builder = ThreadPoolBuilder::new().num_threads(threads());
        let pool = builder.thread_name(|index| format!("warpla-{index}")).build().ok();
        *slot = Some((process, pool.map(|pool| &*Box::leak(Box::new(pool)))));
    }
    slot.and_then(|(_, pool)| pool)
}
