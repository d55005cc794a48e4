//! The kernel's settings, by their sysctl names.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use hotcold_model::wire::sysctl::Sysctls;
pub(crate) use hotcold_model::wire::sysctl::spelling;
use hotcold_model::{Context, Problem};

const CONGESTION_CONTROL: &str = "net.ipv4.tcp_congestion_control";

/// Where Linux keeps a setting.
pub(crate) fn path(name: &str) -> PathBuf {
    Path::new("/proc/sys").join(name.replace('.', "/"))
}

/// A setting's value, if this kernel has it.
#[cfg(target_os = "linux")]
pub fn sysctl(name: &str) -> Option<String> {
    Some(spelling(&fs::read_to_string(path(name)).ok()?))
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

/// The values of these settings of Linux.
pub fn read_all<'a>(names: impl Iterator<Item = &'a String>) -> Result<Sysctls, Problem> {
    names.map(|name| Ok((name.clone(), read(name)?))).collect()
}

fn read(name: &str) -> Result<String, Problem> {
    if path(name).is_file() {
        let remedy = "choose a sysctl whose value you may read";
        let value =
            fs::read_to_string(path(name)).cannot_with_remedy(format!("read {name}"), remedy);
        return value.map(|it| spelling(&it));
    }
    let group = name.rsplit_once('.').map_or("", |(group, _)| group);
    let entries = fs::read_dir(path(group)).into_iter().flatten().flatten();
    let others = Vec::from_iter(entries.map(|it| it.file_name().to_string_lossy().into_owned()));
    let last = name.rsplit('.').next().unwrap_or(name);
    let hint = Problem::unknown("sysctl", last, others.iter().map(String::as_str)).remedy;
    let is_apt = hint.starts_with("did you") && !path(name).is_dir();
    let remedy = if is_apt { hint } else { "give a whole name, as `sysctl -a` lists them".into() };
    Err(Problem::new(format!("this kernel has no sysctl `{name}`"), remedy))
}

/// Refuses a setting that not even root may write.
pub(crate) fn check_writable(name: &str, file: &fs::File) -> Result<(), Problem> {
    match file.metadata().is_ok_and(|it| it.mode() & 0o200 == 0) {
        true => {
            Err(Problem::new(format!("{name} is read-only"), "choose a sysctl that can be set"))
        }
        false => Ok(()),
    }
}

/// Sets these settings of Linux, and returns the values that it then reports.
pub fn write_all(values: &Sysctls) -> Result<Sysctls, Problem> {
    values.iter().map(|(name, value)| Ok((name.clone(), write(name, value)?))).collect()
}

/// Fails unless the kernel reports the same value afterwards.
pub(crate) fn write(name: &str, value: &str) -> Result<String, Problem> {
    let before = read(name)?;
    check_writable(name, &fs::File::open(path(name)).cannot(format!("read {name}"))?)?;
    // Some settings refuse even their own value.
    if before != value {
        fs::write(path(name), value).map_err(|error| {
            let cause = format!("the kernel rejects `{value:.60}` for {name}: {error}");
            Problem::new(cause, remedy(name, value, &before))
        })?;
    }
    match read(name)? {
        read if read == value => Ok(read),
        read => Err(Problem::new(
            format!("the kernel takes `{value:.60}` for {name}, but then reports `{read}`"),
            "write a value that it keeps as it is, with all its numbers",
        )),
    }
}

fn remedy(name: &str, value: &str, before: &str) -> String {
    let list =
        |kind: &str| sysctl(&format!("net.ipv4.tcp_{kind}_congestion_control")).unwrap_or_default();
    match name {
        CONGESTION_CONTROL if list("available").split(' ').any(|it| it == value) => format!(
            "a namespace may use only the allowed algorithms: run `sudo sysctl net.ipv4.tcp_allowed_congestion_control='{} {value}'`",
            list("allowed")
        ),
        CONGESTION_CONTROL => {
            format!("load its module with `modprobe`, or use one of: {}", list("allowed"))
        }
        _ => format!("write a value in its range, in the form of the present one: `{before}`"),
    }
}
