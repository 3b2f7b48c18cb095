//! The command line.

use std::ffi::OsString;
use std::io::Write;
use std::path::PathBuf;

use anyhow::Result;
use clap::{CommandFactory, Parser};
use clap_complete::Shell;

use crate::entries::Key;
use crate::format::{ReadArgs, WriteArgs};
use crate::load::Existing;
use crate::open::Place;
use crate::output::Outcome;

/// Loads, queries and maintains a durable hash index
#[derive(Debug, Parser)]
#[command(name = "hashidx", version)]
#[command(
    after_help = "Exit status: 0 on success, 1 for \"not found\" or a failed check, 2 for errors."
)]
pub enum Command {
    /// Add the entries of lines, a table, JSON Lines or a dump, all or none, creating DIR if needed
    Load {
        #[command(flatten)]
        place: Place,
        /// The entries; standard input if it is missing or `-`
        file: Option<PathBuf>,
        #[command(flatten)]
        format: ReadArgs,
        #[command(flatten)]
        existing: Existing,
    },
    /// Make the bytes of FILE the only value of a key, creating DIR if needed
    #[command(allow_negative_numbers = true)]
    Put {
        #[command(flatten)]
        key: Key,
        /// The file that holds the value, never in hexadecimal; standard input if it is missing or `-`
        file: Option<PathBuf>,
    },
    /// Print the values of a key, one a line
    #[command(allow_negative_numbers = true)]
    Get {
        #[command(flatten)]
        key: Key,
        /// Print the key's only value as it is, with no line feed
        #[arg(long)]
        raw: bool,
    },
    /// Remove all values of a key, or one occurrence of VALUE
    #[command(allow_negative_numbers = true)]
    Remove {
        #[command(flatten)]
        key: Key,
        /// The value to remove
        value: Option<OsString>,
    },
    /// Print all entries as `load` reads them
    Dump {
        #[command(flatten)]
        place: Place,
        #[command(flatten)]
        format: WriteArgs,
    },
    /// Print the size and shape of the index
    Stats {
        #[command(flatten)]
        place: Place,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
    /// Read the whole index and verify its structure
    Check(Place),
    /// Pack what removals have left sparse, so that its pages can be reused
    Vacuum {
        #[command(flatten)]
        place: Place,
        /// Also shrink the file
        #[arg(long)]
        compact: bool,
    },
    /// Give the index another name within its directory
    Rename {
        #[command(flatten)]
        place: Place,
        /// The name that `--index` will find it by
        name: String,
    },
    /// Copy the directory, verifying its checksums
    Backup {
        #[command(flatten)]
        place: Place,
        /// A missing or empty directory
        dest: PathBuf,
    },
    /// List the records of the log
    Log {
        /// The directory of the index
        dir: PathBuf,
        /// Print the bytes of each kind of change instead
        #[arg(long)]
        by_kind: bool,
    },
    /// Copy what is readable from a damaged index, and report the loss
    Salvage {
        /// The directory of the damaged index, which is never changed
        dir: PathBuf,
        /// A missing or empty directory
        dest: PathBuf,
    },
    /// Print the script that completes this program's arguments in a shell
    Completions {
        /// The shell
        shell: Shell,
    },
}

pub fn completions(shell: Shell, out: &mut impl Write) -> Result<Outcome> {
    // Not straight to `out`, since the library panics if a write fails.
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut Command::command(), "hashidx", &mut script);
    out.write_all(&script)?;
    Ok(Outcome::Success)
}
