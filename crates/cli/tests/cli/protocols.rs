//! The shipped protocols against their real servers, whose own counts are the truth.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use serde_json::Value;

use crate::support::{Desk, Running, eventually, flat, signal};

struct Server {
    desk: Desk,
    port: u16,
    process: Running,
}

impl Server {
    /// Runs a shell script, which finds a free port in $PORT, and has its output in `log`.
    fn start(script: &str, ready: &str) -> Self {
        let (desk, port) =
            (Desk::new(), TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port());
        let mut shell = Command::new("sh");
        shell.args([
            "-c",
            &format!("exec >log 2>&1; ulimit -n 4096; PATH=$PATH:/usr/sbin; {script}"),
        ]);
        shell.env("PORT", port.to_string()).current_dir(desk.path("")).stdin(Stdio::null());
        let mut server = Self { process: Running::start(&mut shell), desk, port };
        eventually(|| {
            assert!(
                server.process.child().try_wait().unwrap().is_none(),
                "{}",
                server.desk.read("log")
            );
            server.desk.read("log").contains(ready).then_some(())
        });
        server
    }

    /// Holds a pool, and returns how many requests were answered in all.
    fn load(&self, url: &str, connections: u32) -> usize {
        let (url, count) =
            (url.replace("HOST", &format!("127.0.0.1:{}", self.port)), connections.to_string());
        let flags =
            ["load", &url, "-c", &count, "--hot", "10", "-d", "300ms", "-T", "20s", "--json"];
        let result: Value =
            serde_json::from_str(&self.desk.hotcold(&flags).succeeds().stdout).unwrap();
        assert_eq!(result["connections_verified"].as_f64(), Some(connections.into()));
        assert!(
            result["completed"].as_f64() > Some(0.0) && result["sent"] == result["completed"],
            "{result}"
        );
        result["completed_with_unmeasured"].as_f64().unwrap() as usize
    }

    fn ask(&self, question: &str) -> String {
        let (mut stream, mut answer) =
            (TcpStream::connect(("127.0.0.1", self.port)).unwrap(), String::new());
        stream
            .write_all(question.as_bytes())
            .and_then(|()| stream.read_to_string(&mut answer))
            .unwrap();
        let _ = stream.shutdown(Shutdown::Both);
        answer
    }

    fn logged(&self, text: &str) -> usize {
        self.desk.read("log").matches(text).count()
    }

    fn refusal(&self, url: &str) -> String {
        let url = url.replace("HOST", &format!("127.0.0.1:{}", self.port));
        flat(&self.desk.hotcold(&["load", &url, "-T", "1s"]).fails(3, &[]).stderr)
    }
}

impl Drop for Server {
    /// PostgreSQL's children would outlive a kill.
    fn drop(&mut self) {
        if self.process.child().try_wait().unwrap().is_none() {
            signal("INT", self.process.pid());
            let _ = self.process.child().wait();
        }
    }
}

#[test]
#[ignore = "needs Redis"]
fn redis_counts_the_same_and_its_refusal_is_quoted() {
    let server = Server::start(
        "exec redis-server --bind 127.0.0.1 --port $PORT --save ''",
        "Ready to accept",
    );
    let requests = server.load("redis://HOST", 1000);
    let statistics = server.ask("INFO commandstats\r\nCONFIG SET requirepass secret\r\nQUIT\r\n");
    assert!(
        statistics.contains(&format!("cmdstat_ping:calls={requests},")),
        "{requests}: {statistics}"
    );
    assert!(server.refusal("redis://HOST").contains("-NOAUTH"));
}

#[test]
#[ignore = "needs memcached"]
fn memcached_counts_the_same() {
    let server = Server::start(
        "exec memcached -vv -u nobody -l 127.0.0.1 -p $PORT -c 2000",
        "server listening",
    );
    let (requests, statistics) =
        (server.load("memcached://HOST", 1000), server.ask("stats\r\nquit\r\n"));
    assert!(statistics.contains(&format!("STAT cmd_get {requests}\r")), "{requests}: {statistics}");
}

#[test]
#[ignore = "needs Mosquitto"]
fn mosquitto_counts_the_same() {
    let server = Server::start("exec mosquitto -v -p $PORT", " running");
    let requests = server.load("mqtt://HOST", 1000);
    assert_eq!(
        [server.logged("New client connected"), server.logged("Received PINGREQ")],
        [1000, requests]
    );
}

#[test]
#[ignore = "needs PostgreSQL"]
fn postgresql_counts_the_same_and_its_refusal_is_quoted() {
    let script = r#"PATH=$(ls -d /usr/lib/postgresql/*/bin | tail -1):$PATH
        [ "$(id -u)" = 0 ] && chown nobody . && as="setpriv --reuid nobody --regid nogroup --clear-groups"
        $as initdb --no-sync -A trust -U postgres data && exec $as postgres -D data -h 127.0.0.1 -p $PORT -k '' \
            -c max_connections=120 -c log_statement=all -c log_connections=on"#;
    let server = Server::start(script, "ready to accept");
    let requests = server.load("postgres://HOST", 100);
    assert_eq!(
        [server.logged("connection authorized"), server.logged("statement: SELECT 1")],
        [100, requests]
    );
    server.load("postgresql://postgres@HOST/template1", 10);
    assert_eq!(server.logged("database=template1"), 10);
    assert!(
        server.refusal("postgres://nemo@HOST/postgres").contains("role \"nemo\" does not exist")
    );
}

#[test]
#[ignore = "needs Node with socket.io, which .ci/runtimes installs"]
fn socket_io_counts_the_same_and_keeps_its_sessions_through_its_own_heartbeats() {
    let modules =
        PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("../../target/runtimes/node/node_modules");
    let program = r#"
        const counts = { joined: 0, pings: 0, pongs: 0 };
        const http = require("http").createServer((_, reply) => reply.end(JSON.stringify(counts)));
        require("socket.io")(http, { pingInterval: 200 }).on("connection", (socket) => {
            counts.joined++;
            socket.on("ping", (acknowledge) => acknowledge(counts.pings++));
            socket.conn.on("heartbeat", () => counts.pongs++);
        });
        http.listen(process.env.PORT, "127.0.0.1", () => console.log("listening"));"#;
    let server = Server::start(
        &format!("NODE_PATH='{}' exec node -e '{program}'", modules.display()),
        "listening",
    );
    // WebSocket pings verify each connection twice.
    let requests = server.load("socket.io://HOST", 1000) - 2000;
    let answer = server.ask("GET / HTTP/1.0\r\n\r\n");
    let counts: Value = serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap();
    assert_eq!([&counts["joined"], &counts["pings"]], [1000, requests]);
    assert!(counts["pongs"].as_u64() >= Some(1000), "{counts}");
}
