//! The tutorial's own files and commands, from three runs to a compiled paper.

use std::path::Path;
use std::process::Command;

use crate::support::{BRIEF, Desk, Ended, HOTCOLD, flat};

const TUTORIAL: &str = include_str!("../../../../docs/tutorial.md");

/// The tutorial's labels, and what stands in for each.
const LABELS: [(&str, &str); 3] =
    [("stock", r"a\b{c}d$e&f"), ("patched", "#g^h_i%j~k"), ("tuned", "[l]<m>|\"n\"--o")];

/// The tutorial's blocks of code in one language.
fn blocks(language: &str) -> Vec<&'static str> {
    let blocks = TUTORIAL.split("```").skip(1).step_by(2);
    blocks.filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

fn sh(desk: &Desk, script: &str) -> String {
    let programs = Path::new(HOTCOLD).parent().unwrap().display();
    let path = format!("{programs}:{}", std::env::var("PATH").unwrap());
    let mut shell = Command::new("sh");
    shell.args(["-ec", script]).env("PATH", path).current_dir(desk.path(""));
    Ended::from(shell.output().unwrap()).succeeds().stdout
}

#[test]
#[ignore = "needs pdflatex and pdftotext"]
fn the_tutorial_ends_in_a_paper_that_shows_every_label_as_it_was_typed() {
    let desk = Desk::with("");
    let [experiment, figure] = blocks("toml")[..] else { panic!("the tutorial has other files") };
    desk.write("replies.toml", experiment.replace("= 2000", "= 200") + BRIEF);
    desk.write("paper.toml", figure);
    let mut script =
        blocks("sh").into_iter().filter(|it| it.contains("results/")).collect::<String>();
    for (plain, special) in LABELS {
        script = script.replace(&format!("--label {plain}"), &format!("--label '{special}'"));
    }
    sh(&desk, &script);
    desk.write("paper/paper.tex", blocks("latex")[0]);
    let log = sh(&desk, "cd paper; pdflatex -interaction=nonstopmode -halt-on-error paper");
    assert!(!log.contains("Missing character") && !log.contains("PDF version"), "{log}");

    let figure = flat(&sh(&desk, "pdftotext paper/replies.pdf -"));
    let paper = sh(&desk, "pdftotext -raw paper/paper.pdf -").replace([' ', '\n'], "");
    let table = paper.split("Table1").nth(1).unwrap().replace('ˆ', "^").replace('˜', "~");
    for (_, label) in LABELS {
        assert!(figure.contains(label), "no {label} in {figure}");
        // The default font draws an underscore as a rule, which pdftotext cannot read.
        assert!(table.replace('_', "").contains(&label.replace('_', "")), "no {label} in {table}");
    }
    assert!(sh(&desk, "pdfinfo paper/replies.pdf").contains(" 240.9"), "8.5 cm is 240.9 pt");
    assert_eq!(desk.rows("paper/replies.csv").len(), 3 * 3);
}
