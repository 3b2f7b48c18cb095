//! What the report says about another project that runs beside ours.

use serde::{Deserialize, Serialize};

use super::claims::is_peer;

/// A library or program that a suite measures beside the arms.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Peer {
    pub name: String,
    #[serde(flatten)]
    pub presence: Presence,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
pub(crate) enum Presence {
    Found { version: String, setup: String },
    Missing { install: String },
}

impl Peer {
    pub fn describe(&self) -> String {
        match &self.presence {
            Presence::Found { version, setup } => format!("{} {version}: {setup}", self.name),
            Presence::Missing { install } => {
                format!("{} is missing; install it with: {install}", self.name)
            }
        }
    }
}

/// Splits the name of an arm such as `peer:lmdb:write-map` into `peer:lmdb` and the mode.
pub(crate) fn split_mode(arm: &str) -> Option<(&str, &str)> {
    arm.rsplit_once(':').filter(|(peer, _)| is_peer(peer))
}
