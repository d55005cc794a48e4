//! The directory of a profiled run's samples. docs/explaining.md describes its files.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use hotcold_analysis::manifest::Manifest;
use hotcold_analysis::trial::Trial;
use hotcold_experiment::coordinates::Coordinates;
use hotcold_model::wire::host::Host;
use hotcold_model::wire::profile::Profile;
use hotcold_model::{Context, Problem};
use serde::{Deserialize, Serialize};

use crate::disk::{append, make_directory, replace};
use crate::files::PROFILES;

const RESTORE: &str = "restore the file as hotcold wrote it, or delete it to do without";

#[derive(Serialize, Deserialize)]
struct Line<P> {
    point: Coordinates,
    repetition: u32,
    profile: P,
}

fn samples(directory: &Path) -> PathBuf {
    directory.join(PROFILES).join("samples.jsonl")
}

fn kernel(directory: &Path, host: usize) -> PathBuf {
    directory.join(PROFILES).join(format!("kernel-{}.json", host + 1))
}

fn lines(trials: &[Trial]) -> Result<Vec<u8>, Problem> {
    let mut bytes = Vec::new();
    for Trial { at, repetition, profile, .. } in trials {
        if let Some(profile) = profile.as_deref() {
            let line = Line { point: at.clone(), repetition: *repetition, profile };
            serde_json::to_writer(&mut bytes, &line).cannot("encode a profile")?;
            bytes.push(b'\n');
        }
    }
    Ok(bytes)
}

/// In a profiled run, replaces all stored profiles with those of these trials.
pub fn restart(directory: &Path, trials: &[Trial], hosts: &[Host]) -> Result<(), Problem> {
    if hosts.iter().all(|host| host.profiling.is_none()) {
        return Ok(());
    }
    make_directory(&directory.join(PROFILES))?;
    replace(&samples(directory), &lines(trials)?)
}

pub fn add(directory: &Path, trials: &[Trial]) -> Result<(), Problem> {
    let lines = lines(trials)?;
    if lines.is_empty() { Ok(()) } else { append(&samples(directory), &lines) }
}

pub fn write_kernels(directory: &Path, manifest: &Manifest) -> Result<(), Problem> {
    for (index, host) in manifest.hosts.iter().enumerate() {
        if let Some(functions) = &host.kernel_functions {
            make_directory(&directory.join(PROFILES))?;
            let json = serde_json::to_string(functions).cannot("encode the kernel's functions")?;
            replace(&kernel(directory, index), format!("{json}\n").as_bytes())?;
        }
    }
    Ok(())
}

/// The file's text, or nothing if there is no such file.
fn text(path: &Path) -> Result<String, Problem> {
    if !path.exists() {
        return Ok(String::new());
    }
    let text = fs::read_to_string(path);
    let text = text.cannot_with_remedy(format!("read {}", path.display()), RESTORE)?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

pub fn read_kernels(directory: &Path, manifest: &mut Manifest) -> Result<(), Problem> {
    for (index, host) in manifest.hosts.iter_mut().enumerate() {
        let path = kernel(directory, index);
        let json = Some(text(&path)?).filter(|json| !json.is_empty());
        let functions = json.map(|json| serde_json::from_str(&json)).transpose();
        host.kernel_functions =
            functions.cannot_with_remedy(format!("read {}", path.display()), RESTORE)?;
    }
    Ok(())
}

/// Each profile, by the index of its point and its repetition. In an `unfinished` run, a
/// half-written last line is dropped.
pub fn read(
    directory: &Path,
    points: &[Coordinates],
    unfinished: bool,
) -> Result<HashMap<(usize, u32), Arc<Profile>>, Problem> {
    let (path, indices) = (samples(directory), HashMap::<_, _>::from_iter(points.iter().zip(0..)));
    let text = text(&path)?;
    let lines = text.split_inclusive('\n').zip(1..).filter(|(line, _)| !line.trim().is_empty());
    let read = |(line, number): (&str, u64)| {
        let place = format!("{}:{number}", path.display());
        let line: Line<Profile> =
            serde_json::from_str(line).cannot_with_remedy(format!("read {place}"), RESTORE)?;
        let unknown = || Problem::new(format!("{place}: the run has no such point"), RESTORE);
        Ok(((*indices.get(&line.point).ok_or_else(unknown)?, line.repetition), line.profile.into()))
    };
    lines.filter(|(line, _)| line.ends_with('\n') || !unfinished).map(read).collect()
}
