//! What a program or a library says about its code: symbols, and how to unwind its frames.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;

use framehop::ExplicitModuleSectionInfo;
use gimli::{BaseAddresses, EhFrameHdr, NativeEndian};
use object::read::ReadCache;
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ReadRef, SymbolKind};

use super::symbol::{Symbol, SymbolTable, readable};

/// Where Linux distributions install the symbols that they strip.
const DEBUG_FILES: &str = "/usr/lib/debug/.build-id";

pub type Bytes = Arc<[u8]>;

/// Addresses here are those in the file's own headers, which `addr2line` takes.
#[derive(Default)]
pub struct Elf {
    /// Each segment's place in the file, and its address.
    segments: Vec<(Range<u64>, u64)>,
    symbols: SymbolTable,
    /// Where functions begin. Even a stripped file lists that, for unwinding.
    starts: Vec<u64>,
    /// The stubs through which it calls libraries.
    stubs: Vec<Range<u64>>,
    pub unwinding: ExplicitModuleSectionInfo<Bytes>,
}

impl Elf {
    pub fn read(file: File) -> Option<Self> {
        Self::parse(&ReadCache::new(file))
    }

    pub fn parse<'a>(data: impl ReadRef<'a>) -> Option<Self> {
        let file = object::File::parse(data).ok()?;
        let span = |start: u64, length: u64| start..start.saturating_add(length);
        let range = |name| file.section_by_name(name).map(|it| span(it.address(), it.size()));
        let bytes = |name| Some(Bytes::from(file.section_by_name(name)?.data().ok()?));
        let unwinding = ExplicitModuleSectionInfo {
            text_svma: range(".text"),
            got_svma: range(".got"),
            eh_frame_svma: range(".eh_frame"),
            eh_frame: bytes(".eh_frame"),
            eh_frame_hdr_svma: range(".eh_frame_hdr"),
            eh_frame_hdr: bytes(".eh_frame_hdr"),
            ..Default::default()
        };
        let mut symbols = functions(&file);
        symbols.extend(file.build_id().ok().flatten().and_then(stripped).unwrap_or_default());
        let segments = file.segments().map(|it| (it.file_range(), it.address()));
        Some(Self {
            segments: segments.map(|((start, length), at)| (span(start, length), at)).collect(),
            symbols: SymbolTable::new(symbols),
            starts: starts(&unwinding).unwrap_or_default(),
            stubs: [".plt", ".plt.got", ".plt.sec"].into_iter().filter_map(range).collect(),
            unwinding,
        })
    }

    /// How far addresses lie above offsets, in the segment that fills most of this part of the
    /// file. A mapping begins on a page, so it may also hold the end of the segment before.
    pub fn shift_within(&self, part: &Range<u64>) -> Option<u64> {
        let overlap = |(it, _): &&(Range<u64>, u64)| {
            it.end.min(part.end).saturating_sub(it.start.max(part.start))
        };
        let (offsets, address) = self.segments.iter().max_by_key(overlap)?;
        Some(address.wrapping_sub(offsets.start))
    }

    /// The function's symbol, or else `file+0xSTART`. A stub has no name: it counts as its caller.
    pub fn name(&self, address: u64, file: &str) -> Option<String> {
        if self.stubs.iter().any(|stub| stub.contains(&address)) {
            return None;
        }
        Some(self.symbols.find(address).map(readable).unwrap_or_else(|| {
            let start = self.starts[..self.starts.partition_point(|it| *it <= address)].last();
            format!("{file}+{:#x}", start.unwrap_or(&address))
        }))
    }
}

fn functions<'a, R: ReadRef<'a>>(file: &object::File<'a, R>) -> Vec<Symbol> {
    let all = file.symbols().chain(file.dynamic_symbols());
    all.filter(|it| it.kind() == SymbolKind::Text && it.size() > 0)
        .filter_map(|it| {
            let name = it.name_bytes().ok().filter(|name| !name.is_empty())?;
            let (start, name) = (it.address(), String::from_utf8_lossy(name).into());
            Some(Symbol { start, end: start.saturating_add(it.size()), name })
        })
        .collect()
}

fn stripped(build_id: &[u8]) -> Option<Vec<Symbol>> {
    let hex: String = build_id.iter().map(|byte| format!("{byte:02x}")).collect();
    let (directory, name) = hex.split_at_checked(2)?;
    let data = ReadCache::new(File::open(format!("{DEBUG_FILES}/{directory}/{name}.debug")).ok()?);
    Some(functions(&object::File::parse(&data).ok()?))
}

fn starts(sections: &ExplicitModuleSectionInfo<Bytes>) -> Option<Vec<u64>> {
    let bases =
        BaseAddresses::default().set_eh_frame_hdr(sections.eh_frame_hdr_svma.as_ref()?.start);
    let header = EhFrameHdr::new(sections.eh_frame_hdr.as_ref()?, NativeEndian);
    let header = header.parse(&bases, size_of::<usize>() as u8).ok()?;
    let table = header.table()?;
    let mut rows = table.iter(&bases);
    Some(std::iter::from_fn(|| rows.next().ok()??.0.direct().ok()).collect())
}
