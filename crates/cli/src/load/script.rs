//! The script that `hotcold load` follows: that of `--script`, or a shipped one.

use std::path::Path;

use hotcold_experiment::file::source::Origin;
use hotcold_experiment::file::{Experiment, OwnScript};
use hotcold_experiment::parameter::Param;
use hotcold_model::choice::Protocol;
use hotcold_model::template::Template;
use hotcold_model::{Problem, text};

use super::url::{TCP, Target};
use crate::exit::Exit;
use crate::experiments;

/// A script, with its name.
pub type Named = (String, OwnScript);

/// The only script in a file, or else the one that `--protocol` names.
pub fn read(path: &Path, protocol: Option<&Protocol>) -> Result<Named, Exit> {
    let source =
        experiments::read_toml(path, "name a TOML file in UTF-8 that holds a [script.NAME]")?;
    let experiment =
        Experiment::parse(&source.text, &[]).map_err(|it| Exit::mistake(&source, it))?;
    // The file may be a whole experiment. The URL and the flags plainly replace its server and its pool.
    let is_replaced =
        |key: Param| [Param::Backend, Param::Protocol].contains(&key) || key.describes_pool();
    if let Some(sweep) = experiment.all_sweeps().find(|it| !is_replaced(it.parameter)) {
        let cause = format!(
            "`load` takes only the script from {}, which also sets `{}`",
            source.path, sweep.parameter
        );
        return Err(Exit::bad_input(Problem::new(cause, "remove that key, and give it as a flag")));
    }
    let mut scripts = experiment.scripts;
    let names = Vec::from_iter(scripts.keys().map(|it| format!("`{it}`")));
    let chosen = match protocol {
        Some(protocol) => scripts.remove_entry(&protocol.to_string()),
        None => scripts.pop_first().filter(|_| names.len() == 1),
    };
    chosen.ok_or_else(|| {
        Exit::bad_input(match &names[..] {
            [] => Problem::new(
                format!("{} holds no [script.NAME]", source.path),
                "`hotcold show redis` prints an example",
            ),
            _ => Problem::new(
                format!("{} holds {}", source.path, text::listed(&names)),
                "choose one of them with --protocol",
            ),
        })
    })
}

/// The script for this target, if it has one.
pub fn of(target: &mut Target, own: Option<Named>) -> Result<Option<Named>, Problem> {
    let Protocol::Script(name) = &target.protocol else { return Ok(None) };
    let (name, mut own) = match own {
        Some(own) => own,
        None if name == TCP => {
            return Err(Problem::new(
                "tcp:// does not say what to send",
                "give it a --script, or a --protocol such as redis",
            ));
        }
        None => {
            let script = Experiment::default().script(name)?;
            (name.clone(), OwnScript { script, origin: Origin::Default, is_incomplete: false })
        }
    };
    let scheme = target.url.scheme();
    if name == "postgres" && own.script.is_public {
        own.script.open[0].send = Some(postgres_startup(target)?);
        target.path = "/".into();
    }
    if !own.script.is_over_websocket && (scheme.starts_with("ws") || scheme.starts_with("http")) {
        let remedy = "use tcp://, or add `over = \"websocket\"` to the script";
        return Err(Problem::new(
            format!("the script `{name}` goes over TCP, but the URL has {scheme}://"),
            remedy,
        ));
    }
    Ok(Some((name, own)))
}

/// PostgreSQL's first message, with the URL's user and database.
fn postgres_startup(Target { url, path, .. }: &Target) -> Result<Template, Problem> {
    if url.query().is_some() || [url.username(), path].iter().any(|it| it.contains('%')) {
        let cause = "the URL has a query, or a name with unusual characters";
        return Err(Problem::new(
            cause,
            "put that into a --script; `hotcold show postgres` prints one",
        ));
    }
    let user = Some(url.username()).filter(|it| !it.is_empty()).unwrap_or("postgres");
    let database = Some(&path[1..]).filter(|it| !it.is_empty()).unwrap_or(user);
    let body = format!("\0\x03\0\0user\0{user}\0database\0{database}\0\0");
    Ok(Template::bytes([&(4 + body.len() as u32).to_be_bytes(), body.as_bytes()].concat()))
}
