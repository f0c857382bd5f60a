//! The machine's cores and memory, as the operating system reports them. Only Linux is queried.

use std::sync::atomic::{AtomicUsize, Ordering};

/// The number of this job's ranks that run on this machine.
static SHARERS: AtomicUsize = AtomicUsize::new(1);

pub(crate) fn share_machine(ranks: usize) {
    SHARERS.fetch_max(ranks, Ordering::Relaxed);
}

/// The cores that this process may use, up to its share of the machine's.
pub(super) fn own_cores() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, |cores| cores.get());
    let sharers = SHARERS.load(Ordering::Relaxed);
    if sharers == 1 {
        return allowed;
    }
    // Divide the online cores, not the allowed ones. If the launcher has bound the ranks to cores,
    // `allowed` is already this rank's share.
    let online = std::fs::read_to_string("/proc/stat").map_or(allowed, |text| {
        text.lines().filter(|line| line.starts_with("cpu") && !line.starts_with("cpu ")).count()
    });
    allowed.min(online / sharers).max(1)
}

/// The value on the line that starts with `key`, in a file of `key: value` or `key value` lines.
pub(crate) fn system_fact(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim_start_matches([':', ' ', '\t']).trim_end().into())
}

/// The bytes that this process can still allocate, within the machine's free memory and the limits
/// of its cgroups and address space. Ranks on one machine get equal shares.
pub fn available_memory() -> Option<usize> {
    let number = |file: &str, key: &str| -> Option<usize> {
        system_fact(file, key)?.split_whitespace().next()?.parse().ok()
    };
    let own = |key| number("/proc/self/status", key).unwrap_or(0) * 1024;
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let limits_of_groups =
        groups.lines().filter_map(|line| line.splitn(3, ':').nth(2)).flat_map(|path| {
            std::path::Path::new(path).ancestors().map(|path| path.display()).flat_map(|path| {
                let old = format!("/sys/fs/cgroup/memory{path}/memory.limit_in_bytes");
                [format!("/sys/fs/cgroup{path}/memory.max"), old].map(|file| number(&file, ""))
            })
        });
    let address_space = number("/proc/self/limits", "Max address space");
    let shared = (limits_of_groups.flatten().map(|limit| limit.saturating_sub(own("VmRSS"))))
        .chain(number("/proc/meminfo", "MemAvailable").map(|kilobytes| kilobytes * 1024))
        .map(|bytes| bytes / SHARERS.load(Ordering::Relaxed));
    shared.chain(address_space.map(|limit| limit.saturating_sub(own("VmSize")))).min()
}
