//! A list of values on the command line.

use hotcold_model::Problem;
use toml::de::DeValue;

use crate::parameter::Param;
use crate::parameter::named::canonical;

pub(super) const QUOTE_THE_PATH: &str = "a comma separates the values of a sweep, so put a path that \
                                         holds one in quotes: --set 'path=\"/a,b\"'";

/// The values of a list: TOML's, or the same without brackets or quotes. A comma within quotes is
/// part of its value.
pub fn split(typed: &str) -> Vec<String> {
    let typed = typed.trim();
    let mut rest = typed.strip_prefix('[').and_then(|it| it.strip_suffix(']')).unwrap_or(typed);
    let mut values = Vec::new();
    while !rest.is_empty() {
        let ends = || rest.match_indices(',').map(|(at, _)| at).chain([rest.len()]);
        let quoted = |end: usize| Some((string(&rest[..end])?, end));
        let is_quoted = rest.trim_start().starts_with(['"', '\'']);
        let (value, end) =
            is_quoted.then(|| ends().find_map(quoted)).flatten().unwrap_or_else(|| {
                let end = rest.find(',').unwrap_or(rest.len());
                (unquoted(&rest[..end]).into(), end)
            });
        values.extend((!rest[..end].trim().is_empty()).then_some(value));
        rest = rest.get(end + 1..).unwrap_or_default();
    }
    values
}

/// The values that a `--set` gives a parameter. A header or a message may hold bare commas.
pub(super) fn values_of(parameter: Param, typed: &str) -> Vec<String> {
    match parameter {
        Param::Headers | Param::Message | Param::Reply | Param::Body => {
            vec![unquoted(typed).into()]
        }
        _ => split(typed),
    }
}

fn string(typed: &str) -> Option<String> {
    DeValue::parse(typed.trim()).ok()?.get_ref().as_str().map(str::to_owned)
}

/// One value, without any quotes around it.
pub(super) fn unquoted(text: &str) -> &str {
    let text = text.trim();
    ['"', '\'']
        .into_iter()
        .find_map(|quote| text.strip_prefix(quote)?.strip_suffix(quote))
        .unwrap_or(text)
}

/// A string as TOML writes it.
pub fn quoted(text: &str) -> String {
    toml::Value::from(text).to_string()
}

/// Refuses a bare list in which a comma could also separate thousands or decimals.
pub(super) fn check_plain(parameter: Param, typed: &str) -> Result<(), Problem> {
    let is_bare = parameter == Param::Path && !typed.trim().starts_with(['"', '\'', '[']);
    let mut after_query = typed.split(',').skip_while(|it| !it.contains('?'));
    if is_bare
        && after_query.any(|it| it.split('?').next().is_some_and(|it| it.contains(['&', '='])))
    {
        return Err(Problem::new(
            "a comma in this query could also separate two paths",
            QUOTE_THE_PATH,
        ));
    }
    typed.split(", ").try_for_each(|piece| check_piece(parameter, piece))
}

fn check_piece(parameter: Param, typed: &str) -> Result<(), Problem> {
    let items = Vec::from_iter(typed.trim().split(','));
    let digits = |item: &str| item.bytes().take_while(u8::is_ascii_digit).count();
    // Who writes 1000 in one place does not write 1,500 in another.
    let is_text = matches!(
        parameter,
        Param::Headers
            | Param::Message
            | Param::Reply
            | Param::Body
            | Param::Backend
            | Param::Generator
            | Param::ServerName
    );
    if is_text || items.iter().any(|item| !(1..=3).contains(&digits(item))) {
        return Ok(());
    }
    let joined = |pair: &[&str]| {
        let number = match digits(pair[1]) {
            _ if digits(pair[0]) < pair[0].len() => return None,
            3 if pair[0] != "0" => pair.concat(),
            length if length < pair[1].len() && items.len() == 2 => pair.join("."),
            _ => return None,
        };
        parameter.read(&number).is_ok().then(|| (pair.join(","), number))
    };
    items.windows(2).find_map(joined).map_or(Ok(()), |(pair, number)| {
        Err(Problem::new(
            format!("`{pair}` could be one number or two"),
            format!(
                "write {number} for one, or sweep with brackets: '{parameter}=[{}]'",
                typed.trim()
            ),
        ))
    })
}

/// A `--set` that a run has stored. Earlier releases took every comma for that of a sweep.
pub fn as_stored(assignment: &str) -> String {
    let unclear = assignment.split_once('=').filter(|(key, typed)| {
        Param::find(&canonical(key))
            .is_ok_and(|it| it.is_some_and(|it| check_plain(it, typed).is_err()))
    });
    unclear.map_or(assignment.into(), |(key, typed)| format!("{key}=[{typed}]"))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_comma_that_could_be_part_of_a_number_is_refused() {
        let refused = |parameter, typed| check_plain(parameter, typed).is_err();
        for typed in ["1,500", "2,000", "500,1,500", "1,000,000", "1,5k", "1,500, 2,500"] {
            assert!(refused(Param::Connections, typed), "{typed}");
        }
        for typed in ["[1,500]", "1, 500", "500,5000", "10,100,1000", "1,2,4", "1k,500"] {
            assert!(!refused(Param::Connections, typed), "{typed}");
        }
        assert!(
            refused(Param::Path, "/a?ids=1,/b&token=c") && !refused(Param::Path, "/a?b=1,/a?b=2")
        );
        assert!(refused(Param::Hot, "1,5%") && !refused(Param::Hot, "1%,100%"));
        assert!(!refused(Param::Cold, "0,100") && !refused(Param::ServerThreads, "1,128"));
    }

    proptest! {
        #[test]
        fn quoted_values_come_back_whole(values in prop::collection::vec("[a,\"'\\\\ \\[\\]é]{0,6}", 1..4)) {
            let list = Vec::from_iter(values.iter().map(|it| quoted(it))).join(",");
            prop_assert_eq!(&split(&list), &values);
            prop_assert_eq!(&split(&format!("[ {list} ]")), &values);
        }
    }
}
