//! What the commands print, and how they end.

use std::fmt::Display;
use std::io::{self, ErrorKind, Write};

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success = 0,
    /// Nothing was found, or a check failed.
    Negative = 1,
}

/// Standard output, with errors that say where they happened.
pub struct Stdout;

impl Stdout {
    fn explain(error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
    }
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(Self::explain)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(Self::explain)
    }
}

/// Unlike `eprintln!`, it does not panic when nobody listens.
pub fn complain(message: impl Display) {
    _ = writeln!(io::stderr(), "hashidx: {message}");
}

/// The error and its causes, without those that an earlier message has quoted.
pub fn describe(error: &anyhow::Error) -> String {
    error.chain().skip(1).map(ToString::to_string).fold(error.to_string(), |message, cause| {
        if message.contains(&cause) { message } else { format!("{message}: {cause}") }
    })
}

pub fn is_closed_pipe(error: &anyhow::Error) -> bool {
    error.downcast_ref::<io::Error>().is_some_and(|error| error.kind() == ErrorKind::BrokenPipe)
}

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(hashidx::Error::is_damage)
}

/// "1 entry", "2 entries".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub fn entry_count(count: u64) -> String {
    counted(count, "entry", "entries")
}
