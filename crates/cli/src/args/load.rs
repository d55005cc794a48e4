//! The flags of `hotcold load`.

use std::path::PathBuf;

use clap::Args;

#[derive(Args)]
#[command(after_help = "\
Examples:
  hotcold load http://127.0.0.1:8080/ -c 100 -d 5s             all connections active, like wrk
  hotcold load http://127.0.0.1:8080/ -c 2000 --hot 1% -d 5s   20 active at a time, 1,980 idle
  hotcold load http://127.0.0.1:8080/ -c 100 --rate 5000       an open loop
  hotcold load http://127.0.0.1:8080/items --body '{\"id\":{id}}' -H 'Content-Type: application/json'
  hotcold load http://127.0.0.1:8080/ -c 5000 --hot 1% --storm 3s --interval 1s
  hotcold load redis://127.0.0.1:6379 -c 3000 --hot 1%
  hotcold load tcp://127.0.0.1:9000 --script chat.toml -c 3000 --hot 1%
  hotcold load wss://localhost:8443/ -c 5000 --hot 0 --heartbeat 5s --ca cert.pem --pid 4242
  hotcold load ws://127.0.0.1:8080/ -c 5000 --hot 100 -d 2s --rate max --latency-limit 10ms")]
pub struct LoadArgs {
    /// A URL with http, https, ws, wss, redis, memcached, postgres, mqtt or socket.io; or with tcp, for a --script
    pub url: String,
    /// The total number of connections to keep open, both hot and cold
    #[arg(short, long, value_name = "N", default_value = "10")]
    pub connections: String,
    /// How many connections issue requests at a time: a share such as 1%, or a count from 0 up
    #[arg(long, value_name = "SHARE", default_value = "100%")]
    pub hot: String,
    /// How long to measure; a bare number is seconds
    #[arg(short, long, value_name = "TIME", default_value = "10s")]
    pub duration: String,
    /// How long to send load before measuring starts
    #[arg(long, value_name = "TIME", default_value = "0s")]
    pub warmup: String,
    /// Send this many requests per second in total (an open loop); --hot limits how many are in
    /// flight. `max` searches for the highest rate within --latency-limit, in probes of --duration
    #[arg(short = 'R', long, value_name = "R")]
    pub rate: Option<String>,
    /// How --rate spaces requests: poisson or uniform [default: poisson]
    #[arg(long, value_name = "KIND", requires = "rate")]
    pub arrivals: Option<String>,
    /// How long to wait for a reply before the request times out
    #[arg(short = 'T', long, value_name = "TIME", default_value = "2s")]
    pub timeout: String,
    /// When a cold connection replaces a hot one: request (after each one), never, or after a time
    /// [default: request]
    #[arg(long, value_name = "R")]
    pub rotation: Option<String>,
    /// Which connections are hot at the start: scattered, first or last [default: scattered]
    #[arg(long, value_name = "WHERE")]
    pub placement: Option<String>,
    /// Requests to send at once on a hot connection [default: 1]
    #[arg(long, value_name = "N", conflicts_with = "rate")]
    pub pipeline: Option<String>,
    /// Close and reopen a hot connection after this many requests [default: unlimited]
    #[arg(long, value_name = "N")]
    pub requests_per_connection: Option<String>,
    /// How to wait for replies: sleep, or spin so that a local server need not wake the client [default: sleep]
    #[arg(long, value_name = "HOW")]
    pub client_wait: Option<String>,
    /// How to read and write: poller, with a system call for each; uring, in batches; or auto, for the faster [default: auto]
    #[arg(long, value_name = "ENGINE")]
    pub client_engine: Option<String>,
    /// With --rate max, the latency that requests must keep within, such as 10ms
    #[arg(long, value_name = "TIME")]
    pub latency_limit: Option<String>,
    /// The percentile that --latency-limit applies to [default: 99]
    #[arg(long, value_name = "P")]
    pub latency_percentile: Option<String>,
    /// How often each cold connection sends a request, or a WebSocket ping [default: never]
    #[arg(long, value_name = "TIME")]
    pub heartbeat: Option<String>,
    /// The Zipf exponent by which rotation picks the next connection [default: 0]
    #[arg(long, value_name = "S")]
    pub skew: Option<String>,
    /// The size of a WebSocket message [default: 64]
    #[arg(long, value_name = "N", conflicts_with = "message")]
    pub message_bytes: Option<String>,
    /// The type of a WebSocket message: binary or text [default: binary]
    #[arg(long, value_name = "KIND")]
    pub message_kind: Option<String>,
    /// Send exactly this WebSocket message
    #[arg(long, value_name = "TEXT")]
    pub message: Option<String>,
    /// Text that the reply to --message contains; all other messages are pushes
    #[arg(long, value_name = "TEXT")]
    pub reply: Option<String>,
    /// The HTTP statuses that count as success, as in '200 302' [default: 2xx 304]
    #[arg(long, value_name = "STATUSES")]
    pub status: Option<String>,
    /// Open at most this many connections a second [default: unlimited]
    #[arg(long, value_name = "R")]
    pub connect_rate: Option<String>,
    /// This long into the measurement, reset every cold connection and open it again [default: never]
    #[arg(long, value_name = "TIME")]
    pub storm: Option<String>,
    /// Outlive a restart of the server: reopen lost connections, and let requests wait for it
    #[arg(long)]
    pub reconnect: bool,
    /// Print a line for each step of this length while measuring; a bare number is seconds
    #[arg(short, long, value_name = "TIME")]
    pub interval: Option<String>,
    /// The name to send and check in TLS [default: that in the Host header, or else in the URL]
    #[arg(long, value_name = "NAME")]
    pub server_name: Option<String>,
    /// Who gets a WebSocket message back: echo (its sender) or broadcast (all) [default: echo]
    #[arg(long, value_name = "HOW")]
    pub delivery: Option<String>,
    /// Trust the certificates in this PEM file, instead of the system's roots
    #[arg(long, value_name = "FILE", conflicts_with = "insecure")]
    pub ca: Option<PathBuf>,
    /// Accept any certificate
    #[arg(short = 'k', long)]
    pub insecure: bool,
    /// Also report the CPU time and memory of this process and its descendants; repeat the flag for several
    #[arg(long, value_name = "PID", value_parser = clap::value_parser!(u32).range(1..=i32::MAX.into()))]
    pub pid: Vec<u32>,
    /// Also report the CPU time and memory of this cgroup, such as a container's or a service's
    #[arg(long, value_name = "DIR", conflicts_with = "pid")]
    pub cgroup: Option<PathBuf>,
    /// Also store the result as a run in this directory, for `compare`, `table` and `report`
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// Replace the URL's path and query
    #[arg(long, value_name = "PATH")]
    pub path: Option<String>,
    /// Speak this, whatever the URL's scheme: http, websocket, a shipped protocol, or a script in --script
    #[arg(long, value_name = "NAME")]
    pub protocol: Option<String>,
    /// Use TLS, whatever the URL's scheme
    #[arg(long)]
    pub tls: bool,
    /// The random seed for the choice of connections and for arrival times
    #[arg(long, value_name = "N", default_value_t = 1)]
    pub seed: u64,
    /// The request's method [default: GET, or POST with a body]
    #[arg(short, long)]
    pub method: Option<String>,
    /// The request's body. Here, in the path and in headers, {id} is the request's number, and {n:5} the connection's in 5 digits
    #[arg(long, value_name = "TEXT", conflicts_with = "body_file", allow_hyphen_values = true)]
    pub body: Option<String>,
    /// Take the body from this file, of up to 16 MiB
    #[arg(long, value_name = "FILE")]
    pub body_file: Option<String>,
    /// Make the cold connections event streams or long polls, which wait in the reply to a GET for this path
    #[arg(long, value_name = "PATH")]
    pub cold_path: Option<String>,
    /// Follow the [script.NAME] in this TOML file; `hotcold show redis` prints one
    #[arg(short, long, value_name = "FILE")]
    pub script: Option<PathBuf>,
    /// Add a request header, or replace the Host header
    #[arg(short = 'H', long, alias = "headers", value_name = "'K: V'")]
    pub header: Vec<String>,
    /// Connect to this Unix socket instead of the URL's host
    #[arg(long, value_name = "PATH")]
    pub unix_socket: Option<PathBuf>,
    /// Print one flat JSON object instead of the summary
    #[arg(long)]
    pub json: bool,
    /// How many client workers share the connections, each in a process of its own
    #[arg(short, long, value_name = "N", default_value = "1")]
    pub threads: String,
    /// Also print the latency at many percentiles
    #[arg(short = 'L', long)]
    pub latency: bool,
    // The remaining flags are wrk's and wrk2's. They are accepted only to be refused by name.
    #[arg(short = 'U', long = "u_latency", hide = true)]
    pub u_latency: bool,
    #[arg(short = 'B', long = "batch_latency", hide = true)]
    pub batch_latency: bool,
    #[arg(last = true, hide = true, requires = "script")]
    pub script_arguments: Vec<String>,
}
