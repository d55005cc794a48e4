//! hotcold's client beside wrk, and its server beside nginx: `cargo bench -p hotcold`.
//!
//! Each round runs both sides of a pair for a second, in turns that swap from round to round, on
//! pinned cores. It needs Linux, wrk, nginx and taskset.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use hotcold_analysis::statistics::Estimate;

const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");
const ROUNDS: usize = 20;
const CONNECTIONS: &str = "100";
const BODY_BYTES: usize = 1024;

fn pinned(core: usize, program: &str) -> Command {
    let mut command = Command::new("taskset");
    command
        .args(["-c", &core.to_string(), program])
        .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
    command
}

struct Server {
    process: Child,
    url: String,
}

impl Server {
    fn start(command: impl FnOnce(&str) -> Command) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .and_then(|free| free.local_addr())
            .expect("a free port")
            .to_string();
        let process =
            command(&address).stdout(Stdio::null()).spawn().expect("taskset is installed");
        let server = Self { process, url: format!("http://{address}/") };
        let listens = |_: u32| {
            TcpStream::connect(&address)
                .map_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .is_ok()
        };
        assert!((0..300).any(listens), "a server did not start; is nginx installed?");
        server
    }

    fn cpu_s(&self) -> f64 {
        let statistics = fs::read_to_string(format!("/proc/{}/schedstat", self.process.id()))
            .expect("the server runs");
        statistics
            .split(' ')
            .next()
            .and_then(|ns| ns.parse::<f64>().ok())
            .expect("it starts with the CPU time")
            / 1e9
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}

/// One process with `return 200`, which is the fastest reply that nginx has.
fn nginx(core: usize, address: &str, directory: &Path) -> Command {
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path temp;"))
        .concat();
    let server = format!("server {{ listen {address}; return 200 {}; }}", "x".repeat(BODY_BYTES));
    let http =
        format!("http {{ access_log off; keepalive_requests 2000000000; {temporary} {server} }}");
    fs::write(
        directory.join("nginx.conf"),
        format!("daemon off; master_process off; pid pid; events {{}} {http}"),
    )
    .expect("a writable directory");
    let mut command = pinned(core, "nginx");
    command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
    command
}

fn output(command: &mut Command) -> String {
    let output = command.output().expect("taskset is installed");
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8_lossy(&output.stdout).into()
}

/// Returns the requests per second, and the total number of requests that the server answered.
fn load(core: usize, server: &Server) -> (f64, f64) {
    let json = output(pinned(core, HOTCOLD).args([
        "load",
        &server.url,
        "-c",
        CONNECTIONS,
        "-d1s",
        "--json",
    ]));
    let result: serde_json::Value = serde_json::from_str(&json).expect("load prints JSON");
    assert_eq!(result["sent"], result["completed"]);
    let number = |name: &str| result[name].as_f64().expect("a number");
    (number("requests_per_s"), number("completed_with_unmeasured"))
}

fn wrk(core: usize, server: &Server) -> f64 {
    let report = output(pinned(core, "wrk").args(["-t1", "-c", CONNECTIONS, "-d1s", &server.url]));
    assert!(!report.contains("errors") && !report.contains("Non-2xx"), "{report}");
    report
        .lines()
        .find_map(|line| line.strip_prefix("Requests/sec:")?.trim().parse().ok())
        .expect("wrk reports a rate")
}

fn compare(title: &str, sides: [&dyn Fn() -> f64; 2]) {
    let round = |number: usize| {
        let mut values = [0.0; 2];
        [number % 2, 1 - number % 2].into_iter().for_each(|side| values[side] = sides[side]());
        values
    };
    let rounds: Vec<[f64; 2]> = (0..ROUNDS).map(round).collect();
    let pooled = |of: fn(&[f64; 2]) -> f64| {
        Estimate::geometric_mean(&rounds.iter().map(of).collect::<Vec<_>>())
            .expect("there are rounds")
    };
    let (ours, theirs, ratio) =
        (pooled(|pair| pair[0]), pooled(|pair| pair[1]), pooled(|pair| pair[0] / pair[1]));
    let (low, high) = ratio.interval.expect("there are several rounds");
    println!(
        "{title}\n  {:.0} against {:.0}: {:.2} times (95% interval {low:.2} to {high:.2})",
        ours.value, theirs.value, ratio.value
    );
}

fn main() {
    let host = hotcold_sys::host::describe().expect("the machine describes itself");
    let [server, client, ..] = host.core_order[..] else {
        panic!("this takes two cores to pin to")
    };
    println!(
        "{} {}, {}; {ROUNDS} rounds, {CONNECTIONS} connections, {BODY_BYTES} B bodies",
        host.system,
        host.kernel,
        host.cpu.unwrap_or_default()
    );
    let directory = tempfile::tempdir().expect("a temporary directory");
    let theirs = Server::start(|address| nginx(server, address, directory.path()));
    let ours = Server::start(|address| {
        let mut command = pinned(server, HOTCOLD);
        command.args(["serve", "--listen", address, "--response-bytes", &BODY_BYTES.to_string()]);
        command
    });
    compare(
        "hotcold load against wrk, in requests/s from one core",
        [&|| load(client, &ours).0, &|| wrk(client, &ours)],
    );
    let per_cpu_s = |server: &Server| {
        let before = server.cpu_s();
        load(client, server).1 / (server.cpu_s() - before)
    };
    compare(
        "hotcold serve against nginx, in requests per CPU-second",
        [&|| per_cpu_s(&ours), &|| per_cpu_s(&theirs)],
    );
}
