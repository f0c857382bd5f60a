//! What the operating system says about this machine. Only Linux says anything.

/// The value on the line that starts with `key`, in a file of `key: value` or `key value` lines.
pub(crate) fn system_fact(file: &str, key: &str) -> Option<String> {
    let text = std::fs::read_to_string(file).ok()?;
    let value = text.lines().find_map(|line| line.strip_prefix(key))?;
    Some(value.trim_start_matches([':', ' ', '\t']).trim_end().into())
}

/// The bytes that this process can still take before it is refused or killed.
pub(crate) fn available_memory() -> Option<usize> {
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
    (limits_of_groups.flatten().map(|limit| limit.saturating_sub(own("VmRSS"))))
        .chain(address_space.map(|limit| limit.saturating_sub(own("VmSize"))))
        .chain(number("/proc/meminfo", "MemAvailable").map(|kilobytes| kilobytes * 1024))
        .min()
}
