//! What the commands print, and how they end. Progress goes to standard error, shows only on a
//! terminal, and is wiped when it is dropped.

use std::fmt::Display;
use std::io::{self, Write};
use std::time::Duration;

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

const TICK: Duration = Duration::from_millis(100);
const SHOWN_BYTES_MAX: usize = 60;

/// How a command that ran to its end turned out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Success = 0,
    /// Nothing was found, or a check failed.
    Negative = 1,
}

/// Standard output, with errors that say where they happened.
pub struct Stdout;

fn explain(error: io::Error) -> io::Error {
    io::Error::new(error.kind(), format!("cannot write to standard output: {error}"))
}

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        io::stdout().write(bytes).map_err(explain)
    }

    fn flush(&mut self) -> io::Result<()> {
        io::stdout().flush().map_err(explain)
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

pub fn is_damage(error: &anyhow::Error) -> bool {
    error.downcast_ref().is_some_and(hashidx::Error::is_damage)
}

/// The start of `bytes` in quotes, with nothing in it that a terminal would act on.
pub fn shown(bytes: impl AsRef<[u8]>) -> String {
    let bytes = bytes.as_ref();
    let (start, rest) = bytes.split_at(bytes.len().min(SHOWN_BYTES_MAX));
    let chunks = start.utf8_chunks();
    let text: String = chunks
        .map(|chunk| format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii()))
        .collect();
    format!("\"{text}\"{}", if rest.is_empty() { "" } else { "..." })
}

/// "1 entry", "2 entries".
pub fn counted(count: u64, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

pub fn entry_count(count: u64) -> String {
    counted(count, "entry", "entries")
}

pub fn bytes_bar(doing: &'static str, total: Option<u64>) -> ProgressBar {
    match total {
        Some(_) => start_bar(doing, total, "{msg} {wide_bar} {bytes}/{total_bytes}, {eta} left"),
        None => start_bar(doing, total, "{msg} {spinner} {bytes}, {bytes_per_sec}"),
    }
}

pub fn items_bar(doing: &'static str, total: u64) -> ProgressBar {
    start_bar(doing, Some(total), "{msg} {wide_bar} {human_pos}/{human_len}, {eta} left")
}

/// Shows signs of life during `work` of unknown length.
pub fn with_spinner<T>(doing: &'static str, work: impl FnOnce() -> T) -> T {
    let _spinner = start_bar(doing, None, "{msg} {spinner} {elapsed}");
    work()
}

fn start_bar(doing: &'static str, total: Option<u64>, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(template).expect("the templates are valid");
    let bar = total.map_or_else(ProgressBar::no_length, ProgressBar::new);
    let bar = bar.with_style(style).with_message(doing).with_finish(ProgressFinish::AndClear);
    if !bar.is_hidden() {
        bar.enable_steady_tick(TICK);
    }
    bar
}
