//! Finds each runtime's interpreter or compiler, and its library for WebSocket.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{env, fs};

use hotcold_model::wire::server::ProgramInfo;
use hotcold_model::{Context, Problem};
use hotcold_sys::digest::sha256;
use hotcold_sys::package::Package;

use super::TOKIO_LOCK;

pub struct Toolchain {
    pub info: ProgramInfo,
    /// Whether [`Self::command`] builds `release/server` in its directory. If not, it runs a script.
    pub compiles: bool,
    executable: PathBuf,
    arguments: Vec<&'static str>,
    environment: Vec<(&'static str, OsString)>,
}

impl Toolchain {
    fn find(
        executables: &'static [&str],
        debian: &'static str,
        version_flag: &'static str,
    ) -> Result<Self, Problem> {
        let package = Package { executables, debian, version_flag };
        let executable = package.find()?;
        let info = ProgramInfo { version: package.version(&executable), ..ProgramInfo::default() };
        Ok(Self {
            info,
            compiles: false,
            executable,
            arguments: Vec::new(),
            environment: Vec::new(),
        })
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.executable);
        command.args(&self.arguments).envs(self.environment.clone());
        command
    }

    /// What it prints when given these arguments, if it succeeds.
    fn ask(&self, arguments: &[&str]) -> Option<String> {
        let output = self.command().args(arguments).stdin(Stdio::null()).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).trim().into())
    }

    /// Has it search these directories after those that the variable lists.
    fn search(&mut self, variable: &'static str, more: Vec<PathBuf>) -> Result<(), Problem> {
        let own = Vec::from_iter(env::var_os(variable).iter().flat_map(env::split_paths));
        let all = env::join_paths([own, more].concat()).cannot(format!("set {variable}"))?;
        self.environment.push((variable, all));
        Ok(())
    }
}

fn lacks(library: &str, debian: &str, otherwise: &str) -> Problem {
    Problem::new(
        format!("its WebSocket library, `{library}`, was not found"),
        format!("install it, on Debian with `apt-get install {debian}`, or with `{otherwise}`"),
    )
}

/// For WebSocket, this is the first Python in PATH that has the library.
pub fn python(websocket: bool) -> Result<Toolchain, Problem> {
    const VERSIONS: &str = "import platform, websockets.version; \
        print('websockets', websockets.version.version, 'on Python', platform.python_version())";
    let mut python = Toolchain::find(&["python3"], "python3", "--version")?;
    if !websocket {
        return Ok(python);
    }
    for executable in which::which_all("python3").into_iter().flatten() {
        python.executable = executable;
        if let Some(versions) = python.ask(&["-c", VERSIONS]) {
            python.info.features.push(versions);
            return Ok(python);
        }
    }
    Err(lacks("websockets", "python3-websockets", "python3 -m pip install websockets"))
}

pub fn node(websocket: bool) -> Result<Toolchain, Problem> {
    let mut node = Toolchain::find(&["node", "nodejs"], "nodejs", "--version")?;
    if websocket {
        let here = env::current_dir().ok().map(|it| it.join("node_modules"));
        let global = node.executable.ancestors().nth(2).map(|it| it.join("lib/node_modules"));
        let packaged = ["/usr/local/lib/node_modules", "/usr/share/nodejs"].map(PathBuf::from);
        node.search("NODE_PATH", here.into_iter().chain(global).chain(packaged).collect())?;
        let version = node.ask(&["-p", "'ws ' + require('ws/package.json').version"]);
        node.info.features.push(version.ok_or_else(|| lacks("ws", "node-ws", "npm install ws"))?);
    }
    Ok(node)
}

/// The build uses GOPATH and no modules, so it needs no network.
pub fn go(websocket: bool) -> Result<Toolchain, Problem> {
    const LIBRARY: &str = "github.com/gorilla/websocket";
    let mut go = Toolchain::find(&["go"], "golang-go", "version")?;
    go.environment.extend([("GO111MODULE", "off".into()), ("CGO_ENABLED", "0".into())]);
    let usual = env::home_dir().map(|home| home.join("go"));
    go.search("GOPATH", usual.into_iter().chain(["/usr/share/gocode".into()]).collect())?;
    if websocket {
        let clone = format!("git clone https://{LIBRARY} ~/go/src/{LIBRARY}");
        let lacking = || lacks("gorilla/websocket", "golang-github-gorilla-websocket-dev", &clone);
        let files = go.ask(&["list", "-f", "{{range .GoFiles}}{{$.Dir}}/{{.}}\n{{end}}", LIBRARY]);
        // A library in GOPATH has no version, so its source stands for one.
        let source =
            Vec::from_iter(files.ok_or_else(lacking)?.lines().flat_map(fs::read).flatten());
        go.info.features.push(format!("gorilla/websocket with SHA-256 {:.12}", sha256(&source)));
    }
    go.arguments = vec!["build", "-o", "release/server", "main.go"];
    go.arguments.extend(websocket.then_some("websocket.go"));
    Ok(Toolchain { compiles: true, ..go })
}

pub fn cargo(_: bool) -> Result<Toolchain, Problem> {
    let mut cargo = Toolchain::find(&["cargo"], "cargo", "--version")?;
    // Under rustup the version depends on the directory, so ask where the build will be.
    let version = cargo
        .command()
        .arg("--version")
        .current_dir(env::temp_dir())
        .output()
        .cannot("run cargo")?;
    cargo.info.version = Some(String::from_utf8_lossy(&version.stdout).trim().into());
    let locked = |name: &str| {
        let (_, rest) = TOKIO_LOCK.split_once(&format!("name = \"{name}\"\nversion = \""))?;
        Some(format!("{name} {}", rest.split('"').next()?))
    };
    cargo
        .info
        .features
        .extend(["tokio", "hyper", "tungstenite", "rustls"].into_iter().filter_map(locked));
    cargo.arguments = vec!["build", "--release", "--locked", "--target-dir", "."];
    Ok(Toolchain { compiles: true, ..cargo })
}
