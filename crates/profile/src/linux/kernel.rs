//! The running kernel's symbols.

use hotcold_model::wire::name_filter::NameFilter;
use hotcold_model::wire::profile::ALLOW_PROFILES;
use hotcold_model::{Context, Problem};

use super::symbol::{Symbol, SymbolTable, stem};

/// The list gives no sizes. No function is as long as this.
const MAX_FUNCTION_BYTES: u64 = 1 << 17;

pub struct KernelSymbols {
    table: SymbolTable,
    names: NameFilter,
}

impl KernelSymbols {
    pub fn read() -> Result<Self, Problem> {
        let remedy = "use a kernel that is built with CONFIG_KALLSYMS";
        let list =
            std::fs::read("/proc/kallsyms").cannot_with_remedy("read /proc/kallsyms", remedy);
        Self::parse(&String::from_utf8_lossy(&list?))
    }

    fn parse(list: &str) -> Result<Self, Problem> {
        let symbols: Vec<Symbol> = list.lines().filter_map(function).collect();
        if symbols.iter().all(|symbol| symbol.start == 0) {
            return Err(Problem::new(
                "/proc/kallsyms hides the kernel's addresses, so its functions cannot be named",
                format!("show them with `{ALLOW_PROFILES}`, or give a container CAP_SYSLOG"),
            ));
        }
        let names = NameFilter::of(symbols.iter().map(|symbol| &*symbol.name));
        Ok(Self { table: SymbolTable::new(symbols), names })
    }

    pub fn name(&self, address: u64) -> &str {
        self.table.find(address).unwrap_or("[unknown]")
    }

    pub fn names(&self) -> NameFilter {
        self.names.clone()
    }
}

fn function(line: &str) -> Option<Symbol> {
    let mut fields = line.split_ascii_whitespace();
    let (address, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
    // A prefix symbol marks the padding before a function.
    if !["t", "T", "w", "W"].contains(&kind) || name.starts_with("__pfx_") {
        return None;
    }
    let start = u64::from_str_radix(address, 16).ok()?;
    Some(Symbol { start, end: start.saturating_add(MAX_FUNCTION_BYTES), name: stem(name).into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_functions_are_named() {
        let list = "ffff0010 T __pfx_fdget\nffff0020 T fdget\nffff0030 d table\n\
                    ffff0040 t tcp_poll.isra.0\t[tcp]\n";
        let symbols = KernelSymbols::parse(list).unwrap();
        let names = [0xffff0010, 0xffff0035, 0xffff0041].map(|address| symbols.name(address));
        assert_eq!(names, ["[unknown]", "fdget", "tcp_poll"]);
        assert!(symbols.names().lacks("table") && !symbols.names().lacks("tcp_poll"));
    }

    #[test]
    fn hidden_addresses_are_refused_with_the_remedy() {
        let problem = KernelSymbols::parse("0000000000000000 T fdget\n").err().unwrap();
        assert!(problem.remedy.contains("kptr_restrict=0"));
    }
}
