//! How each backend looks, in every figure.

use hotcold_chart::style::*;
use hotcold_model::catalogue::CONTROL;

const BACKENDS: [(&str, Style); 17] = [
    ("select", style(0xD55E00, SQUARE, LONG)),
    ("poll", style(0xE69F00, UP, DASH_DOT)),
    ("epoll", style(0x0072B2, Marker::Circle, SOLID)),
    ("epoll-et", style(0x56B4E9, DIAMOND, SHORT)),
    ("epoll-oneshot", style(0x332288, DOWN, DASH_DOTS)),
    ("mio", style(0x44AA99, PENTAGON, LONG)),
    ("kqueue", style(0xAA4499, Marker::Hourglass(0), DASH_DOT)),
    ("uring", style(0x117733, Marker::Cross(0), SOLID)),
    ("uring-poll", style(0x999933, Marker::Cross(45), SHORT)),
    ("threads", style(0x222222, LEFT, DOTS)),
    (CONTROL, Style { quiet: true, ..style(0x999999, Marker::Circle, DOTS) }),
    ("nginx", style(0x009E73, RIGHT, DASH_DOT)),
    ("lighttpd-poll", style(0x997700, Marker::Hourglass(90), DASH_DOTS)),
    ("lighttpd-epoll", style(0x6699CC, DOWN, LONG)),
    ("apache-event", style(0x882255, DIAMOND, SOLID)),
    ("apache-worker", style(0xCC6677, PENTAGON, SHORT)),
    ("apache-prefork", style(0x663333, Marker::Cross(45), DOTS)),
];

/// A style for each of these backends.
pub fn of(names: &[String]) -> Vec<Style> {
    Style::of_names(names, &BACKENDS)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_two_backends_look_alike_in_colour_or_in_greyscale() {
        for (index, (name, one)) in BACKENDS.iter().enumerate() {
            for (other_name, other) in &BACKENDS[..index] {
                assert_ne!(one.colour, other.colour, "{name} and {other_name}");
                assert_ne!((one.marker, one.dash), (other.marker, other.dash), "{name}");
            }
        }
    }

    #[test]
    fn unknown_names_are_stable_and_do_not_clash() {
        let styles =
            |names: &[&str]| of(&Vec::from_iter(names.iter().map(|name| name.to_string())));
        assert_eq!(styles(&["mine"])[0], styles(&["threads", "mine"])[1]);
        let many = styles(&["a", "b", "epoll", "Aa", "BB", "select", "c", "d", "e", "f"]);
        assert_eq!(many[2], styles(&["epoll"])[0]);
        for (index, one) in many.iter().enumerate() {
            assert!(
                many[..index]
                    .iter()
                    .all(|other| (one.colour, one.marker) != (other.colour, other.marker))
            );
        }
    }
}
