//! A file or standard input.

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use indicatif::ProgressBar;

use crate::output::bytes_bar;

pub struct Input {
    pub name: String,
    reader: Box<dyn Read>,
    bytes: Option<u64>,
    is_typed: bool,
}

impl Input {
    /// `usage` is the order of the command's arguments.
    pub fn open(path: Option<&Path>, usage: &str) -> Result<Self> {
        let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
            let (name, is_typed) = ("standard input".to_owned(), io::stdin().is_terminal());
            return Ok(Self { name, reader: Box::new(io::stdin()), bytes: None, is_typed });
        };
        let name = path.display().to_string();
        ensure!(!path.is_dir(), "{name} is a directory; the order is `{usage}`");
        let opened = File::open(path).and_then(|file| Ok((file.metadata()?, file)));
        let (metadata, file) = opened.with_context(|| format!("cannot read {name}"))?;
        let (bytes, is_typed) = (metadata.is_file().then_some(metadata.len()), file.is_terminal());
        Ok(Self { name, reader: Box::new(file), bytes, is_typed })
    }

    /// Its bytes, with a progress bar for as long as they are read.
    pub fn with_progress(self) -> impl Read {
        let bar =
            if self.is_typed { ProgressBar::hidden() } else { bytes_bar("reading", self.bytes) };
        bar.wrap_read(self.reader)
    }
}
