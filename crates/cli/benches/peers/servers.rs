//! The servers under load, each pinned to one core.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use crate::{BODY_BYTES, pinned};

pub struct Server {
    process: Child,
    pub url: String,
}

impl Server {
    fn start(scheme: &str, command: impl FnOnce(&str) -> Command) -> Self {
        let address = TcpListener::bind("127.0.0.1:0")
            .and_then(|free| free.local_addr())
            .expect("a free port")
            .to_string();
        let process =
            command(&address).stdout(Stdio::null()).spawn().expect("taskset is installed");
        let server = Self { process, url: format!("{scheme}://{address}/") };
        let listens = |_: u32| {
            TcpStream::connect(&address)
                .map_err(|_| std::thread::sleep(Duration::from_millis(10)))
                .is_ok()
        };
        assert!((0..300).any(listens), "a server did not start; is it installed?");
        server
    }

    pub fn cpu_s(&self) -> f64 {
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

/// `hotcold serve`, from the executable at this path.
pub fn hotcold(executable: &str, core: usize, backend: &str, scheme: &str) -> Server {
    Server::start(scheme, |address| {
        let mut command = pinned(core, executable);
        command.args(["serve", "--listen", address, "--backend", backend]);
        match scheme {
            "ws" => command.args(["--protocol", "websocket"]),
            _ => command.args(["--response-bytes", &BODY_BYTES.to_string()]),
        };
        command
    })
}

/// Redis, without files.
pub fn redis(core: usize) -> Server {
    Server::start("redis", |address| {
        let (host, port) = address.split_once(':').expect("an address has a port");
        let mut command = pinned(core, "redis-server");
        command.args(["--bind", host, "--port", port, "--save", ""]);
        command
    })
}

/// One process with `return 200`, which is the fastest reply that nginx has.
pub fn nginx(core: usize, directory: &Path, scheme: &str) -> Server {
    let write = |name: &str, text: String| {
        fs::write(directory.join(name), text).expect("a writable directory")
    };
    let own = rcgen::generate_simple_self_signed(["localhost".into()]).expect("a certificate");
    write("tls.pem", own.cert.pem() + &own.signing_key.serialize_pem());
    let tls = "ssl; ssl_protocols TLSv1.3; ssl_certificate tls.pem; ssl_certificate_key tls.pem; \
               ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256";
    let temporary = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"]
        .map(|name| format!("{name}_temp_path temp;"))
        .concat();
    Server::start(scheme, |address| {
        let (tls, body) = (if scheme == "https" { tls } else { "" }, "x".repeat(BODY_BYTES));
        let server = format!("server {{ listen {address} {tls}; return 200 {body}; }}");
        let http = format!(
            "http {{ access_log off; keepalive_requests 2000000000; {temporary} {server} }}"
        );
        write("nginx.conf", format!("daemon off; master_process off; pid pid; events {{}} {http}"));
        let mut command = pinned(core, "nginx");
        command.args(["-e", "stderr", "-c", "nginx.conf", "-p"]).arg(directory);
        command
    })
}
