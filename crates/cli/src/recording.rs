//! Keeps a run's directory up to date, from its first manifest to its report.

use std::path::{Path, PathBuf};

use hotcold_analysis::manifest::{FORMAT, GateFlags, METHOD, Manifest, State, TestbedFlags};
use hotcold_analysis::record::ExperimentRecord;
use hotcold_analysis::summary::Run;
use hotcold_analysis::trial::Trial;
use hotcold_chart::Drawn;
use hotcold_experiment::file::Experiment;
use hotcold_experiment::file::source::Source;
use hotcold_experiment::plan::Plan;
use hotcold_lab::Choice;
use hotcold_lab::live::Facts;
use hotcold_measurement::Measurement;
use hotcold_model::Problem;
use hotcold_report::explanation;
use hotcold_store::Writer;
use hotcold_testbed::launcher::Launcher;
use hotcold_testbed::testbeds::Testbeds;

use crate::exit::Exit;
use crate::{identity, plot, report};

/// The manifest of a run that begins now, without what its command line and its programs add.
pub fn manifest(
    launcher: &Launcher,
    testbeds: &Testbeds,
    testbed_flags: TestbedFlags,
    (source, experiment, plan): (Source, &Experiment, &Plan),
) -> Result<Manifest, Problem> {
    Ok(Manifest {
        format: FORMAT,
        method: METHOD,
        state: State::Running,
        label: None,
        seed: experiment.settings.seed,
        started: format!("{:.0}", jiff::Timestamp::now()),
        build: identity::build(launcher)?,
        testbed_flags,
        hosts: testbeds.hosts(),
        hypervisor: testbeds.hypervisor.clone(),
        programs: Default::default(),
        skipped: Default::default(),
        schedules: Default::default(),
        isolated: Default::default(),
        watches: Default::default(),
        tls: Default::default(),
        processes: Default::default(),
        files: Default::default(),
        repetitions: None,
        gate: GateFlags::default(),
        experiment_path: None,
        experiment: ExperimentRecord::new(source, experiment, plan, &testbeds.servers()),
    })
}

/// Makes and locks the directory of a new run.
pub fn claim(directory: &Path) -> Result<Writer, Exit> {
    hotcold_store::make_directory(directory)?;
    Writer::claim(directory).map_err(Exit::bad_input)
}

/// A run that is being written. Whatever has been added survives a crash.
pub struct Recording {
    writer: Writer,
    pub manifest: Manifest,
    /// The facts that are on disk.
    known: Facts,
    /// How many trials are.
    pub saved: usize,
    repetitions: Option<u32>,
}

impl Recording {
    /// Of any trials in the directory, only those that are `kept` stay.
    pub fn begin(mut writer: Writer, manifest: Manifest, kept: &[Trial]) -> Result<Self, Problem> {
        writer.write_manifest(&manifest)?;
        writer.restart(kept, &manifest.experiment.points, &manifest.hosts)?;
        let Manifest { programs, files, processes, tls, .. } = manifest.clone();
        let known = Facts { programs, files, processes, tls, ..Facts::default() };
        let repetitions = kept.iter().map(|trial| trial.repetition).max();
        Ok(Self { writer, manifest, known, saved: kept.len(), repetitions })
    }

    pub fn directory(&self) -> &Path {
        self.writer.directory()
    }

    pub fn facts(&self) -> Facts {
        self.known.clone()
    }

    /// The schedules, unless they are still to be chosen.
    pub fn choice(&self) -> Option<Choice> {
        let Manifest { schedules, isolated, watches, .. } = self.manifest.clone();
        (!schedules.is_empty()).then_some(Choice {
            schedules,
            isolated,
            watches,
            is_literal: false,
        })
    }

    pub fn keep_choice(&mut self, choice: &Choice) -> Result<(), Problem> {
        let manifest = &mut self.manifest;
        Choice {
            schedules: manifest.schedules,
            isolated: manifest.isolated,
            watches: manifest.watches,
            ..
        } = choice.clone();
        self.writer.write_manifest(&self.manifest)
    }

    pub fn keep_facts(&mut self, facts: &Facts) -> Result<(), Problem> {
        if *facts == self.known {
            return Ok(());
        }
        for ((server, rig), configuration) in &facts.configurations {
            self.writer.keep_configuration(server, *rig, configuration)?;
        }
        self.known = facts.clone();
        Facts {
            files: self.manifest.files,
            processes: self.manifest.processes,
            tls: self.manifest.tls,
            ..
        } = facts.clone();
        self.writer.write_manifest(&self.manifest)
    }

    pub fn add(&mut self, batch: Vec<(Trial, Measurement)>, facts: &Facts) -> Result<(), Problem> {
        self.keep_facts(facts)?;
        let trials = Vec::from_iter(batch.into_iter().map(|(trial, _)| trial));
        self.writer.append(&trials, &self.manifest.hosts)?;
        self.saved += trials.len();
        self.repetitions = self.repetitions.max(trials.iter().map(|trial| trial.repetition).max());
        Ok(())
    }

    /// Returns the run as it is stored, and the files of its figures.
    pub fn finish(&mut self, state: State) -> Result<(Run, Vec<PathBuf>), Problem> {
        self.manifest.state = state;
        self.manifest.repetitions = self.repetitions.filter(|_| state == State::Complete);
        wrap_up(&self.writer, &self.manifest)
    }
}

/// Derives the summary, the figures and the report from what is on disk, so that they match it.
fn wrap_up(writer: &Writer, manifest: &Manifest) -> Result<(Run, Vec<PathBuf>), Problem> {
    writer.write_manifest(manifest)?;
    let (directory, run) = (writer.directory(), hotcold_store::read_run(writer.directory())?);
    writer.write_summary(&run)?;
    if manifest.state != State::Complete {
        return Ok((run, Vec::new()));
    }
    let stories = explanation::within(&run);
    if manifest.is_profiled() {
        hotcold_store::write_explanation(
            directory,
            manifest,
            stories.iter().map(|it| &it.explanation),
        )?;
        hotcold_store::write_folded(directory, &run)?;
    }
    // The report is written even if a figure cannot be.
    let drawn = plot::draw(&run, &stories, None);
    report::write(&run, &stories, drawn.as_ref().unwrap_or(&Drawn::default()), directory)?;
    let files = plot::write(&drawn?, &plot::USUAL_FORMATS, &directory.join(plot::DIRECTORY))?;
    Ok((run, files))
}
