//! Symbol tables, and names that stay the same from one build to the next.

/// The longest name that is kept. C++ templates can make much longer ones.
const MAX_NAME_CHARS: usize = 200;

/// What compilers append to the copies and parts of a function, after a dot.
const SUFFIXES: [&str; 8] =
    ["cold", "constprop", "isra", "llvm", "localalias", "lto_priv", "part", "__uniq"];

pub struct Symbol {
    pub start: u64,
    pub end: u64,
    pub name: Box<str>,
}

/// Functions by address.
#[derive(Default)]
pub struct SymbolTable(Vec<Symbol>);

impl SymbolTable {
    /// Of several names for one address, the plainest is kept.
    pub fn new(mut symbols: Vec<Symbol>) -> Self {
        let rank = |name: &str| (name.len() - name.trim_start_matches('_').len(), name.len());
        symbols.sort_by(|a, b| {
            let by_name = || (rank(&a.name), &a.name).cmp(&(rank(&b.name), &b.name));
            a.start.cmp(&b.start).then_with(by_name)
        });
        symbols.dedup_by_key(|symbol| symbol.start);
        Self(symbols)
    }

    pub fn find(&self, address: u64) -> Option<&str> {
        let last = self.0[..self.0.partition_point(|it| it.start <= address)].last()?;
        (address < last.end).then_some(&last.name)
    }
}

/// The name without what the compiler appended: `do_select.constprop.0` is `do_select`.
pub fn stem(name: &str) -> &str {
    let is_suffix = |(dot, _): &(usize, &str)| {
        *dot > 0 && name[dot + 1..].split('.').next().is_some_and(|it| SUFFIXES.contains(&it))
    };
    name.match_indices('.').find(is_suffix).map_or(name, |(dot, _)| &name[..dot])
}

/// A program's symbol as its source code names it.
pub fn readable(symbol: &str) -> String {
    // The version of a library's symbol follows an `@`.
    let symbol = stem(symbol.split_once("@GLIBC").map_or(symbol, |(name, _)| name));
    let rust = rustc_demangle::try_demangle(symbol).ok().map(|name| format!("{name:#}"));
    let cpp = || {
        let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
        let parsed = cpp_demangle::Symbol::new(symbol).ok().filter(|_| symbol.starts_with("_Z"));
        parsed?.demangle_with_options(&options).ok()
    };
    rust.or_else(cpp).as_deref().unwrap_or(symbol).chars().take(MAX_NAME_CHARS).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn names_lose_their_mangling_and_suffixes() {
        for (symbol, name) in [
            ("do_select.constprop.0", "do_select"),
            ("serve.part.0.cold", "serve"),
            ("net/http.(*conn).serve", "net/http.(*conn).serve"),
            ("main.partition", "main.partition"),
            ("memcpy@GLIBC_2.2.5", "memcpy"),
            ("_ZN4core3fmt5write17h0123456789abcdefE.llvm.42", "core::fmt::write"),
            ("_ZN6Server4pollEi", "Server::poll"),
            ("f", "f"),
        ] {
            assert_eq!(readable(symbol), name);
        }
    }

    #[test]
    fn an_address_has_the_plainest_name_of_the_function_around_it() {
        let symbol =
            |(start, end, name): (u64, u64, &str)| Symbol { start, end, name: name.into() };
        let rows = [(30, 40, "write"), (10, 20, "__read"), (10, 20, "read")];
        let table = SymbolTable::new(rows.map(symbol).into());
        let found = [9, 10, 19, 20, 39].map(|address| table.find(address));
        assert_eq!(found, [None, Some("read"), Some("read"), None, Some("write")]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn any_symbol_gets_a_name_of_bounded_length(symbol in "(_Z|_ZN|_R)?\\PC{1,300}") {
            prop_assert!((1..=MAX_NAME_CHARS).contains(&readable(&symbol).chars().count()));
        }
    }
}
