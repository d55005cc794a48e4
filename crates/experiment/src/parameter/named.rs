//! The parameters that an experiment names itself: `sysctl.NAME` and `variable.NAME`.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use hotcold_model::cell::Cell;
use hotcold_model::wire::sysctl;
use hotcold_model::{Problem, placeholder, value};

use super::Param;
use super::description::{Description, Requirement, rig};

/// The tables that hold them.
pub const SYSCTL: &str = "sysctl";
/// See [`SYSCTL`].
pub const VARIABLE: &str = "variable";

const MAX_NAME: usize = 100;
const MAX_VALUE: usize = 4096;

pub(super) const OF_SYSCTL: Description = rig("");
pub(super) const OF_VARIABLE: Description =
    Description { requirement: Some(Requirement::UsedByCommand), ..rig("") };

/// A key in canonical spelling. The name of a sysctl keeps its hyphens.
pub fn canonical(typed: &str) -> String {
    let word = value::word(typed);
    match word.split_once('.') {
        Some((SYSCTL, _)) => word.replace('/', "."),
        _ => value::key(typed),
    }
}

/// The parameter with this canonical key, if the key lies in one of the two tables.
pub(super) fn parse(key: &str) -> Option<Result<Param, Problem>> {
    let (table, name) = key.split_once('.')?;
    let is_word = |word: &str| {
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
    };
    let refuse = |remedy: &str| {
        Err(Problem::new(format!("`{name:.60}` cannot be the name of a {table}"), remedy))
    };
    Some(match table {
        SYSCTL if name.len() > MAX_NAME || !name.split('.').all(is_word) => {
            refuse("write it as `sysctl -a` lists it, as in \"net.core.somaxconn\"")
        }
        SYSCTL => Ok(Param::Sysctl(interned(key))),
        VARIABLE if placeholder::is_own(name) && name != placeholder::WORK => refuse(&format!(
            "{{{name}}} is one of hotcold's own placeholders, so choose another name"
        )),
        VARIABLE if name.len() > MAX_NAME || !is_word(name) => {
            refuse("use up to 100 ASCII letters, digits and underscores")
        }
        VARIABLE => Ok(Param::Variable(interned(key))),
        _ => return None,
    })
}

/// Keeps a key for good, so that a parameter stays as cheap to copy as a number.
fn interned(key: &str) -> &'static str {
    static KEYS: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut keys = KEYS.lock().unwrap_or_else(PoisonError::into_inner);
    let kept = keys.get(key).copied().unwrap_or_else(|| key.to_owned().leak());
    keys.insert(kept);
    kept
}

/// The value that a typed text stands for. That of a variable is the text itself.
pub(super) fn read(param: Param, typed: &str) -> Result<String, Problem> {
    if typed.len() > MAX_VALUE || typed.contains('\0') {
        let cause = "the value has a null character, or more than 4,096 bytes";
        return Err(Problem::new(cause, "shorten it, or pass the name of a file"));
    }
    match (param, sysctl::spelling(typed)) {
        (Param::Variable(_), _) => Ok(typed.into()),
        (_, value) if value.is_empty() => Err(Problem::new("the value is empty", "give it one")),
        (_, value) if value::word(&value) == sysctl::DEFAULT => Ok(sysctl::DEFAULT.into()),
        (_, value) => Ok(value),
    }
}

/// A plain number becomes a number, so that it can be an axis. `007` and `1.10` stay text.
pub(crate) fn cell(value: &str) -> Cell {
    let is_plain = |number: &f64| {
        number.is_finite() && [number.to_string(), format!("{number}.0")].contains(&value.into())
    };
    value.parse().ok().filter(is_plain).map_or_else(|| value.into(), Cell::Number)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn a_sysctl_never_names_a_file_outside_its_directory(name in "[a-z./ -]{0,12}") {
            if let Some(Ok(param)) = parse(&canonical(&format!("sysctl.{name}"))) {
                prop_assert!(!param.label().contains('/') && param.label().split('.').all(|it| !it.is_empty()));
            }
        }

        #[test]
        fn a_cell_says_what_was_typed(typed in "[0-9.e+-]{1,6}|[a-z ]{0,4}") {
            let shown = cell(&typed).to_string();
            prop_assert!(shown == typed || shown + ".0" == typed);
        }
    }
}
