//! The server under external HTTP clients.

use std::process::Command;

use crate::server::{BODY, Server};

on_every_backend! {
    #[ignore = "needs ab"] ab_completes;
    #[ignore = "needs wrk"] wrk_completes;
    #[ignore = "needs curl"] curl_completes;
}

fn run(server: &Server, program: &str, arguments: &[&str]) -> String {
    let url = format!("http://{}/", server.address);
    let output = Command::new(program).args(arguments).arg(url).output().expect(program);
    assert!(output.status.success(), "{program} {arguments:?}: {output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn ab_completes(backend: &str) {
    let server = Server::start(backend);
    for (flags, kept_alive) in [("-q", None), ("-qk", Some("300"))] {
        let report = run(&server, "ab", &[flags, "-n", "300", "-c", "10"]);
        let field = |name| report.lines().find_map(|line| line.strip_prefix(name)).map(str::trim);
        assert_eq!(field("Complete requests:"), Some("300"), "{report}");
        assert_eq!(field("Failed requests:"), Some("0"), "{report}");
        assert_eq!(field("Non-2xx responses:"), None, "{report}");
        assert_eq!(field("Keep-Alive requests:"), kept_alive, "{report}");
    }
}

fn wrk_completes(backend: &str) {
    let report = run(&Server::start(backend), "wrk", &["-t1", "-c20", "-d1s", "--timeout", "60s"]);
    let requests = report.lines().find_map(|line| line.trim().split_once(" requests in "));
    assert!(requests.is_some_and(|(count, _)| count != "0"), "{report}");
    assert!(!report.contains("Socket errors") && !report.contains("Non-2xx"), "{report}");
}

fn curl_completes(backend: &str) {
    let server = Server::start(backend);
    let curl = |arguments: &[&str]| {
        let always = ["--disable", "--fail", "--silent", "--noproxy", "*", "--max-time", "60"];
        run(&server, "curl", &[&always, arguments].concat())
    };
    assert_eq!(curl(&[]), BODY);
    assert_eq!(curl(&["--http1.0"]), BODY);
    assert_eq!(curl(&["--head"]), "HTTP/1.1 200 OK\r\nContent-Length: 10\r\n\r\n");
    let upload = ["-d", "x", "-H", "Transfer-Encoding: chunked", "-H", "Expect: 100-continue"];
    assert_eq!(curl(&upload), BODY);
    let first = format!("http://{}/first", server.address);
    assert_eq!(curl(&["-w", " %{num_connects} ", &first]), format!("{BODY} 1 {BODY} 0 "));
}
