//! The keys that fit a figure to a paper.

use hotcold_measurement::verdict::Verdict;

use crate::page::Page;
use crate::run::{BUILT_IN, Run};

fn figure(keys: &str) -> Run {
    let sweep = "backend = ['select', 'poll', 'native']\nhot = ['1%', '2%', '5%', '15%', '100%']";
    Run::of(&format!("{sweep}\n[[figure]]\nx = 'hot'\ny = 'relative_throughput'\n{keys}"))
}

fn page(keys: &str) -> Page {
    figure(keys).pages().remove(0)
}

#[test]
fn series_take_the_order_names_and_colours_that_are_given() {
    let page = page(
        "order = ['native', 'POLL']\nnames = { select = 'old & slow' }\ncolors = { select = 'teal' }",
    );
    let names = ["epoll", "poll", "old & slow"];
    let legend = page.lines.iter().filter(|line| names.contains(&line.as_str()));
    assert_eq!(Vec::from_iter(legend), names);
    assert_eq!(page.curves("#008080"), [5, 2]);
    assert!(!page.has_line("select"));
}

#[test]
fn limits_set_the_axes_and_what_they_leave_out_is_noted() {
    let run = figure("x_limits = ['1%', '15%']\ny_limits = ['70%', '110%']");
    let page = &run.pages()[0];
    assert!(page.has_line("70") && page.has_line("110") && !page.has_line("0"), "{:?}", page.lines);
    assert!(page.tooltips.iter().all(|tip| !tip.contains("100% hot")), "{:?}", page.tooltips);
    assert!(run.draw().notes.iter().any(|note| note.contains("limits")));
}

#[test]
fn no_place_of_the_legend_or_size_of_text_makes_text_collide() {
    for place in "top bottom right top-left top-right bottom-left bottom-right none".split(' ') {
        for size in [6, 11] {
            let page = page(&format!("width = '8.5cm'\nlegend = '{place}'\nfont_size = {size}"));
            assert_eq!(page.has_line("select"), place != "none");
        }
    }
}

#[test]
fn a_bare_figure_still_explains_its_hollow_markers() {
    let mut run = figure("caption = false\ntrials = false\nlegend = 'none'");
    run.judge("poll, 2% hot", Verdict::Noisy);
    let (bare, full) = (&run.pages()[0], page(""));
    bare.says(&["noisy"]);
    full.says(&["repetitions"]);
    assert!(!bare.lines.concat().contains("repetitions"));
    let marks = |page: &Page| page.svg.matches("<circle").count();
    assert!(marks(&page("trials = false")) + 2 * 5 * 5 <= marks(&full));
}

#[test]
fn a_column_has_room_for_every_backend_and_the_values_are_all_written() {
    let backends = Vec::from_iter(BUILT_IN.split(' '));
    let sweep = format!("backend = {backends:?}\nhot = ['1%', '10%', '100%']");
    let run = Run::of(&format!("{sweep}\n[[figure]]\ny = 'requests_per_s'\nwidth = '8.5cm'"));
    let page = &run.pages()[0];
    assert!(backends.iter().all(|backend| page.has_line(backend)), "{:?}", page.lines);
    assert_eq!(run.draw().drawings[0].values.rows.len(), backends.len() * 3);
}
