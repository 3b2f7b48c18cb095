//! Literal lines: a key, a separator and a value, of any bytes. Writing a line checks it by reading
//! it, so the two cannot disagree.

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Result, anyhow, ensure};
use hashidx::Snapshot;
use memchr::{memchr, memmem};

use super::entries::{Sink, scan};
use super::text::{LINE_BYTES_MAX, Lines, Text, content, is_blank};
use crate::coding::Coding;
use crate::output::shown;

type Entry<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

pub struct Literal {
    delimiter: memmem::Finder<'static>,
    coding: Coding,
}

impl Literal {
    pub fn new(delimiter: Option<&[u8]>, coding: Coding) -> Result<Self> {
        let delimiter = delimiter.unwrap_or(b"\t");
        ensure!(!delimiter.is_empty(), "the delimiter is empty");
        ensure!(!delimiter.iter().any(|byte| b"\r\n".contains(byte)), "the delimiter ends a line");
        ensure!(
            !(coding.hex && delimiter.iter().any(u8::is_ascii_hexdigit)),
            "with --hex, the delimiter must not contain a hexadecimal digit"
        );
        Ok(Self { delimiter: memmem::Finder::new(delimiter).into_owned(), coding })
    }

    pub fn read(&self, text: Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
        // An entry may hold a CR, so one ends a line only in text that has no LF.
        let has_lf = text.head().contains(&b'\n');
        Lines::new(text.into_reader(), LINE_BYTES_MAX).keep_lone_cr(has_lf).visit(
            |start| self.split(start).map(drop).ok_or_else(|| self.no_separator(start)),
            |line| self.parse(line)?.map_or(Ok(()), |(key, value)| sink(&key, &value)),
        )
    }

    pub fn write(&self, snapshot: &Snapshot, out: &mut impl Write) -> Result<()> {
        let mut line = Vec::new();
        scan(snapshot, "dumping", &mut |key, value| {
            let is_first = line.is_empty();
            line.clear();
            line.extend_from_slice(&self.coding.encode(key));
            line.extend_from_slice(self.delimiter.needle());
            line.extend_from_slice(&self.coding.encode(value));
            let is_same = |read: Entry<'_>| read.0 == key && read.1 == value;
            let loads_back = memchr(b'\n', &line).is_none()
                && self.parse(content(&line)).is_ok_and(|read| read.is_some_and(is_same));
            line.push(b'\n');
            ensure!(
                loads_back && (!is_first || self.can_start_file(&line, key, value)),
                "the key {} with the value {} would not load back as it is, so the dump is \
                 incomplete; use `--format jsonl`, or --hex with the default delimiter",
                shown(key),
                shown(value)
            );
            Ok(out.write_all(&line)?)
        })
    }

    /// The first line also decides how the file is decoded, and what ends its lines.
    fn can_start_file(&self, line: &[u8], key: &[u8], value: &[u8]) -> bool {
        let mut matches = Vec::new();
        let mut compare = |read_key: &[u8], read_value: &[u8]| {
            matches.push((read_key, read_value) == (key, value));
            Ok(())
        };
        Text::decode(line).is_ok_and(|text| self.read(text, &mut compare).is_ok())
            && matches == [true]
    }

    /// `None` if the line is blank.
    fn parse<'a>(&self, line: &'a [u8]) -> Result<Option<Entry<'a>>> {
        match self.split(line) {
            // A spreadsheet's empty row.
            Some((key, value)) if !self.coding.hex && is_blank(key) && is_blank(value) => Ok(None),
            Some((key, value)) => {
                Ok(Some((self.coding.decode("key", key)?, self.coding.decode("value", value)?)))
            }
            None if is_blank(line) => Ok(None),
            None => Err(self.no_separator(line)),
        }
    }

    fn split<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let at = self.delimiter.find(line)?;
        Some((&line[..at], &line[at + self.delimiter.needle().len()..]))
    }

    fn no_separator(&self, line: &[u8]) -> anyhow::Error {
        anyhow!(
            "no separator {} in {}; --key NAME reads a table, `--format jsonl` JSON Lines, and \
             --delimiter picks another separator",
            shown(self.delimiter.needle()),
            shown(line)
        )
    }
}
