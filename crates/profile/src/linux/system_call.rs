//! Tells which system call a sample was taken in.
//!
//! Most samples have the call's own function among their frames. Those in the kernel's entry and
//! exit code do not. They get the name that other samples from the same call site had.

use std::collections::HashMap;

/// What the kernel puts before a call's name. A tail call can hide the outer ones.
const PREFIXES: [&str; 7] =
    ["__x64_sys_", "__ia32_sys_", "__arm64_sys_", "__se_sys_", "__do_sys_", "ksys_", "__sys_"];

const ENTRIES: [&str; 4] = ["entry_SYSCALL_64", "syscall_return", "do_syscall_64", "el0_svc"];

/// A call site is this many user frames, since a library may make all its calls from one place.
const SITE_FRAMES: usize = 4;

/// The call's name, if one of the frames shows it. They are innermost first.
pub fn named_in<'a>(kernel: &[&'a str]) -> Option<&'a str> {
    let name = |frame: &&'a str| PREFIXES.iter().find_map(|prefix| frame.strip_prefix(prefix));
    kernel.iter().rev().find_map(name)
}

/// Whether these frames are those of a system call, and not only of an interrupt or a fault.
pub fn is_in_one(kernel: &[&str]) -> bool {
    kernel.iter().any(|frame| ENTRIES.iter().any(|entry| frame.starts_with(entry)))
}

/// The calls that were seen at each call site, and how often.
#[derive(Default)]
pub struct CallSites<'a>(HashMap<&'a [u64], HashMap<&'a str, u32>>);

impl<'a> CallSites<'a> {
    pub fn learn(&mut self, user: &'a [u64], name: &'a str) {
        for site in sites(user) {
            *self.0.entry(site).or_default().entry(name).or_default() += 1;
        }
    }

    /// The call that was seen most often under these user frames.
    pub fn call_at(&self, user: &[u64]) -> Option<&'a str> {
        let seen = sites(user).find_map(|site| self.0.get(site))?;
        seen.iter().max_by_key(|(name, count)| (**count, **name)).map(|(name, _)| *name)
    }
}

/// The site by its callers, and then by the instruction alone.
fn sites(user: &[u64]) -> impl Iterator<Item = &[u64]> {
    let lengths = [SITE_FRAMES.min(user.len()), 1];
    lengths.into_iter().filter_map(|length| user.get(..length).filter(|it| !it.is_empty()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_outermost_frame_names_the_call() {
        let frames = ["tcp_sendmsg", "__sys_sendto", "__x64_sys_send", "do_syscall_64"];
        assert_eq!(named_in(&frames), Some("send"));
        assert_eq!(named_in(&["vfs_read", "ksys_read", "do_syscall_64"]), Some("read"));
        assert!(is_in_one(&frames) && !is_in_one(&["handle_mm_fault", "asm_exc_page_fault"]));
    }

    #[test]
    fn calls_through_one_library_function_are_told_apart_by_their_callers() {
        let mut sites = CallSites::default();
        sites.learn(&[7, 100], "read");
        sites.learn(&[7, 100], "read");
        sites.learn(&[7, 200], "getppid");
        let calls = [&[7, 100][..], &[7, 200], &[8, 100], &[]].map(|user| sites.call_at(user));
        assert_eq!(calls, [Some("read"), Some("getppid"), None, None]);
    }
}
