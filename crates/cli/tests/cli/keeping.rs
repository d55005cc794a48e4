//! What a run must not keep, and what it must not destroy.

use std::fs;
use std::path::Path;

use crate::support::{BRIEF, Desk, HOTCOLD};

/// The files under a directory that hold this text.
pub fn files_with(directory: &Path, text: &str) -> Vec<String> {
    let entry = |entry: fs::DirEntry| match fs::read(entry.path()) {
        Ok(bytes) if String::from_utf8_lossy(&bytes).contains(text) => {
            vec![entry.path().display().to_string()]
        }
        Ok(_) => Vec::new(),
        Err(_) => files_with(&entry.path(), text),
    };
    fs::read_dir(directory).unwrap().flatten().flat_map(entry).collect()
}

#[test]
fn no_secret_is_stored_or_printed_and_the_run_can_still_be_repeated() {
    let experiment = format!(
        "# hunter2\n{BRIEF}backend = 'mine'\nprotocol = 'websocket'\nconnections = 2\n\
         path = ['/?token=hunter2a', '/?token=hunter2b']\nmessage = 'hunter2'\nreply = 'hunter2'\n\
         baseline = {{ path = '/?token=hunter2a' }}\n[server.mine]\n\
         command = ['env', 'DB=pg://u:hunter2@h', 'PASSWORD=hunter2', {HOTCOLD:?}, 'serve', '--protocol=websocket', '--listen={{port}}']"
    );
    let desk = Desk::with(&experiment);
    let mut printed = format!("{:?}", desk.run(&[]).succeeds());
    // A new password is the same experiment.
    desk.write("e.toml", experiment.replace("PASSWORD=hunter2", "PASSWORD=hunter2c"));
    for command in [
        "run --resume --out out",
        "run --against out --out out/new",
        "run --against out/new --out out/third",
        "table out --format latex",
    ] {
        printed += &format!("{:?}", desk.hotcold(&Vec::from_iter(command.split(' '))).succeeds());
    }
    assert_eq!(desk.rows("out/third/comparison/comparison.csv").len(), 2);
    assert_eq!(files_with(&desk.path("out"), "hunter2"), [""; 0]);
    assert!(!printed.contains("hunter2"), "{printed}");
    desk.write("e.toml", experiment.replace("connections = 2", "connections = 3"));
    desk.hotcold(&["run", "--against", "out"]).fails(2, &["e.toml has changed"]);
}

#[test]
fn no_error_quotes_a_secret() {
    let desk = Desk::with(
        "backend = 'a'\nserver.a.command = ['sh', '-c', 'echo $0; exit 1', '--password=hunter2', '{port}']",
    );
    desk.write("bad.toml", "headers = { Authorization = Bearer hunter2 }");
    let (_server, url) = desk.serve();
    for arguments in [
        &["run", "bad.toml"][..],
        &["run", "e.toml", "--out", "out"],
        &["run", "--set", "header=Authorization: hunter2"],
        &["run", "--set", "headers: Authorization: hunter2=="],
        &["run", "--set", "path=a?t=hunter2"],
        &["load", &url, "-H", "hunter2"],
        &["load", "http://u:hunter2@[/"],
        &["load", &format!("{url}?t=hunter2"), "-d", ".05", "--json"],
    ] {
        let ended = desk.hotcold(arguments);
        assert!(!ended.stderr.is_empty() && !format!("{ended:?}").contains("hunter2"), "{ended:?}");
    }
}

#[test]
fn a_users_own_files_are_never_replaced() {
    let desk = Desk::with(&format!(
        "{BRIEF}backend = 'native'\nconnections = 2\n[[figure]]\nname = 'mine'"
    ));
    desk.run(&[]).succeeds();
    for (index, (file, command)) in [
        ("cost.csv", "run e.toml"),
        ("plots/mine.svg", "run e.toml"),
        ("mine.svg", "plot out"),
        ("mine.png", "plot out --format png"),
        ("mine.pdf", "plot out --format svg,pdf"),
        ("comparison.csv", "compare out out"),
        ("plots/comparison.svg", "compare out out"),
    ]
    .into_iter()
    .enumerate()
    {
        let (out, file) = (index.to_string(), format!("{index}/{file}"));
        let arguments = Vec::from_iter(command.split(' ').chain(["--out", &out]));
        fs::create_dir_all(desk.path(&file).parent().unwrap()).unwrap();
        desk.write(&file, "my own");
        desk.hotcold(&arguments).fails(2, &[&format!("{file} would be overwritten")]);
        assert_eq!(desk.read(&file), "my own");
        if !command.starts_with("run") {
            fs::remove_file(desk.path(&file)).unwrap();
            (0..2).for_each(|_| _ = desk.hotcold(&arguments).succeeds());
        }
    }
}

#[test]
fn a_lost_histogram_leaves_no_percentile_and_a_damaged_run() {
    let desk = crate::promises::with_stored("plain");
    let text = desk.read("old/latency.csv");
    desk.write("old/latency.csv", text.trim_end().rsplit_once('\n').unwrap().0);
    assert!(desk.hotcold(&["runs", "old"]).succeeds().stdout.contains("damaged"));
    let ended = desk.hotcold(&["table", "old", "--metric", "latency_p99_us", "--format", "csv"]);
    assert_eq!(ended.fails(0, &["latency.csv lacks"]).stdout.lines().count(), 1 + 8);
}

#[test]
fn a_value_that_no_point_has_is_refused() {
    let desk = crate::promises::with_stored("real-server");
    for condition in ["work=7us", "backend=nginx,select"] {
        desk.hotcold(&["table", "old", "--where", condition]).fails(2, &["matches no point"]);
    }
    assert!(
        desk.hotcold(&["table", "old", "--where", "work=10us"]).succeeds().stdout.contains("nginx")
    );
}
