//! nginx.

use hotcold_model::catalogue::Needs;
use hotcold_model::choice::Sharing;
use hotcold_sys::package::Package;

use crate::certificate::{CERTIFICATE, KEY};
use crate::real_server::{DOCUMENTS, NEVER_S, RealServer, SOCKETS, Setup};

pub const SERVER: RealServer = RealServer {
    name: "nginx",
    package: &Package { executables: &["nginx"], debian: "nginx-light", version_flag: "-v" },
    transports: SOCKETS,
    // Without `reuseport`, nginx on Linux watches its listener with EPOLLEXCLUSIVE.
    sharing: &[Sharing::Reuseport, Sharing::Exclusive],
    needs: Needs { request_cost: 1.5, ..Needs::LEAN },
    check: |_| Ok(()),
    configure: |setup| Ok(configure(setup, installed(setup))),
    arguments: |setup| arguments(setup, installed(setup)),
};

type Version = [u32; 3];

/// The first version with the flag `-e`.
const ERROR_LOG_FLAG: Version = [1, 19, 5];

/// The first version with `keepalive_time`. Earlier ones do not limit a connection's age.
const KEEPALIVE_TIME: Version = [1, 19, 10];

fn installed(setup: &Setup<'_>) -> Version {
    version(&SERVER.package.version(setup.executable).unwrap_or_default())
}

/// Reads a name such as `nginx/1.18.0 (Ubuntu)`. A build that gives no number counts as a new one.
fn version(name: &str) -> Version {
    let number = name.split_once('/').map_or("", |(_, number)| number);
    let parts = number.split(['.', ' ']).take(3).map_while(|part| part.parse().ok());
    Vec::from_iter(parts).try_into().unwrap_or([u32::MAX; 3])
}

/// Without `-e`, nginx first opens the log that it was built with. If it may not, it prints an
/// alert and goes on.
fn arguments(setup: &Setup<'_>, version: Version) -> Vec<String> {
    let log = ["-e", "stderr"].into_iter().filter(|_| version >= ERROR_LOG_FLAG);
    log.chain(["-p", setup.directory, "-c"]).map(String::from).collect()
}

fn configure(setup: &Setup<'_>, version: Version) -> String {
    let Setup { directory, address, workers, .. } = setup;
    let reuseport = if setup.sharing == Some(Sharing::Reuseport) { " reuseport" } else { "" };
    // nginx closes idle connections once fewer than a sixteenth of its slots are free. Each further
    // worker takes up to two slots, for its listener and its channel.
    let slots = u64::from(setup.capacity + 2 * (workers - 1)) * 16 / 15 + 16;
    let age = match version >= KEEPALIVE_TIME {
        true => format!("\n    keepalive_time {NEVER_S}s;"),
        false => String::new(),
    };
    let (ssl, tls) = match setup.tls {
        true => (
            " ssl",
            format!(
                "\n        ssl_protocols TLSv1.2 TLSv1.3;\n        ssl_certificate {directory}/{CERTIFICATE};\n        ssl_certificate_key {directory}/{KEY};"
            ),
        ),
        false => Default::default(),
    };
    format!(
        "daemon off;
worker_processes {workers};
pid {directory}/pid;
error_log stderr warn;
events {{
    worker_connections {slots};
}}
http {{
    access_log off;
    keepalive_requests 2000000000;
    keepalive_timeout {NEVER_S}s;{age}
    client_header_timeout {NEVER_S}s;
    open_file_cache max=16 inactive={NEVER_S}s;
    client_body_temp_path {directory}/temp;
    proxy_temp_path {directory}/temp;
    fastcgi_temp_path {directory}/temp;
    uwsgi_temp_path {directory}/temp;
    scgi_temp_path {directory}/temp;
    server {{
        listen {address} backlog=65535{reuseport}{ssl};{tls}
        root {directory}/{DOCUMENTS};
    }}
}}
"
    )
}

#[cfg(test)]
mod tests {
    use hotcold_model::wire::server::Address;

    use super::*;

    #[test]
    fn an_old_nginx_is_given_only_what_it_knows() {
        let address = Address::Tcp(([127, 0, 0, 1], 8080).into());
        let setup = Setup {
            executable: "nginx".as_ref(),
            directory: "/d",
            address: &address,
            capacity: 9,
            workers: 1,
            sharing: None,
            tls: false,
        };
        for (name, has_flag, has_directive) in [
            ("nginx/1.18.0 (Ubuntu)", false, false),
            ("nginx/1.19.4", false, false),
            ("nginx/1.19.5", true, false),
            ("openresty/1.19.9.1", true, false),
            ("nginx/1.19.10", true, true),
            ("nginx/1.22.1", true, true),
            ("", true, true),
        ] {
            let (flags, text) =
                (arguments(&setup, version(name)), configure(&setup, version(name)));
            assert_eq!(flags.contains(&"-e".into()), has_flag, "{name}");
            assert_eq!(text.contains("keepalive_time "), has_directive, "{name}");
        }
    }
}
