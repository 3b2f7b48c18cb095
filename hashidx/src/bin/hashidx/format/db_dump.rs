//! The format of Berkeley DB's `db_dump`, which LMDB's `mdb_dump` shares. Each database is:
//!
//! ```text
//! VERSION=3
//! keyword=setting, on any number of lines
//! HEADER=END
//!  a key, and on the next line its value, each after a space
//! DATA=END
//! ```

use std::borrow::Cow;
use std::io::Write;

use anyhow::{Context, Result, bail, ensure};
use hashidx::Snapshot;

use super::entries::{Sink, scan};
use super::names::listed;
use super::text::{LINE_BYTES_MAX, Lines, Text, content, is_blank};
use crate::coding::Coding;
use crate::output::shown;

/// Unsorted duplicates hold any entries. `mdb_load` would drop them, and refuses this type.
pub const BERKELEY_KEYWORDS: &str = "type=hash\nduplicates=1\n";

pub fn write(snapshot: &Snapshot, keywords: &str, out: &mut impl Write) -> Result<()> {
    writeln!(out, "VERSION=3\nformat=bytevalue\n{keywords}HEADER=END")?;
    scan(snapshot, "dumping", &mut |key, value| {
        Ok(writeln!(out, " {}\n {}", hex::encode(key), hex::encode(value))?)
    })?;
    Ok(writeln!(out, "DATA=END")?)
}

/// No literal line passes this, since it has no tab.
pub fn starts_dump(text: &[u8]) -> bool {
    let first_line = text.split(|&byte| byte == b'\n').map(content).find(|line| !is_blank(line));
    matches!(first_line, Some(b"VERSION=2" | b"VERSION=3"))
}

/// Reads the database that is `wanted`, or else the only one.
pub fn read(text: Text<'_>, wanted: Option<&str>, sink: &mut Sink<'_>) -> Result<()> {
    let mut parser = Parser { wanted: wanted.map(str::as_bytes), ..Parser::default() };
    let check_start = |start: &[u8]| item(start).map(drop);
    Lines::new(text.into_reader(), LINE_BYTES_MAX)
        .visit(check_start, |line| parser.take(line, sink))?;
    parser.finish()
}

/// What the next line should be.
#[derive(Default)]
enum Expect {
    #[default]
    Version,
    Keyword,
    Key,
    ValueOf(Vec<u8>),
}

#[derive(Default)]
struct Parser<'a> {
    wanted: Option<&'a [u8]>,
    expect: Expect,
    header: Header,
    /// The names of the databases so far.
    databases: Vec<Vec<u8>>,
}

impl Parser<'_> {
    fn take(&mut self, line: &[u8], sink: &mut Sink<'_>) -> Result<()> {
        let is_wanted = self.wanted.is_none_or(|wanted| wanted == self.header.database);
        self.expect = match (&self.expect, line) {
            (Expect::Version, _) if is_blank(line) => Expect::Version,
            (Expect::Version, _) => {
                ensure!(starts_dump(line), "a dump starts with VERSION=3, not {}", shown(line));
                self.header = Header::default();
                Expect::Keyword
            }
            (Expect::Keyword, b"HEADER=END") => {
                self.begin_database(is_wanted)?;
                Expect::Key
            }
            (Expect::Keyword, _) => {
                self.header.set(line)?;
                Expect::Keyword
            }
            (Expect::Key, b"DATA=END") => Expect::Version,
            (Expect::Key, _) if !is_wanted => Expect::Key,
            (Expect::Key, _) => Expect::ValueOf(self.header.decode("key", line)?.into_owned()),
            (Expect::ValueOf(key), b"DATA=END") => bail!("the key {} has no value", shown(key)),
            (Expect::ValueOf(key), _) => {
                sink(key, &self.header.decode("value", line)?)?;
                Expect::Key
            }
        };
        Ok(())
    }

    fn begin_database(&mut self, is_wanted: bool) -> Result<()> {
        self.databases.push(self.header.database.clone());
        ensure!(
            self.wanted.is_some() || self.databases.len() == 1,
            "a second database begins; --database NAME picks one (names so far: {})",
            listed(&self.databases)
        );
        ensure!(
            !is_wanted || !self.header.has_record_numbers || self.header.lists_keys,
            "the dump has values without keys; `db_dump -k` writes their record numbers"
        );
        Ok(())
    }

    fn finish(self) -> Result<()> {
        let is_whole = matches!(self.expect, Expect::Version) && !self.databases.is_empty();
        ensure!(is_whole, "the dump is cut short: it does not end with DATA=END");
        if let Some(wanted) = self.wanted {
            let is_found = self.databases.iter().any(|name| name == wanted);
            ensure!(is_found, "no database {} among {}", shown(wanted), listed(&self.databases));
        }
        Ok(())
    }
}

/// The keywords that say how to read the entries. The others only say how they were stored.
#[derive(Default)]
struct Header {
    database: Vec<u8>,
    is_printable: bool,
    has_record_numbers: bool,
    lists_keys: bool,
}

impl Header {
    fn set(&mut self, line: &[u8]) -> Result<()> {
        let at = memchr::memchr(b'=', line)
            .with_context(|| format!("{} is no keyword=setting, nor HEADER=END", shown(line)))?;
        match (&line[..at], &line[at + 1..]) {
            (b"format", b"bytevalue") => self.is_printable = false,
            (b"format", b"print") => self.is_printable = true,
            (b"format", other) => bail!("the format {} is not bytevalue or print", shown(other)),
            (b"type", kind) => self.has_record_numbers = !matches!(kind, b"btree" | b"hash"),
            (b"keys", setting) => self.lists_keys = setting == b"1",
            (b"database" | b"subdatabase", name) => self.database = name.to_vec(),
            _ => {}
        }
        Ok(())
    }

    fn decode<'a>(&self, what: &str, line: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        let text = item(line)?;
        if !self.is_printable {
            return Coding::HEX.decode(what, text);
        }
        unescape(text).map(Cow::from).with_context(|| {
            format!("the {what} {} has a stray backslash; dump it without -p", shown(text))
        })
    }
}

/// The text of a key or a value.
fn item(line: &[u8]) -> Result<&[u8]> {
    let context = || format!("{} is no key or value, which start with a space", shown(line));
    line.strip_prefix(b" ").with_context(context)
}

/// In `format=print`, a backslash comes before another one, or before a byte in hexadecimal.
fn unescape(mut text: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Vec::with_capacity(text.len());
    loop {
        let (byte, rest) = match text {
            [] => return Some(bytes),
            [b'\\', b'\\', rest @ ..] => (b'\\', rest),
            [b'\\', rest @ ..] => {
                let (digits, rest) = rest.split_at_checked(2)?;
                (<[u8; 1] as hex::FromHex>::from_hex(digits).ok()?[0], rest)
            }
            [byte, rest @ ..] => (*byte, rest),
        };
        bytes.push(byte);
        text = rest;
    }
}
