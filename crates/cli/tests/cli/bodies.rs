//! Requests with bodies and numbers, and cold connections that wait in a reply.

use std::collections::BTreeSet;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::mock::{Exchange, OK, mock};
use crate::support::{BRIEF, Desk, Ended};

type Posts = Arc<Mutex<Vec<(String, Vec<u8>)>>>;

/// A server that keeps the head and the body of each request.
fn recorder() -> (String, Posts) {
    let (listener, posts) = (TcpListener::bind("127.0.0.1:0").unwrap(), Posts::default());
    let (url, kept) = (format!("http://{}/", listener.local_addr().unwrap()), posts.clone());
    std::thread::spawn(move || {
        for stream in listener.incoming().flatten() {
            let kept = kept.clone();
            std::thread::spawn(move || -> Option<()> {
                let mut reader = BufReader::new(&stream);
                loop {
                    let mut head = String::new();
                    while !head.ends_with("\r\n\r\n") {
                        reader.read_line(&mut head).ok().filter(|it| *it > 0)?;
                    }
                    let length =
                        head.split_once("Content-Length: ")?.1.lines().next()?.parse().ok()?;
                    let mut body = vec![0; length];
                    reader.read_exact(&mut body).ok()?;
                    kept.lock().unwrap().push((head, body));
                    (&stream).write_all(OK.as_bytes()).ok()?;
                }
            });
        }
    });
    (url, posts)
}

fn load(desk: &Desk, url: &str, flags: &[&str]) -> Ended {
    desk.hotcold(&[&["load", url, "-d", "200ms", "-T", "20s", "--json"], flags].concat())
}

fn count(ended: &Ended, metric: &str) -> usize {
    serde_json::from_str::<Value>(&ended.stdout).unwrap()[metric].as_f64().unwrap() as usize
}

#[test]
fn each_post_has_its_own_id_in_its_path_header_and_body() {
    let (url, posts) = recorder();
    let flags = [
        "-c",
        "4",
        "-t",
        "2",
        "--body",
        r#"{"id":{id}}"#,
        "-H",
        "X-User: {n:2}",
        "--pipeline",
        "2",
    ];
    let ended = load(&Desk::new(), &format!("{url}items/{{id}}"), &flags).succeeds();
    let (posts, mut ids, mut users) = (posts.lock().unwrap(), BTreeSet::new(), BTreeSet::new());
    for (head, body) in posts.iter() {
        let id = head.strip_prefix("POST /items/").unwrap().split(' ').next().unwrap();
        assert_eq!(*body, format!(r#"{{"id":{id}}}"#).into_bytes());
        ids.insert(id);
        users.insert(&head.split_once("X-User: ").unwrap().1[..2]);
    }
    assert_eq!(
        (ids.len(), users),
        (count(&ended, "completed_with_unmeasured"), ["01", "02", "03", "04"].into())
    );
}

#[test]
fn a_file_arrives_whole_up_to_its_limit() {
    let (desk, (url, posts)) = (Desk::new(), recorder());
    let binary = [&b"\xff{n}"[..], &vec![7; (16 << 20) - 4]].concat();
    desk.write("binary", &binary);
    desk.write("text", "x".repeat(8 << 20) + "{n}");
    for (file, body) in [("binary", binary.clone()), ("text", ("x".repeat(8 << 20) + "1").into())] {
        load(&desk, &url, &["-c", "1", "--method", "put", "--body-file", file, "--rate", "10"])
            .succeeds();
        let posts = std::mem::take(&mut *posts.lock().unwrap());
        assert!(posts.len() > 1 && posts.iter().all(|it| it.0.starts_with("PUT") && it.1 == body));
    }
    desk.write("binary", [&binary[..], b"x"].concat());
    load(&desk, &url, &["--body-file", "binary"]).fails(2, &["16 MiB"]);
}

#[test]
fn the_built_in_servers_drop_a_body_and_a_run_does_not_store_it() {
    let keys = "backend = ['poll', 'threads']\nconnections = 10\nhot = 2\nbody = \"swordfish\\r\\n\\r\\n{id}\"";
    let desk = Desk::with(&format!("{BRIEF}{keys}"));
    desk.run(&[]).succeeds();
    assert!(
        desk.trials()
            .iter()
            .all(|it| it.text("request_method") == "POST" && it.number("failed") == 0.0)
    );
    assert!(!(desk.read("out/run.json") + &desk.read("out/trials.csv")).contains("swordfish"));
}

const STREAMS: [&str; 6] = ["-c", "12", "--hot", "2", "--cold-path", "/events/{n}"];

fn is_cold(exchange: &Exchange) -> bool {
    exchange.head.starts_with("GET /events/")
}

#[test]
fn the_events_of_streams_and_long_polls_are_counted() {
    let stream = mock(None, |it| {
        it.send(if is_cold(it) {
            "HTTP/1.1 200 OK\r\n\r\n: hi\n\ndata: 1\n\ndata: 2\n\n"
        } else {
            OK
        })
    });
    let poll = mock(None, |it| (is_cold(it) && it.request == 3) || it.send(OK));
    let silent = mock(None, |it| is_cold(it) || it.send(OK));
    for (server, events, gets) in [(stream, 20, 10), (poll, 30, 40), (silent, 0, 10)] {
        let ended = load(&Desk::new(), &server.url, &STREAMS).succeeds();
        assert_eq!(
            [count(&ended, "pushed_messages"), count(&ended, "connections_verified")],
            [events, 12]
        );
        let requests = server.requests.lock().unwrap();
        assert_eq!(requests.iter().filter(|it| it.1.starts_with("GET /events/")).count(), gets);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn a_long_poll_that_a_full_accept_queue_dropped_is_not_verified() {
    use std::io::{Read, Write};

    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    rustix::net::listen(&listener, 1).unwrap();
    let url = format!("http://{}/", listener.local_addr().unwrap());
    let (sender, polls) = std::sync::mpsc::channel();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let (sender, mut head) = (sender.clone(), [0; 1024]);
            std::thread::spawn(move || {
                while stream.read(&mut head).is_ok_and(|count| count > 0) {
                    match head.starts_with(b"GET /events") {
                        true => drop(sender.send(())),
                        false => drop(stream.write_all(OK.as_bytes())),
                    }
                }
            });
            std::thread::sleep(std::time::Duration::from_millis(1));
        }
    });
    let ended = Desk::new()
        .hotcold(&[&["load", &url, "-d", "200ms", "-T", "500ms"], &STREAMS[..]].concat());
    assert!(
        crate::support::flat(&ended.stderr).contains("accept queue")
            || polls.try_iter().count() == 10,
        "{ended:?}"
    );
}

#[test]
fn a_server_that_holds_no_stream_gets_no_result() {
    let missing = mock(None, |it| it.send("HTTP/1.1 404 No\r\nContent-Length: 0\r\n\r\n"));
    let (hasty, closing) =
        (mock(None, |it| it.send(OK)), mock(None, |it| !is_cold(it) && it.send(OK)));
    for (server, cause) in [(missing, "404"), (hasty, "at once"), (closing, "closed")] {
        let ended = load(&Desk::new(), &server.url, &STREAMS).fails(3, &[]);
        assert!(crate::support::flat(&ended.stderr).contains(cause), "{ended:?}");
    }
    let rotating = [&STREAMS[..], &["--rotation", "request"]].concat();
    load(&Desk::new(), "http://127.0.0.1:1/", &rotating).fails(2, &["cannot become hot"]);
    load(&Desk::new(), "http://127.0.0.1:1/", &STREAMS[4..]).fails(2, &["no connection is cold"]);
}
