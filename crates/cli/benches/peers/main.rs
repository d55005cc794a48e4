//! hotcold's client beside other load tools, and its server beside nginx:
//! `cargo bench -p hotcold --bench peers`.
//!
//! Each round runs every side once, in an order that turns from round to round, on pinned cores. It
//! needs Linux with io_uring, taskset, nginx, Redis and wrk. h2load, oha and k6 take part if they are
//! installed. With `-- redis` it stops after Redis. If `HOTCOLD_EARLIER` names another build of hotcold, the two servers are compared.

mod clients;
mod servers;

use std::process::Command;
use std::time::Duration;

use hotcold_analysis::statistics::Estimate;

use self::clients::Client::{self, H2load, Hotcold, K6, Oha, RedisBenchmark, Wrk};
use self::servers::Server;

const HOTCOLD: &str = env!("CARGO_BIN_EXE_hotcold");
const ROUNDS: usize = 10;
/// Long enough that starting a tool hardly counts.
const ROUND: Duration = Duration::from_secs(2);
const CONNECTIONS: &str = "100";
const BODY_BYTES: usize = 1024;

fn pinned(core: usize, program: &str) -> Command {
    let mut command = Command::new("taskset");
    command
        .args(["-c", &core.to_string(), program])
        .env("PATH", format!("{}:/usr/sbin", std::env::var("PATH").unwrap_or_default()));
    command
}

/// Each side's outcome in each round.
fn interleaved<S, T>(sides: &[S], measure: impl Fn(&S) -> T) -> Vec<Vec<T>> {
    let mut outcomes = Vec::from_iter(sides.iter().map(|_| Vec::new()));
    for turn in 0..ROUNDS * sides.len() {
        let side = (turn + turn / sides.len()) % sides.len();
        outcomes[side].push(measure(&sides[side]));
    }
    outcomes
}

/// Prints each side's mean, and how many times that the first side reaches.
fn print(title: &str, names: &[String], rounds: &[Vec<f64>]) {
    println!("{title}");
    let mean = |values: &[f64]| Estimate::geometric_mean(values).expect("there are rounds");
    for (index, (name, own)) in names.iter().zip(rounds).enumerate() {
        let ratio =
            mean(&Vec::from_iter(rounds[0].iter().zip(own).map(|(first, own)| first / own)));
        let lead = ratio.interval.filter(|_| index > 0).map(|(low, high)| {
            format!("  the first is {:.3} times this ({low:.3} to {high:.3})", ratio.value)
        });
        println!("  {name:<44}{:>8.0}{}", mean(own).value, lead.unwrap_or_default());
    }
}

fn compare_clients(title: &str, core: usize, server: &Server, clients: &[Client]) {
    let (clients, missing): (Vec<Client>, _) =
        clients.iter().partition(|it| which::which(it.program()).is_ok());
    missing.iter().for_each(|it| println!("NOT MEASURED: {} is not installed", it.name()));
    let outcomes = interleaved(&clients, |client| client.run(core, server, ROUND));
    let names = Vec::from_iter(clients.iter().map(|client| client.name()));
    let of = |metric: fn(&clients::Outcome) -> f64| {
        Vec::from_iter(outcomes.iter().map(|rounds| rounds.iter().map(metric).collect()))
    };
    print(
        &format!("{title}: requests per CPU-second of the client"),
        &names,
        &of(|it| it.requests / it.cpu_s),
    );
    print(&format!("{title}: requests per second"), &names, &of(|it| it.requests_per_s));
}

fn requests_per_cpu_s(client_core: usize, server: &Server) -> f64 {
    let before_s = server.cpu_s();
    Hotcold(&[]).run(client_core, server, ROUND).requests / (server.cpu_s() - before_s)
}

/// Loads two servers at the same time. They share a core, so every change in its speed hits both,
/// and a difference of one percent shows.
fn compare_at_once(client_core: usize, servers: [Server; 2]) {
    let round = |_| {
        std::thread::scope(|scope| {
            let loads = servers
                .each_ref()
                .map(|it| scope.spawn(move || requests_per_cpu_s(client_core, it)));
            loads.map(|load| load.join().expect("the load ran"))
        })
    };
    let rounds = Vec::from_iter((0..ROUNDS).map(round));
    let sides = [0, 1].map(|side| rounds.iter().map(|round| round[side]).collect());
    let names = ["uring", "uring of the earlier build"].map(String::from);
    print("Both at once: requests per CPU-second of the server", &names, &sides);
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
    let nginx = |scheme| servers::nginx(server, directory.path(), scheme);
    let own = |backend, scheme| servers::hotcold(HOTCOLD, server, backend, scheme);

    compare_clients("Redis", client, &servers::redis(server), &[Hotcold(&[]), RedisBenchmark]);
    if std::env::args().any(|word| word == "redis") {
        return;
    }
    let poller = Hotcold(&["--client-engine", "poller"]);
    compare_clients(
        "Keep-alive",
        client,
        &own("uring", "http"),
        &[Hotcold(&[]), poller, Wrk(&[]), H2load, Oha],
    );
    let closing = [Hotcold(&["--requests-per-connection", "1"]), Wrk(&["-H", "Connection: close"])];
    compare_clients("A connection for each request", client, &own("epoll", "http"), &closing);
    compare_clients("WebSocket", client, &own("uring", "ws"), &[Hotcold(&[]), K6]);
    compare_clients("TLS", client, &nginx("https"), &[Hotcold(&["--insecure"]), Wrk(&[]), H2load]);

    let all = [own("uring", "http"), own("epoll", "http"), nginx("http")];
    let rounds = interleaved(&all, |server| requests_per_cpu_s(client, server));
    print(
        "Requests per CPU-second of the server",
        &["uring", "epoll", "nginx"].map(String::from),
        &rounds,
    );
    if let Ok(earlier) = std::env::var("HOTCOLD_EARLIER") {
        compare_at_once(
            client,
            [own("uring", "http"), servers::hotcold(&earlier, server, "uring", "http")],
        );
    }
}
