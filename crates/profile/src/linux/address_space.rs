//! Turns the registers and the stack of a process into a chain of named functions.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::OsStr;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use framehop::{
    CacheNative, MayAllocateDuringUnwind, Module, UnwindRegsNative, Unwinder, UnwinderNative,
};

use super::elf::{Bytes, Elf};

/// The registers that unwinding needs, as a mask of perf's numbers for them: the frame pointer,
/// on arm64 the link register, the stack pointer and the instruction pointer.
pub const REGISTERS: u64 = if cfg!(target_arch = "x86_64") { 0b111 << 6 } else { 0b1111 << 29 };

const MAX_FRAMES: usize = 64;

/// The library that the kernel maps into every process.
const VDSO: &str = "[vdso]";
const DELETED: &str = " (deleted)";

pub type UnwindCache = CacheNative<MayAllocateDuringUnwind>;

/// A stretch of executable memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    pub addresses: Range<u64>,
    pub offset: u64,
    pub path: PathBuf,
}

/// The code of a running process. Empty if the process has ended.
pub fn mappings(pid: u32) -> Vec<Mapping> {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    maps.split(|byte| *byte == b'\n').filter_map(mapping).collect()
}

fn mapping(line: &[u8]) -> Option<Mapping> {
    let fields: Vec<&[u8]> = line.splitn(6, |byte| *byte == b' ').collect();
    let text = |index: usize| str::from_utf8(fields.get(index)?).ok();
    let hex = |digits: &str| u64::from_str_radix(digits, 16).ok();
    let (start, end) =
        text(0)?.split_once('-').filter(|_| text(1).is_some_and(|it| it.contains('x')))?;
    let path = OsStr::from_bytes(fields.get(5).map_or(&[], |path| path.trim_ascii_start())).into();
    Some(Mapping { addresses: hex(start)?..hex(end)?, offset: hex(text(2)?)?, path })
}

/// The files that have been read, by device, inode and time of change.
#[derive(Default)]
pub struct Files(HashMap<[u64; 4], Option<Rc<Elf>>>);

impl Files {
    fn get(&mut self, path: &Path, pid: u32) -> Option<Rc<Elf>> {
        if path == VDSO {
            return self.0.entry([0; 4]).or_insert_with(|| vdso().map(Rc::new)).clone();
        }
        // This link also reaches a program that has been deleted or replaced.
        let program = PathBuf::from(format!("/proc/{pid}/exe"));
        let path = if fs::read_link(&program).is_ok_and(|it| it == path) { &program } else { path };
        let about = fs::metadata(path).ok().filter(|it| it.is_file() && path.is_absolute())?;
        let key = [about.dev(), about.ino(), about.ctime() as u64, about.ctime_nsec() as u64];
        let read = || Elf::read(File::open(path).ok()?).map(Rc::new);
        self.0.entry(key).or_insert_with(read).clone()
    }
}

/// Every process has the same one, so this process's copy will do.
fn vdso() -> Option<Elf> {
    let own = mappings(std::process::id()).into_iter().find(|it| it.path == Path::new(VDSO))?;
    let mut bytes = vec![0; own.addresses.clone().count()];
    File::open("/proc/self/mem").ok()?.read_exact_at(&mut bytes, own.addresses.start).ok()?;
    Elf::parse(&bytes[..])
}

struct Region {
    addresses: Range<u64>,
    /// The file's name, without its directory.
    file: String,
    /// What to subtract from an address to get the file's own.
    bias: u64,
    elf: Option<Rc<Elf>>,
}

#[derive(Default)]
pub struct AddressSpace {
    regions: Vec<Region>,
    unwinder: UnwinderNative<Bytes, MayAllocateDuringUnwind>,
    names: RefCell<HashMap<u64, Option<String>>>,
}

impl AddressSpace {
    /// Where mappings overlap, the first counts.
    pub fn new(mappings: &[Mapping], pid: u32, files: &mut Files) -> Self {
        let mut space = Self::default();
        for Mapping { addresses, offset, path } in mappings.iter().cloned() {
            if space.region(addresses.start).is_some() {
                continue;
            }
            let elf = files.get(&path, pid);
            let part = offset..offset.saturating_add(addresses.end - addresses.start);
            let shift = elf.as_ref().and_then(|elf| elf.shift_within(&part)).unwrap_or(0);
            let bias = addresses.start.wrapping_sub(offset).wrapping_sub(shift);
            let file = path.file_name().unwrap_or_default().to_string_lossy();
            let file = file.trim_end_matches(DELETED).to_owned();
            if let Some(elf) = &elf {
                let module =
                    Module::new(file.clone(), addresses.clone(), bias, elf.unwinding.clone());
                space.unwinder.add_module(module);
            }
            space.regions.push(Region { addresses, file, bias, elf });
        }
        space
    }

    fn region(&self, address: u64) -> Option<&Region> {
        self.regions.iter().find(|region| region.addresses.contains(&address))
    }

    /// An address in each frame, innermost first, as far as the copied stack reaches.
    pub fn unwind(&self, registers: &[u64], stack: &[u8], cache: &mut UnwindCache) -> Vec<u64> {
        let (instruction, top, registers) = match *registers {
            #[cfg(target_arch = "x86_64")]
            [bp, sp, ip] => (ip, sp, UnwindRegsNative::new(ip, sp, bp)),
            #[cfg(target_arch = "aarch64")]
            [fp, lr, sp, pc] => (pc, sp, UnwindRegsNative::new(lr, sp, fp)),
            _ => return Vec::new(),
        };
        let mut read = |address: u64| {
            let rest = stack.get(address.wrapping_sub(top) as usize..).ok_or(())?;
            rest.first_chunk().map(|word| u64::from_ne_bytes(*word)).ok_or(())
        };
        let mut frames = self.unwinder.iter_frames(instruction, registers, cache, &mut read);
        let addresses = std::iter::from_fn(|| Some(frames.next().ok()??.address_for_lookup()));
        let is_code = |address: &u64| *address == instruction || self.region(*address).is_some();
        addresses.take_while(is_code).take(MAX_FRAMES).collect()
    }

    /// The name of the function at this address. A stub has none.
    pub fn name(&self, address: u64) -> Option<String> {
        self.names.borrow_mut().entry(address).or_insert_with(|| self.look_up(address)).clone()
    }

    fn look_up(&self, address: u64) -> Option<String> {
        let Some(Region { file, bias, elf, .. }) = self.region(address) else {
            return Some("[unknown]".into());
        };
        match (file.as_str(), elf) {
            (VDSO, _) => Some(VDSO.into()),
            // Code that is made at run time has no file, and its addresses differ each time.
            ("" | "anon", None) => Some("[generated code]".into()),
            (_, Some(elf)) => elf.name(address.wrapping_sub(*bias), file),
            (_, None) => Some(format!("{file}+{:#x}", address.wrapping_sub(*bias))),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_function_of_this_program_is_named() {
        let pid = std::process::id();
        let space = AddressSpace::new(&mappings(pid), pid, &mut Files::default());
        let name = space.name(vdso as *const () as u64 + 1).unwrap();
        assert_eq!(name, "hotcold_profile::system::address_space::vdso");
        assert_eq!(space.name(1).unwrap(), "[unknown]");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_path_survives_the_maps_file(start in 0..u64::MAX / 2, path in "/\\PC{0,40}") {
            let line = |rights| format!("{start:x}-{:x} {rights} 00002000 fe:00 42     {path}", start + 4096);
            let expected = Mapping { addresses: start..start + 4096, offset: 0x2000, path: (&path).into() };
            prop_assert_eq!(mapping(line("r-xp").as_bytes()), Some(expected));
            prop_assert_eq!(mapping(line("rw-p").as_bytes()), None);
        }
    }
}
