//! The files that a native program needs in a guest.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::process::{Command, Stdio};

use hotcold_model::{Context, Problem, text};

/// The kernel's command line has the loader look here, and sets PATH to [`PROGRAMS`].
pub const LIBRARIES: &str = "/libraries";
pub const PROGRAMS: &str = "/programs";
/// A guest keeps its files in memory, and unpacks them at every boot.
const MAX_BYTES: u64 = 512 << 20;

/// A user's own server.
pub struct Program {
    /// The first word of its command.
    pub name: String,
    /// The file that this word stands for.
    pub executable: PathBuf,
    /// The other words.
    pub arguments: Vec<String>,
}

pub enum Entry {
    /// A copy of this file of the host.
    Copy(PathBuf),
    Link(PathBuf),
    Directory,
}

/// The contents of a guest's file system, by absolute path.
pub type Files = BTreeMap<PathBuf, Entry>;

/// The path without `.` and `..`, which an archive cannot hold.
fn normal(path: &Path) -> Result<PathBuf, Problem> {
    let absolute = std::path::absolute(path).cannot(format!("find {}", path.display()))?;
    Ok(absolute.components().fold(PathBuf::new(), |mut path, part| {
        if part == Component::ParentDir {
            _ = path.pop()
        } else {
            path.push(part)
        }
        path
    }))
}

/// The shared libraries of an executable, the loader among them. A static one has none.
pub fn libraries(executable: &Path) -> Result<Vec<PathBuf>, Problem> {
    let mut ldd = Command::new("ldd");
    let listing = ldd.arg(executable).env_remove("LD_PRELOAD").stdin(Stdio::null()).output();
    let listing =
        listing.cannot_with_remedy("run ldd", "install it, on Debian from libc-bin")?.stdout;
    let mut paths = Vec::new();
    for line in String::from_utf8_lossy(&listing).lines().map(str::trim) {
        if let Some(name) = line.strip_suffix(" => not found") {
            let cause = format!("{} needs {name}, which this machine lacks", executable.display());
            return Err(Problem::new(cause, "install it, or set LD_LIBRARY_PATH"));
        }
        let path = line.rsplit_once(" (0x").and_then(|(entry, _)| entry.rsplit(" => ").next());
        paths.extend(path.filter(|it| it.contains('/')).map(PathBuf::from));
    }
    Ok(paths)
}

impl Program {
    /// Adds the executable, its libraries and the files that its arguments name. Each keeps its path,
    /// so that two builds keep their own libraries.
    pub(super) fn add_to(&self, files: &mut Files) -> Result<(), Problem> {
        let (action, mut magic) = (format!("read {}", self.executable.display()), [0; 4]);
        let real = self.executable.canonicalize().cannot(&action)?;
        let mut file = File::open(&real).cannot(&action)?;
        if file.read_exact(&mut magic).is_err() || magic != *b"\x7fELF" {
            let cause =
                format!("{} is not a native program, and a guest has no interpreter", self.name);
            return Err(Problem::new(cause, "have the command start the compiled server itself"));
        }
        let typed = if self.name.contains('/') {
            normal(self.name.as_ref())?
        } else {
            Path::new(PROGRAMS).join(&self.name)
        };
        files.insert(typed, Entry::Link(real.clone()));
        let searched = Vec::from_iter(std::env::split_paths(
            &std::env::var_os("LD_LIBRARY_PATH").unwrap_or_default(),
        ));
        let mut named = vec![real.clone(), "/etc/ld.so.cache".into()];
        for library in libraries(&real)? {
            let shared = Path::new(LIBRARIES).join(library.file_name().unwrap_or_default());
            if let Some(Entry::Copy(other)) = files.get(&shared)
                && other.canonicalize().ok() != library.canonicalize().ok()
            {
                let (own, other) = (library.display(), other.display());
                let cause = format!("{} loads {own}, but would get {other} in a guest", self.name);
                return Err(Problem::new(cause, "link that library statically"));
            }
            if searched.iter().any(|it| library.parent() == Some(it)) {
                files.insert(shared, Entry::Copy(library.clone()));
            }
            named.push(library);
        }
        named.extend(self.arguments.iter().flat_map(|word| word.splitn(2, '=')).map(PathBuf::from));
        for path in named.into_iter().filter(|it| it.is_file()) {
            files.insert(normal(&path)?, Entry::Copy(path));
        }
        Ok(())
    }
}

/// The size of all files together. Fails if that is too much.
pub fn size(files: &Files) -> Result<u64, Problem> {
    let length = |entry: &Entry| match entry {
        Entry::Copy(path) => fs::metadata(path).map_or(0, |it| it.len()),
        _ => 0,
    };
    let bytes = files.values().map(length).sum();
    if bytes > MAX_BYTES {
        let cause = format!(
            "the guests' files take {}, and the limit is {}",
            text::memory(bytes),
            text::memory(MAX_BYTES)
        );
        return Err(Problem::new(cause, "strip the server, or name smaller files in its command"));
    }
    Ok(bytes)
}
