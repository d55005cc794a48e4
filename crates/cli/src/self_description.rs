//! Files for other programs: shell completions, the man page, and the schema of experiments.

use clap::CommandFactory;
use hotcold_experiment::file::{FIGURE_KEYS, SCRIPT_KEYS, SERVER_KEYS, SETTINGS, TEXT_KEYS};
use hotcold_experiment::parameter::Param;
use hotcold_experiment::parameter::named::{SYSCTL, VARIABLE};
use hotcold_measurement::metric::Metric;
use hotcold_model::Context;
use hotcold_model::catalogue::{CONTROL, NATIVE};
use serde_json::{Map, Value, json};

use crate::args::Arguments;
use crate::exit::Exit;
use crate::{planning, terminal};

pub fn completions(shell: clap_complete::Shell) -> Result<(), Exit> {
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Arguments::command(), "hotcold", &mut script);
    terminal::say(&String::from_utf8_lossy(&script));
    Ok(())
}

/// One page, with a section for each command.
pub fn man() -> Result<(), Exit> {
    let (command, mut page) = (Arguments::command(), Vec::new());
    clap_mangen::Man::new(command.clone()).render(&mut page).cannot("write the man page")?;
    for subcommand in command.get_subcommands().filter(|subcommand| {
        !subcommand.is_hide_set() && subcommand.get_arguments().next().is_some()
    }) {
        let mut options = Vec::new();
        clap_mangen::Man::new(subcommand.clone())
            .render_options_section(&mut options)
            .cannot("write the man page")?;
        let heading = format!(".SH \"HOTCOLD {}\"", subcommand.get_name().to_uppercase());
        page.extend(String::from_utf8_lossy(&options).replace(".SH OPTIONS", &heading).bytes());
    }
    terminal::say(&String::from_utf8_lossy(&page));
    Ok(())
}

fn one_or_many(item: Value) -> Value {
    json!({"anyOf": [item, {"type": "array", "minItems": 1, "items": item}]})
}

fn described(mut schema: Value, help: &str, default: &str) -> Value {
    schema["description"] =
        if default.is_empty() { help.into() } else { format!("{help} Default: {default}.").into() };
    schema
}

fn table(properties: Map<String, Value>) -> Value {
    let has_named = properties.contains_key(SYSCTL);
    let mut table =
        json!({"type": "object", "properties": properties, "additionalProperties": false});
    if has_named {
        table["patternProperties"] = json!({format!("^({SYSCTL}|{VARIABLE})\\."): {}});
    }
    table
}

/// The schema suggests names and rejects unknown keys. It leaves most checks of values to hotcold.
pub fn schema() -> Result<(), Exit> {
    let catalogue = planning::known_catalogue();
    let scalar = || json!({"type": ["string", "number", "boolean"]});
    let offering = |names: Vec<&str>| json!({"anyOf": [{"enum": names}, {"type": "string"}]});
    let parameter = |parameter: Param| {
        let value = match parameter {
            Param::Backend => offering(
                catalogue
                    .servers
                    .iter()
                    .map(|kind| kind.name.as_str())
                    .chain([NATIVE, CONTROL])
                    .collect(),
            ),
            Param::Generator => {
                offering(catalogue.generators.iter().map(|kind| kind.name.as_str()).collect())
            }
            Param::Headers => json!({"type": ["string", "object"]}),
            _ => scalar(),
        };
        (
            parameter.key().to_owned(),
            described(one_or_many(value), parameter.help(), parameter.default_text()),
        )
    };
    let mut parameters: Map<String, Value> = Param::settable().map(parameter).collect();
    for (section, help) in [
        (SYSCTL, "Kernel settings to sweep, by name."),
        (VARIABLE, "Values to sweep for placeholders in your commands, by name."),
    ] {
        parameters.insert(section.into(), described(json!({"type": "object"}), help, ""));
    }
    let mut figure: Map<String, Value> =
        FIGURE_KEYS.iter().map(|key| ((*key).to_owned(), json!({}))).collect();
    figure["y"] = one_or_many(
        json!({"enum": Metric::ALL.iter().copied().map(|metric| metric.name()).collect::<Vec<_>>()}),
    );
    let command = Map::from_iter([(
        "command".to_owned(),
        json!({"type": "array", "minItems": 1, "items": scalar()}),
    )]);
    let mut server = Map::from_iter(SERVER_KEYS.map(|key| (key.to_owned(), one_or_many(scalar()))));
    server.extend(command.clone());
    let [tools, servers] = [command, server]
        .map(|keys| json!({"type": "object", "additionalProperties": table(keys)}));

    let mut keys = parameters.clone();
    keys.extend(SETTINGS.iter().map(|setting| {
        (setting.key.to_owned(), described(scalar(), setting.help, setting.default))
    }));
    keys.insert("tool".into(), tools);
    let step =
        table(Map::from_iter(TEXT_KEYS.map(|key| (key.to_owned(), json!({"type": "string"})))));
    let part = json!({"anyOf": [{"type": "string"}, one_or_many(step)]});
    let script = table(Map::from_iter(SCRIPT_KEYS.map(|key| (key.to_owned(), part.clone()))));
    keys.insert("script".into(), json!({"type": "object", "additionalProperties": script}));
    let baseline = json!({"anyOf": [{"type": "string"}, table(parameters.clone())]});
    keys.insert(
        "baseline".into(),
        described(baseline, "A backend, or the values that turn a point into its baseline.", ""),
    );
    keys.insert("case".into(), one_or_many(table(parameters)));
    keys.insert("figure".into(), one_or_many(table(figure)));
    keys.insert("server".into(), servers);
    let mut schema = table(keys);
    schema["$schema"] = "http://json-schema.org/draft-07/schema#".into();
    schema["title"] = "hotcold experiment".into();
    terminal::say(&format!("{schema:#}"));
    Ok(())
}
