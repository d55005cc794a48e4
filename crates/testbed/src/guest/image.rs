//! Checks a kernel image before QEMU sees it. QEMU treats any unknown file as a very old kernel,
//! and hangs.

use std::fs;

use hotcold_model::{Context, Problem, text};

const MAX_BYTES: u64 = 2 << 30;

const REMEDY: &str = "name a bzImage: arch/x86/boot/bzImage in a kernel tree, or /boot/vmlinuz-*";

/// A file that looks like a kernel.
pub struct Image {
    pub(super) path: String,
    pub(super) sha256: String,
}

impl Image {
    /// Checks the file, and hashes it.
    pub fn read(path: &str) -> Result<Self, Problem> {
        let refuse = |what: &str| Err(Problem::new(format!("{path} {what}"), REMEDY));
        let file = fs::metadata(path).cannot_with_remedy(format!("read {path}"), REMEDY)?;
        if !file.is_file() {
            return refuse("is not a regular file");
        }
        if file.len() > MAX_BYTES {
            return refuse(&format!("is over {}, which is the limit", text::memory(MAX_BYTES)));
        }
        let bytes = fs::read(path).cannot_with_remedy(format!("read {path}"), REMEDY)?;
        match stated_length(&bytes) {
            Some(length) if length > file.len() => refuse(&format!(
                "is cut short: it has {} of {} bytes",
                text::grouped(file.len()),
                text::grouped(length)
            )),
            None if !bytes.starts_with(b"\x7fELF") => {
                refuse("is no x86 Linux kernel: it has neither a bzImage header nor an ELF header")
            }
            _ => Ok(Self { path: path.to_owned(), sha256: hotcold_sys::digest::sha256(&bytes) }),
        }
    }
}

/// The minimum length of a bzImage, from the `setup_sects` and `syssize` fields of the x86 boot
/// protocol.
fn stated_length(image: &[u8]) -> Option<u64> {
    let header = image.get(0x1f1..0x206).filter(|header| header.ends_with(b"HdrS"))?;
    let paragraphs = u32::from_le_bytes(header[3..7].try_into().ok()?);
    // `syssize` counts 16-byte paragraphs, and the last one may be incomplete.
    Some((u64::from(header[0]) + 1) * 512 + u64::from(paragraphs.saturating_sub(1)) * 16)
}
