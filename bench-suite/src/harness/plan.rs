//! Suites, and the plan on which they declare their cases.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Case, Keys, Peer, Presence};

/// A named family of cases, usually those of one crate.
#[derive(Clone, Copy, Debug)]
pub struct Suite {
    name: &'static str,
    pub(crate) about: &'static str,
    pub(crate) takes_keys: bool,
    pub(crate) takes_installations: bool,
    pub(crate) has_peers: bool,
    pub(crate) is_on_request: bool,
    declare: fn(&mut Plan),
}

impl Suite {
    /// A suite whose cases `declare` adds. It is called on every start, so it must build no input.
    pub const fn new(name: &'static str, about: &'static str, declare: fn(&mut Plan)) -> Self {
        Self {
            name,
            about,
            takes_keys: false,
            takes_installations: false,
            has_peers: false,
            is_on_request: false,
            declare,
        }
    }

    /// Marks the suite as one that reads [`Plan::keys`]. No other suite runs under `--keys`.
    #[must_use]
    pub const fn taking_keys(mut self) -> Self {
        self.takes_keys = true;
        self
    }

    /// Marks the suite as one that reads [`Plan::installations`].
    #[must_use]
    pub const fn taking_installations(mut self) -> Self {
        self.takes_installations = true;
        self
    }

    /// Marks the suite as one that runs only when it is named, or with `--peers`.
    #[must_use]
    pub const fn only_on_request(mut self) -> Self {
        self.is_on_request = true;
        self
    }

    /// The same suite with another `declare`, which adds peers to its cases.
    #[must_use]
    pub const fn with_peers(self, declare: fn(&mut Plan)) -> Self {
        Self { has_peers: true, declare, ..self }
    }

    /// The first part of its cases' names.
    pub fn name(&self) -> &'static str {
        self.name
    }

    pub(crate) fn plan(self, settings: &Settings) -> Plan {
        let (cases, notes, peers, refusal) = Default::default();
        let mut plan =
            Plan { suite: self, settings: settings.clone(), cases, notes, peers, refusal };
        (self.declare)(&mut plan);
        plan
    }
}

/// How much work the user asked for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// `--quick`: small inputs, enough to check the answers.
    Quick,
    /// The main experiments.
    Default,
    /// `--full`: every sweep and size.
    Full,
}

impl Size {
    /// The one of three values that goes with this size.
    pub fn pick<T>(self, quick: T, default: T, full: T) -> T {
        match self {
            Self::Quick => quick,
            Self::Default => default,
            Self::Full => full,
        }
    }
}

/// The user's choices that shape the cases.
#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub size: Size,
    pub threads: Vec<usize>,
    pub keys: Option<Keys>,
    pub installations: Option<[PathBuf; 2]>,
    pub wants_peers: bool,
}

/// The cases of one suite, and the user's choices that shape them.
#[derive(Debug)]
pub struct Plan {
    pub(crate) suite: Suite,
    pub(crate) cases: Vec<Case>,
    pub(crate) notes: Vec<String>,
    pub(crate) peers: Vec<Peer>,
    pub(crate) refusal: Option<anyhow::Error>,
    settings: Settings,
}

impl Plan {
    /// How much work the user asked for.
    pub fn size(&self) -> Size {
        self.settings.size
    }

    /// The thread counts of `--threads`, or else `usual`.
    pub fn threads(&self, usual: &[usize]) -> Vec<usize> {
        let chosen = &self.settings.threads;
        if chosen.is_empty() { usual.to_vec() } else { chosen.clone() }
    }

    /// The keys of `--keys`, if given.
    pub fn keys(&self) -> Option<Keys> {
        self.settings.keys.clone()
    }

    /// The folders of `--pg-baseline` and `--pg-patched`, if given.
    pub fn installations(&self) -> Option<[PathBuf; 2]> {
        self.settings.installations.clone()
    }

    /// Stops the command before anything runs, because of something that the user gave.
    pub fn refuse(&mut self, why: anyhow::Error) {
        self.refusal = Some(why);
    }

    /// Adds a case. `name` leaves out the suite: `insert-1/t2`. Cases run in the order declared,
    /// but those that run [beside](Case::beside) each other wait for the last of them.
    ///
    /// # Panics
    /// If the suite already has a case of that name.
    pub fn case(&mut self, name: impl AsRef<str>) -> &mut Case {
        let name = format!("{}/{}", self.suite.name, name.as_ref());
        assert!(self.cases.iter().all(|case| case.name != name), "{name} is declared twice");
        self.cases.push_mut(Case::new(name))
    }

    /// Adds a remark, printed below the suite's table.
    pub fn note(&mut self, text: impl Into<String>) {
        self.notes.push(text.into());
    }

    /// Tells the report a peer's version, and its `setup`: above all, what its commits survive.
    pub fn peer(&mut self, name: &str, version: impl Into<String>, setup: &str) {
        let presence = Presence::Found { version: version.into(), setup: setup.to_owned() };
        self.peers.push(Peer { name: name.to_owned(), presence });
    }

    /// Tells the report that a peer cannot run, and the command that would `install` it.
    pub fn missing_peer(&mut self, name: &str, install: impl Into<String>) {
        let presence = Presence::Missing { install: install.into() };
        self.peers.push(Peer { name: name.to_owned(), presence });
    }
}
