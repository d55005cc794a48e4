//! Apache httpd 2.4 under each of its three multi-processing modules.

use std::path::{Path, PathBuf};

use hotcold_model::Problem;
use hotcold_model::catalogue::{Needs, Threads};
use hotcold_model::choice::Sharing;
use hotcold_sys::package::Package;
use hotcold_sys::process_tree::is_root;

use crate::certificate::{CERTIFICATE, KEY};
use crate::real_server::{DOCUMENTS, NEVER_S, RealServer, Setup, TCP};

/// Where Debian, Red Hat, Arch, SUSE, Alpine, FreeBSD, Homebrew (on Arm and on Intel) and macOS
/// keep the modules.
const MODULE_DIRECTORIES: [&str; 9] = [
    "/usr/lib/apache2/modules",
    "/usr/lib64/httpd/modules",
    "/usr/lib/httpd/modules",
    "/usr/lib64/apache2",
    "/usr/lib/apache2",
    "/usr/local/libexec/apache24",
    "/opt/homebrew/lib/httpd/modules",
    "/usr/local/lib/httpd/modules",
    "/usr/libexec/apache2",
];

/// The highest ServerLimit that Apache accepts with the worker module. It is also a sensible bound
/// for prefork.
const MAX_PROCESSES: u32 = 20_000;

const THREADS_PER_WORKER_PROCESS: u32 = 64;

pub const EVENT: RealServer = RealServer {
    name: "apache-event",
    package: &Package { executables: &["apache2", "httpd"], debian: "apache2", version_flag: "-v" },
    transports: TCP,
    // Apache can have a listener for each so many cores of the machine, but not one for each process.
    sharing: &[Sharing::Listener],
    check: |executable| modules(executable, "event").map(drop),
    needs: Needs { bytes: 48 << 10, threads: Threads::ForAll, request_cost: 6.0, ..Needs::LEAN },
    configure: event,
    arguments: |setup| ["-DFOREGROUND", "-d", setup.directory, "-f"].map(String::from).into(),
};

pub const WORKER: RealServer = RealServer {
    name: "apache-worker",
    check: |executable| modules(executable, "worker").map(drop),
    needs: Needs { threads: Threads::Few, ..EVENT.needs },
    configure: worker,
    ..EVENT
};

pub const PREFORK: RealServer = RealServer {
    name: "apache-prefork",
    check: |executable| modules(executable, "prefork").map(drop),
    needs: Needs { bytes: 400 << 10, ..WORKER.needs },
    configure: prefork,
    ..EVENT
};

fn modules(executable: &Path, mpm: &str) -> Result<PathBuf, Problem> {
    let beside = executable.ancestors().nth(2).map(|prefix| prefix.join("modules"));
    let file = format!("mod_mpm_{mpm}.so");
    let mut directories = beside.into_iter().chain(MODULE_DIRECTORIES.map(PathBuf::from));
    directories.find(|directory| directory.join(&file).is_file()).ok_or_else(|| {
        Problem::new(
            format!("Apache's {file} was not found"),
            "install an Apache with loadable MPMs, such as Debian's apache2",
        )
    })
}

/// A thread for each connection, because the event module closes idle connections whenever no
/// thread is idle. On one core, threads that have replied pile up while they wait to report
/// themselves idle, and there can be as many of those as there are connections.
///
/// The module also accepts only AsyncRequestWorkerFactor connections for each idle thread, so that
/// factor is raised too.
fn event(setup: &Setup<'_>) -> Result<String, Problem> {
    let factor = format!("AsyncRequestWorkerFactor {}\n", setup.capacity);
    configure(setup, "event", &(threads(setup.workers, setup.capacity) + &factor))
}

/// A thread for each connection, hot or cold.
fn worker(setup: &Setup<'_>) -> Result<String, Problem> {
    let processes = setup.capacity.div_ceil(THREADS_PER_WORKER_PROCESS).max(setup.workers);
    configure(setup, "worker", &threads(processes, THREADS_PER_WORKER_PROCESS))
}

/// A process for each connection, hot or cold.
fn prefork(setup: &Setup<'_>) -> Result<String, Problem> {
    let all = setup.capacity.max(setup.workers);
    if all > MAX_PROCESSES {
        return Err(Problem::new(
            format!("apache-prefork would need {all} processes"),
            "use fewer connections, or apache-event",
        ));
    }
    let pool = format!(
        "ServerLimit {all}\nStartServers {all}\nMaxRequestWorkers {all}\nMinSpareServers 1\nMaxSpareServers {all}\n"
    );
    configure(setup, "prefork", &pool)
}

/// Starts all threads at once and retires none, so that their number is constant while measuring.
fn threads(processes: u32, each: u32) -> String {
    let all = processes * each;
    format!(
        "ServerLimit {processes}
StartServers {processes}
ThreadLimit {each}
ThreadsPerChild {each}
MaxRequestWorkers {all}
MinSpareThreads 1
MaxSpareThreads {}
ThreadStackSize 262144
",
        all + each
    )
}

fn configure(setup: &Setup<'_>, mpm: &str, pool: &str) -> Result<String, Problem> {
    let Setup { directory, address, .. } = setup;
    let modules = modules(setup.executable, mpm)?;
    let load = |name: &str| {
        let file = modules.join(format!("mod_{name}.so"));
        format!("<IfModule !{name}_module>\n    LoadModule {name}_module {file:?}\n</IfModule>\n")
    };
    let loads = [&format!("mpm_{mpm}"), "unixd", "authz_core"].map(load).concat();
    let tls = match setup.tls {
        true => format!(
            "{}SSLEngine on\nSSLCertificateFile {directory}/{CERTIFICATE}\nSSLCertificateKeyFile {directory}/{KEY}\n",
            load("ssl")
        ),
        false => String::new(),
    };
    // Apache refuses to serve as root.
    let user = if is_root() { "User nobody\nGroup #65534\n" } else { "" };
    Ok(format!(
        "{loads}{user}ServerName localhost
Listen {address}
ListenBacklog 65535
DocumentRoot {directory}/{DOCUMENTS}
DefaultRuntimeDir {directory}
PidFile {directory}/pid
Mutex file:{directory}
ErrorLog {directory}/stderr
KeepAlive On
MaxKeepAliveRequests 0
KeepAliveTimeout {NEVER_S}
<Directory />
    AllowOverride None
</Directory>
{tls}{pool}"
    ))
}
