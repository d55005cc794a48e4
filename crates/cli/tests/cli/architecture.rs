//! Holds each crate to what it must not know, as docs/architecture.md says it.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

const CRATES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// Each crate, with those that it may depend on.
const MAY_USE: [(&str, &str); 17] = [
    ("model", ""),
    ("sys", "model"),
    ("protocol", "model"),
    ("server", "model sys protocol"),
    ("client", "model sys protocol"),
    ("external", "model sys measurement"),
    ("profile", "model sys"),
    ("yardstick", "model sys"),
    ("experiment", "model protocol measurement"),
    ("testbed", "model sys experiment"),
    ("lab", "model sys experiment testbed measurement analysis"),
    ("measurement", "model"),
    ("analysis", "model experiment measurement"),
    ("store", "model experiment measurement analysis"),
    ("chart", "model"),
    ("plot", "model experiment measurement analysis chart"),
    ("report", "model experiment measurement analysis chart plot"),
];

const CLOCK: &[&str] =
    &["Instant::now()", "SystemTime::now()", "thread::sleep", "hotcold_sys::clock"];
const INPUT_AND_OUTPUT: &[&str] = &["std::fs", "std::process", "TcpStream", "UnixStream"];

/// Each source file of a crate by its path in src, without its comments and its tests.
fn code(name: &str) -> BTreeMap<PathBuf, String> {
    let (source, mut files) = (Path::new(CRATES).join(name).join("src"), BTreeMap::new());
    let mut paths = vec![source.clone()];
    while let Some(path) = paths.pop() {
        if path.is_dir() {
            paths.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|it| it == "rs") && !path.ends_with("tests.rs") {
            let text = fs::read_to_string(&path).unwrap();
            let lines = text.lines().take_while(|line| *line != "mod tests {");
            let code = lines.filter(|line| !line.trim_start().starts_with("//")).collect();
            files.insert(path.strip_prefix(&source).unwrap().into(), code);
        }
    }
    files
}

#[track_caller]
fn assert_lacks(name: &str, except: &str, words: &[&str]) {
    for (path, code) in code(name).iter().filter(|(path, _)| !path.starts_with(except)) {
        let found = words.iter().find(|word| code.contains(**word));
        assert_eq!(found, None, "in {name}: {}", path.display());
    }
}

#[test]
fn each_crate_depends_only_on_what_it_may_know() {
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let output = Command::new(env!("CARGO")).args(arguments).current_dir(CRATES).output().unwrap();
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    let own =
        |it: &serde_json::Value| Some(it["name"].as_str()?.strip_prefix("hotcold-")?.to_owned());
    let page = fs::read_to_string(Path::new(CRATES).join("../docs/architecture.md")).unwrap();
    let packages = metadata["packages"].as_array().unwrap();
    assert_eq!(packages.len(), MAY_USE.len() + 1);
    for (name, package) in packages.iter().filter_map(|it| Some((own(it)?, it))) {
        let allowed = MAY_USE.iter().find(|it| it.0 == name).unwrap().1;
        let used =
            package["dependencies"].as_array().unwrap().iter().filter(|it| it["kind"].is_null());
        for used in used.filter_map(own) {
            assert!(allowed.split(' ').any(|it| it == used), "{name} must not know {used}");
        }
        assert!(page.contains(&format!("| `{name}` |")), "docs/architecture.md lacks {name}");
    }
}

#[test]
fn the_crates_that_only_compute_reach_no_clock_file_socket_or_process() {
    for name in
        ["model", "protocol", "experiment", "measurement", "analysis", "chart", "plot", "report"]
    {
        assert_lacks(name, "-", &[CLOCK, INPUT_AND_OUTPUT].concat());
    }
    assert_lacks("model", "-", &["HTTP/1.", "\\r\\n"]);
}

#[test]
fn the_runner_knows_no_server_by_name_and_reads_the_clock_behind_its_seam() {
    assert_lacks("lab", "live", &[CLOCK, INPUT_AND_OUTPUT].concat());
    let mut catalogue = hotcold_model::catalogue::Catalogue {
        servers: hotcold_server::kinds(),
        generators: Vec::new(),
        native: String::new(),
        limits: Default::default(),
    };
    hotcold_external::add_known(&mut catalogue);
    // `threads` is also the name of one of a machine's limits.
    let names = catalogue
        .servers
        .iter()
        .filter(|it| it.name != "threads")
        .map(|it| format!("{:?}", it.name));
    let names = Vec::from_iter(names);
    for name in ["lab", "chart"] {
        assert_lacks(name, "-", &Vec::from_iter(names.iter().map(String::as_str)));
    }
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    for name in MAY_USE.map(|it| it.0).into_iter().chain(["cli"]) {
        let mut uses: BTreeMap<String, BTreeSet<String>> = BTreeMap::new();
        for (path, code) in code(name) {
            let module = path.iter().next().unwrap().to_string_lossy().replace(".rs", "");
            let used = code.split("crate::").skip(1).flat_map(|rest| {
                let list = rest.strip_prefix('{').and_then(|it| it.split('}').next());
                let names = list.unwrap_or(rest).split(',').take(if list.is_some() {
                    usize::MAX
                } else {
                    1
                });
                names.map(|it| {
                    String::from_iter(
                        it.trim().chars().take_while(|c| c.is_alphanumeric() || *c == '_'),
                    )
                })
            });
            uses.entry(module.clone()).or_default().extend(used.filter(|it| *it != module));
        }
        while let Some((leaf, _)) =
            uses.iter().find(|(_, used)| used.iter().all(|it| !uses.contains_key(it)))
        {
            uses.remove(&leaf.clone());
        }
        assert!(uses.is_empty(), "{name} has a circle among {:?}", uses.keys());
    }
}
