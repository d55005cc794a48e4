//! Builds a runtime's server once, into the user's cache.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use hotcold_model::{Context, Problem};
use hotcold_sys::channel::Control;
use hotcold_sys::digest::sha256;

use super::Runtime;
use super::toolchain::Toolchain;
use crate::scratch::Scratch;
use crate::watch::watch;

const BUILD_LIMIT: Duration = Duration::from_secs(30 * 60);

const ELSEWHERE: &str = "point XDG_CACHE_HOME at a directory that you can write to";

/// The path of the built server. A change to its source or its toolchain gives another path.
pub fn executable(
    runtime: &Runtime,
    toolchain: &Toolchain,
    control: &mut Control,
) -> Result<PathBuf, Problem> {
    let root = env::var_os("XDG_CACHE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let root = root.or_else(|| Some(env::home_dir()?.join(".cache")));
    let directory =
        root.ok_or_else(|| Problem::new("there is no home directory", ELSEWHERE))?.join("hotcold");
    let digest =
        sha256(format!("{:?}", (runtime.files, &toolchain.info, env::consts::ARCH)).as_bytes());
    let path = directory.join(format!("{}-server-{digest:.16}", runtime.name));
    if path.is_file() {
        return Ok(path);
    }
    let action = format!("write to {}", directory.display());
    let draft = fs::create_dir_all(&directory).and_then(|()| tempfile::tempdir_in(&directory));
    let draft = draft.cannot_with_remedy(&action, ELSEWHERE)?;
    let built = build(runtime, toolchain, control)?;
    // Renaming is atomic, so a run beside this one never starts half a file.
    let copy = draft.path().join("server");
    let saved =
        fs::copy(built.path().join("release/server"), &copy).and_then(|_| fs::rename(&copy, &path));
    saved.cannot_with_remedy(&action, ELSEWHERE).map(|()| path)
}

fn build(
    runtime: &Runtime,
    toolchain: &Toolchain,
    control: &mut Control,
) -> Result<Scratch, Problem> {
    let scratch = Scratch::new()?;
    runtime.files.iter().try_for_each(|(name, text)| scratch.write(name, text).map(drop))?;
    let mut tree = scratch.start(toolchain.command().current_dir(scratch.path()))?;
    let status = watch(control, Duration::from_millis(50), BUILD_LIMIT, || tree.status())?;
    if status.is_some_and(|it| it.success()) {
        return Ok(scratch);
    }
    let remedy = "check the toolchain's version; cargo also has to reach its registry once";
    Err(scratch.failure(&format!("the server for {} could not be built", runtime.name), remedy))
}
