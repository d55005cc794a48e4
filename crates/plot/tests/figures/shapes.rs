//! Each kind of figure, at the width of a README and of a journal's column.

use hotcold_chart::Format;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::Metric;
use hotcold_measurement::verdict::Verdict;
use hotcold_model::wire::server::ProgramInfo;

use crate::page::Page;
use crate::run::{BUILT_IN, REAL, Run};

fn at_both_widths(mut run: Run) -> [Page; 2] {
    [16.0, 8.5].map(|width| {
        run.manifest.experiment.figures[0].width_cm = Some(width);
        run.pages().remove(0)
    })
}

fn list(names: &str) -> String {
    format!("{:?}", names.split(' ').collect::<Vec<_>>())
}

#[test]
fn eleven_series_in_four_panels() {
    let mut run = Run::of(&format!(
        "backend = {}\nhot = ['1%', '2%', '5%', '15%', '50%', '100%']\n[[figure]]\n\
         y = ['requests_per_s', 'server_cpu_us_per_request', 'events_per_wait', 'latency_p99_us']\n\
         y_scale = ['linear', 'linear', 'log', 'log']",
        list(&format!("{BUILT_IN} control"))
    ));
    let emulated = ProgramInfo { emulated_over: Some("epoll".into()), ..ProgramInfo::default() };
    run.manifest.programs.insert("kqueue".into(), emulated);
    for page in at_both_widths(run) {
        page.says(&["kqueue (emulated over epoll)", "uring-poll"]);
        assert!(!page.lines.join(" ").contains("Faint dots"));
    }
}

#[test]
fn published_points_in_their_facet() {
    let run = Run::of(
        r#"hot = ["1%", "2%", "5%", "15%"]
        connections = [500, 1000, 2000]
        [[figure]]
        x = "hot"
        y = ["relative_throughput", "bytes_per_s"]
        facet = "connections"
        [[figure.published]]
        label = "select against kqueue, as someone published it in 2003"
        series = "select"
        where = { connections = 2000 }
        points = [["1%", 0.2], [300, "90%"]]"#,
    );
    for page in at_both_widths(run) {
        page.says(&["published it in 2003", "500 connections", "Bandwidth (MB/s)", "Stars are"]);
        assert_eq!(page.tooltips.iter().filter(|t| t.ends_with("Published")).count(), 2);
    }
}

#[test]
fn bars_beside_much_smaller_published_ones() {
    let mut run = Run::of(
        r#"backend = ["epoll", "nginx", "apache-event", "apache-prefork"]
        generator = ["hotcold", "ab"]
        hot = 50
        [[figure]]
        x = "backend"
        [[figure.published]]
        label = "A post of 2012"
        points = [["Native", 1373], ["nginx", 610], ["thttpd", 61]]"#,
    );
    run.judge("nginx, 50 hot", Verdict::ClientBound);
    for page in at_both_widths(run) {
        page.says(&["ab client", "thttpd", "Hollow: client-bound"]);
        assert!(["0", "1.37", "0.061"].iter().all(|value| page.has_line(value)));
    }
}

#[test]
fn a_bar_for_every_backend() {
    let run = Run::of(&format!("backend = {}\n[[figure]]", list(&format!("{BUILT_IN} {REAL}"))));
    for page in at_both_widths(run) {
        page.says(&["prefork", "Backend", "1% hot"]);
    }
}

#[test]
fn zero_on_log_axes() {
    let mut run = Run::of(
        "baseline = { cold = 0 }\nhot = 20\ncold = [0, 10, 100, 500, 2000, 8000]\n\
         [[figure]]\ny = ['relative_throughput', 'failed']\ny_scale = ['linear', 'log']",
    );
    let failed = Metric::Failed as usize;
    run.change("select, 20 hot", |trial| trial.values[failed] = trial.at.get(Param::Cold).number());
    for page in at_both_widths(run) {
        page.says(&["relative to 0 cold", "Cold connections", "20 hot", "8,000", "logarithmic"]);
        assert_eq!(page.curves("#d55e00"), [6, 6, 2]);
    }
}

#[test]
fn latency_distributions() {
    let run = Run::of("repetitions = 1\nhot = ['1%', '15%']\n[[figure]]\nx = 'percentile'");
    for page in at_both_widths(run.with_histograms(30_000)) {
        page.says(&["Latency (µs), log scale", "15% hot"]);
        assert!(page.has_line("99.9") && !page.has_line("99.99"), "the tail needs ten requests");
    }
}

#[test]
fn one_point_of_one_repetition() {
    for x in ["backend", "hot", "open_files"] {
        let run = Run::of(&format!("backend = 'epoll'\nrepetitions = 1\n[[figure]]\nx = '{x}'"));
        for page in at_both_widths(run) {
            page.says(&["1 repetition × 400 ms; no intervals"]);
        }
    }
}

#[test]
fn thousands_of_points() {
    let rates: Vec<u32> = (1..=700).map(|step| step * 100).collect();
    let source =
        format!("repetitions = 1\nrate = {rates:?}\n[[figure]]\n[[figure]]\nx_scale = 'category'");
    let run = Run::of(&source);
    let drawn = run.draw();
    assert_eq!(Page::read(&drawn.drawings[0]).tooltips.len(), 2100);
    assert!(drawn.notes[0].contains("2100 bars are too many"));
}

#[test]
fn users_text_stays_text() {
    let nasty = format!("</text><script>&\"\u{0}\u{1b}\u{ffff}\n Ωж 漢字 {}", "W".repeat(600));
    for x in ["hot", "backend"] {
        let mut run = Run::of(&format!("hot = [1, 2]\n[[figure]]\nx = '{x}'"));
        let rename = |at: &mut hotcold_experiment::coordinates::Coordinates| {
            let mut cells = std::collections::BTreeMap::from(at.clone());
            if at.get(Param::Backend).to_string() == "poll" {
                cells.insert("backend".into(), nasty.as_str().into());
            }
            *at = cells.into();
        };
        run.trials.iter_mut().for_each(|trial| rename(&mut trial.at));
        run.manifest.experiment.points.iter_mut().for_each(rename);
        run.manifest.label = Some(nasty.clone());
        let figure = &mut run.manifest.experiment.figures[0];
        (figure.title, figure.x_label) = (Some(nasty.clone()), Some(nasty.clone()));
        (figure.y_label, figure.name) = (vec![nasty.clone()], Some(format!("../{x}")));
        assert!(run.draw().notes[0].contains("lacks `字漢`"));
        for page in at_both_widths(run) {
            page.says(&["</text><script>&\" Ωж 漢字"]);
            assert!(!page.svg.contains("<script") && page.name == x);
        }
    }
}

#[test]
fn a_size_is_kept_in_every_format_or_gets_a_note() {
    let figures =
        "[[figure]]\nwidth = '3in'\nheight = '4in'\n[[figure]]\nwidth = '4cm'\nheight = '4cm'";
    let run = Run::of(&format!("hot = [1, 10]\n{figures}"));
    let (drawn, pages) = (run.draw(), run.pages());
    assert_eq!([&pages[0].name, &pages[1].name], ["requests_per_s", "requests_per_s-2"]);
    assert!(matches!(&drawn.notes[..], [note] if note.contains("need a `height`")));
    assert!(pages[0].svg.contains(r#"width="216pt" height="288pt""#));
    assert_eq!(pages[0].svg.matches("@font-face").count(), 2);

    let png = drawn.drawings[0].encode(Format::Png).unwrap();
    let png = png::Decoder::new(&png[..]).read_info().unwrap();
    assert_eq!(png.info().size(), (900, 1200));
    let pdf = drawn.drawings[0].encode(Format::Pdf).unwrap();
    let pdf = String::from_utf8_lossy(&pdf);
    assert!(pdf.contains("/MediaBox [0 0 216 288]") && pdf.contains("/FontFile2"));
    assert!(!pdf.contains("/Subtype /Image"));
}
