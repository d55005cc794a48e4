//! nginx, with one worker process.

use hotcold_model::Problem;
use hotcold_sys::package::Package;

use crate::real_server::{NEVER_S, RealServer, SOCKETS, Setup};

pub const SERVER: RealServer = RealServer {
    name: "nginx",
    package: &Package { executables: &["nginx"], debian: "nginx-light", version_flag: "-v" },
    transports: SOCKETS,
    check: |_| Ok(()),
    configure,
    arguments: |setup| ["-e", "stderr", "-p", setup.directory, "-c"].map(String::from).into(),
};

fn configure(setup: &Setup<'_>) -> Result<String, Problem> {
    let Setup { directory, address, .. } = setup;
    // nginx closes idle connections once fewer than a sixteenth of its slots are free.
    let slots = u64::from(setup.capacity) * 16 / 15 + 16;
    Ok(format!(
        "daemon off;
worker_processes 1;
pid {directory}/pid;
error_log stderr warn;
events {{
    worker_connections {slots};
}}
http {{
    access_log off;
    keepalive_requests 2000000000;
    keepalive_timeout {NEVER_S}s;
    keepalive_time {NEVER_S}s;
    client_header_timeout {NEVER_S}s;
    open_file_cache max=16 inactive={NEVER_S}s;
    client_body_temp_path {directory}/temp;
    proxy_temp_path {directory}/temp;
    fastcgi_temp_path {directory}/temp;
    uwsgi_temp_path {directory}/temp;
    scgi_temp_path {directory}/temp;
    server {{
        listen {address} backlog=65535;
        root {directory};
    }}
}}
"
    ))
}
