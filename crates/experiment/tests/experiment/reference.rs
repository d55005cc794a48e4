//! Generates docs/reference.md from the declarations of parameters, settings and metrics.

use hotcold_experiment::file::SETTINGS;
use hotcold_experiment::parameter::Param;
use hotcold_measurement::metric::{Direction, Metric, Pooling};

fn page() -> String {
    let typed =
        |default: &str| if default.is_empty() { String::new() } else { format!("`{default}`") };
    let mut page = String::from(
        "# Reference\n\n<!-- Generated: UPDATE_DOCS=1 cargo test -p hotcold-experiment reference -->\n\n## Parameters\n\n\
         Each takes one value, or a list to sweep.\n\n| Key | CSV column | Default | Meaning |\n|---|---|---|---|\n",
    );
    for parameter in Param::settable() {
        let default = if parameter.key() == "backend" {
            "`select`, `poll`, `native`".into()
        } else {
            typed(parameter.default_text())
        };
        page += &format!(
            "| `{}` | `{}` | {default} | {} |\n",
            parameter.key(),
            parameter.column(),
            parameter.help()
        );
    }
    page += "\n## Settings\n\nEach takes one value. For `baseline` see [Experiments](experiments.md#the-baseline).\n\n";
    page += "| Key | Default | Meaning |\n|---|---|---|\n";
    for setting in SETTINGS {
        page += &format!("| `{}` | {} | {} |\n", setting.key, typed(setting.default), setting.help);
    }
    page += "\n## Metrics\n\nA metric has one name in CSV, JSON and figures. Counts are for one trial.\n\n";
    page += "| Name | Better | Over repetitions | Meaning |\n|---|---|---|---|\n";
    for metric in Metric::ALL {
        let better = match metric.direction() {
            Direction::Higher => "higher",
            Direction::Lower => "lower",
            Direction::Neither => "",
        };
        let pooling = match metric.pooling() {
            Pooling::Mean => "mean",
            Pooling::Geometric => "geometric mean",
            Pooling::Quantile(_) => "merged histograms",
            Pooling::Maximum => "maximum",
        };
        page += &format!("| `{}` | {better} | {pooling} | {} |\n", metric.name(), metric.help());
    }
    page
}

#[test]
fn the_reference_page_is_current() {
    let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/reference.md");
    if std::env::var_os("UPDATE_DOCS").is_some() {
        std::fs::write(path, page()).unwrap();
    }
    assert!(
        std::fs::read_to_string(path).unwrap() == page(),
        "run: UPDATE_DOCS=1 cargo test -p hotcold-experiment reference"
    );
}
