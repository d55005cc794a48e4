//! `[script.NAME]`, against servers that follow it, and servers that cheat.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::support::{BRIEF, Desk, Ended, flat};

const CHAT: &str = r#"
[script.chat]
open = [{ expect = "hello\n" }, { send = "login user{n:3} swordfish\n", expect = "welcome\n" }]
request = { send = "get {id}\n", expect = "got {id}\n" }
heartbeat = { send = "ping\n", expect = "pong\n" }
answer = [{ on = "there?\n", send = "yes\n" }]
"#;

type Lines = Arc<Mutex<Vec<String>>>;

/// A server that greets, and answers each line as `reply` says. It returns its address and the lines.
fn server(reply: fn(&str) -> Option<String>) -> (String, Lines) {
    let (listener, lines) = (TcpListener::bind("127.0.0.1:0").unwrap(), Lines::default());
    let (address, heard) = (listener.local_addr().unwrap().to_string(), lines.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let heard = heard.clone();
            std::thread::spawn(move || {
                let _ = (stream.set_nodelay(true), (&stream).write_all(b"hello\n"));
                for line in BufReader::new(&stream).lines().map_while(Result::ok) {
                    heard.lock().unwrap().push(line.clone());
                    let Some(reply) = reply(&line) else { return };
                    let _ = (&stream).write_all(reply.as_bytes());
                }
            });
        }
    });
    (address, lines)
}

fn chat(line: &str) -> Option<String> {
    Some(match line.split_once(' ') {
        Some(("login", _)) => "welcome\n".into(),
        Some(("get", id)) => format!("news\ngot 0\nthere?\ngot {id}\n"),
        _ if line == "ping" => "pong\n".into(),
        _ => String::new(),
    })
}

fn load(script: &str, url: &str, flags: &str) -> Ended {
    let desk = Desk::new();
    desk.write("s.toml", script);
    let flags = Vec::from_iter(flags.split_whitespace());
    desk.hotcold(
        &[&["load", url, "--script", "s.toml", "-d", "200ms", "--json"], &flags[..]].concat(),
    )
}

fn json(ended: Ended) -> Value {
    serde_json::from_str(&ended.succeeds().stdout).unwrap()
}

fn starting<'a>(lines: &'a [String], word: &str) -> Vec<&'a String> {
    lines.iter().filter(|it| it.starts_with(word)).collect()
}

#[test]
fn several_clients_log_in_once_each_and_count_what_the_server_counts() {
    let (address, lines) = server(chat);
    let result =
        json(load(CHAT, &format!("tcp://{address}"), "-c 21 --hot 4 -t 2 --pipeline 3 -T 20s"));
    let lines = lines.lock().unwrap();
    let logins = Vec::from_iter((1..=21).map(|n| format!("login user{n:03} swordfish")));
    assert_eq!(BTreeSet::from_iter(starting(&lines, "login")), BTreeSet::from_iter(&logins));
    let (gets, pings) = (starting(&lines, "get"), starting(&lines, "ping").len());
    assert_eq!((BTreeSet::from_iter(&gets).len(), pings), (gets.len(), 42));
    assert_eq!(result["completed_with_unmeasured"].as_f64(), Some((gets.len() + pings) as f64));
    assert_eq!(starting(&lines, "yes").len(), gets.len());
    assert!(result["completed"].as_f64() > Some(0.0) && result["sent"] == result["completed"]);
}

#[test]
fn open_loops_new_connections_and_heartbeats_that_expect_nothing_work() {
    let (address, lines) = server(chat);
    let script = CHAT.replace(r#"send = "ping\n", expect = "pong\n""#, r#"send = "alive\n""#);
    let flags = "-c 10 --hot 2 --rate 200 --requests-per-connection 2 --heartbeat 50ms -T 20s";
    let result = json(load(&script, &format!("tcp://{address}"), flags));
    assert!(
        result["reconnects"].as_f64() > Some(0.0)
            && result["heartbeats_per_s"].as_f64() > Some(0.0)
            && result["heartbeat_latency_us"].is_null(),
        "{result}"
    );
    let lines = lines.lock().unwrap();
    assert!(starting(&lines, "login").len() > 10 && !starting(&lines, "alive").is_empty());
}

#[test]
fn a_step_that_fails_quotes_what_came_but_no_secret() {
    let (refusing, _) = server(|line| Some(format!("-ERR not for {line}\n")));
    let (closing, _) = server(|_| None);
    for (address, words) in [
        (
            refusing,
            [
                "step 2 of the script's `open` timed out",
                "had sent `-ERR not for login user001 (hidden)\\n`",
            ],
        ),
        (closing, ["closed the connection in step 2", "had sent nothing"]),
    ] {
        let ended = load(CHAT, &format!("tcp://{address}"), "-T 500ms").fails(3, &[]);
        assert!(words.iter().all(|it| flat(&ended.stderr).contains(it)), "{ended:?}");
    }
    load(CHAT, "tcp://127.0.0.1:1", "").fails(3, &["cannot connect"]);
}

#[test]
fn an_error_is_no_reply_and_a_reply_that_nobody_asked_for_is_found_out() {
    let (address, _) =
        server(
            |line| if line.starts_with("get") { Some("-ERR busy\n".into()) } else { chat(line) },
        );
    let ended = load(CHAT, &format!("tcp://{address}"), "-c 2 -T 300ms").fails(3, &["invalid"]);
    assert!(
        flat(&ended.stderr).contains("the script's request timed out")
            && ended.stderr.contains("-ERR"),
        "{ended:?}"
    );
    let (address, _) = server(|_| Some("ok\nok\n".into()));
    let script = "script.a.request = { send = \"x\\n\", expect = \"ok\\n\" }";
    load(script, &format!("tcp://{address}"), "-c 2 -T 20s").fails(3, &["unasked"]);
}

#[test]
fn a_script_logs_a_websocket_in() {
    let (_server, url) = Desk::new().serve_with(&["--listen", "0", "--protocol", "websocket"]);
    let script = r#"[script.echo]
        over = "websocket"
        open = [{ send = "extra" }, { send_hex = "00 {n}", expect_hex = "00 {n}" }]
        request = { send = '{"get":{id}}', expect = ":{id}}" }
        heartbeat = "ping""#;
    let result = json(load(script, &url.replace("http", "ws"), "-c 8 --hot 2 -T 20s"));
    assert_eq!(
        [&result["pushed_messages"], &result["connections_verified"]].map(Value::as_f64),
        [Some(8.0); 2]
    );
    assert!(result["completed"].as_f64() > Some(0.0));
}

#[test]
fn an_experiment_stores_none_of_its_script_and_can_be_repeated() {
    let (address, _) = server(chat);
    let keys = "backend = 'mine'\nprotocol = 'Chat'\nconnections = 20\nhot = [0, 2]";
    let desk = Desk::with(&format!("{BRIEF}{keys}\nserver.mine.address = '{address}'\n{CHAT}"));
    desk.run(&[]).succeeds();
    assert!(
        desk.trials().iter().all(|it| it.text("protocol") == "chat" && it.text("path").is_empty())
    );
    for file in ["run.json", "report.html", "trials.csv"] {
        assert!(!desk.read(&format!("out/{file}")).contains("swordfish"), "{file}");
    }
    desk.hotcold(&["run", "--against", "out", "--out", "again"]).succeeds();
}

#[test]
fn the_last_lines_of_a_server_lack_the_words_of_the_script() {
    let server =
        "server.mine.command = ['sh', '-c', 'printf \"bad login sword%s\" fish; exit 1', '{port}']";
    let desk = Desk::with(&format!("{BRIEF}backend = 'mine'\nprotocol = 'chat'\n{server}\n{CHAT}"));
    desk.run(&[]).fails(3, &["bad login (hidden)"]);
}

#[test]
fn a_mistake_in_a_script_has_its_line_but_not_its_text() {
    for (line, cause) in [
        ("request = { send = 'swordfish' }", "both `send` and `expect`"),
        ("request = { send = 'swordfish', expect_hex = 'c' }", "hexadecimal"),
        ("request = { send = 'swordfish', expect = '' }", "empty"),
        ("request = { send = 'swordfish', send_hex = '00' }", "two forms"),
        ("heartbeat = { send = 'swordfish', expext = 'a' }", "did you mean `expect`"),
        ("heartbeat = '5s'", "above the first [section]"),
        ("heartbeat = 'AUTH swordfish'", "heartbeat"),
        ("answer = [{ on = '{id}', send = 'swordfish' }]", "no {id}"),
        ("path = '/'", "for a WebSocket"),
        ("over = 'udp'", "\"tcp\" or \"websocket\""),
    ] {
        let ended = load(&format!("[script.a]\n{line}"), "tcp://127.0.0.1:1", "")
            .fails(2, &[cause, "s.toml:2:"]);
        assert!(!ended.stderr.contains("swordfish"), "{ended:?}");
    }
    load(&format!("tls = true\n{CHAT}"), "tcp://127.0.0.1:1", "").fails(2, &["also sets `tls`"]);
    let desk = Desk::with("protocol = 'redis'");
    desk.run(&[]).fails(2, &["does not speak redis"]);
    desk.run(&["--set", "protocol=reddis"]).fails(2, &["did you mean `redis`"]);
    for (url, cause) in [
        ("tcp://a:1", "--script"),
        ("tcp://a", "no port"),
        ("redis://:swordfish@a", "`open`"),
        ("redis://a/1", "no path"),
    ] {
        assert!(!desk.hotcold(&["load", url]).fails(2, &[cause]).stderr.contains("swordfish"));
    }
    assert!(
        desk.hotcold(&["show", "socket.io"]).succeeds().stdout.contains("[script.\"socket.io\"]")
    );
}
