//! The kernel's settings, by their sysctl names.

/// A setting's value, if this kernel has it.
#[cfg(target_os = "linux")]
pub fn sysctl(name: &str) -> Option<String> {
    let path = std::path::Path::new("/proc/sys").join(name.replace('.', "/"));
    Some(std::fs::read_to_string(path).ok()?.trim().replace('\t', " "))
}

/// A setting's value, if this kernel has it. FreeBSD and macOS both have the `sysctl` program,
/// which knows how to print every type.
#[cfg(not(target_os = "linux"))]
pub fn sysctl(name: &str) -> Option<String> {
    let mut command = std::process::Command::new("sysctl");
    let output = command.env("PATH", "/sbin:/usr/sbin").args(["-n", name]).output().ok()?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
        .filter(|value| !value.is_empty())
}

/// A setting that is one number.
pub fn number(name: &str) -> Option<u64> {
    sysctl(name)?.parse().ok()
}
