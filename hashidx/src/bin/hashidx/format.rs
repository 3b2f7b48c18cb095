//! Entries as lines of text. Writing a line checks it by reading it, so the two cannot disagree.

use std::borrow::Cow;
use std::ffi::OsString;

use anyhow::{Context, Result, anyhow, bail, ensure};
use memchr::{memchr, memmem};

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";
const SHOWN_BYTES_MAX: usize = 60;

/// How a key or a value is spelled.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Coding {
    /// Keys and values are in hexadecimal, which carries any bytes
    #[arg(long)]
    pub hex: bool,
}

impl Coding {
    /// `what` names the field in an error.
    pub fn decode<'a>(self, what: &str, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if !self.hex {
            return Ok(text.into());
        }
        let context = || format!("the {what} {} is not pairs of hexadecimal digits", shown(text));
        hex::decode(text).ok().map(Cow::from).with_context(context)
    }

    pub fn encode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self.hex { hex::encode(bytes).into_bytes().into() } else { bytes.into() }
    }
}

#[derive(Debug, clap::Args)]
pub struct FormatArgs {
    #[command(flatten)]
    coding: Coding,
    /// What separates a key from its value; its first occurrence in a line counts
    #[arg(short, long, value_name = "TEXT", default_value = "\\t", allow_hyphen_values = true)]
    delimiter: OsString,
}

impl FormatArgs {
    pub fn parse(self) -> Result<Format> {
        let delimiter = match self.delimiter.as_encoded_bytes() {
            b"\\t" => b"\t",
            other => other,
        };
        ensure!(!delimiter.is_empty(), "the delimiter is empty");
        ensure!(!delimiter.iter().any(|byte| b"\r\n".contains(byte)), "the delimiter ends a line");
        ensure!(
            !(self.coding.hex && delimiter.iter().any(u8::is_ascii_hexdigit)),
            "with --hex, the delimiter must not contain a hexadecimal digit"
        );
        Ok(Format { coding: self.coding, delimiter: memmem::Finder::new(delimiter).into_owned() })
    }
}

#[derive(Debug)]
pub struct Format {
    coding: Coding,
    delimiter: memmem::Finder<'static>,
}

pub type Entry<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

impl Format {
    /// The entry in a line without its line feed; `None` if the line is blank. `is_first` says that
    /// no entry came before.
    pub fn read<'a>(&self, line: &'a [u8], is_first: bool) -> Result<Option<Entry<'a>>> {
        self.check_encoding(line, is_first)?;
        // On any line, because files that were joined keep their marks.
        let line = line.strip_prefix(UTF8_BOM).unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let is_blank = |text: &[u8]| text.trim_ascii().is_empty();
        match self.split(line) {
            // A spreadsheet's empty row.
            Some((key, value)) if !self.coding.hex && is_blank(key) && is_blank(value) => Ok(None),
            Some((key, value)) => {
                Ok(Some((self.coding.decode("key", key)?, self.coding.decode("value", value)?)))
            }
            None if is_blank(line) => Ok(None),
            None => Err(anyhow!(
                "no separator {} in {}; --delimiter picks another",
                shown(self.delimiter.needle()),
                shown(line)
            )),
        }
    }

    /// Makes `line` the line of an entry, with its line feed.
    pub fn write(
        &self,
        key: &[u8],
        value: &[u8],
        is_first: bool,
        line: &mut Vec<u8>,
    ) -> Result<()> {
        line.clear();
        for part in [&self.coding.encode(key), self.delimiter.needle(), &self.coding.encode(value)]
        {
            line.extend_from_slice(part);
        }
        let is_same = |read: Entry<'_>| read.0 == key && read.1 == value;
        ensure!(
            memchr(b'\n', line).is_none()
                && self.read(line, is_first).is_ok_and(|read| read.is_some_and(is_same)),
            "the key {} with the value {} would not load back as it is, so the dump is incomplete; \
             use --hex, with the default delimiter",
            shown(key),
            shown(value)
        );
        line.push(b'\n');
        Ok(())
    }

    /// Checks the start of a long line, which is longer than any key.
    pub fn check_start(&self, start: &[u8], is_first: bool) -> Result<()> {
        self.check_encoding(start, is_first)?;
        let separator = shown(self.delimiter.needle());
        ensure!(
            self.split(start).is_some(),
            "no separator {separator} in {}, within the limit of a key; --delimiter picks another",
            shown(start)
        );
        Ok(())
    }

    /// Refuses what is not text in which a line ends with one byte.
    pub fn check_encoding(&self, line: &[u8], is_first: bool) -> Result<()> {
        const CURE: &str = "save it as UTF-8, or use --hex for binary data";
        // Without a mark, UTF-16 shows in the other half of the separator or of a line's end.
        let has_wide_separator = || match self.split(line) {
            Some((key, value)) => key.ends_with(b"\0") || value.starts_with(b"\0"),
            None => line.contains(&0),
        };
        match line {
            [0xFF, 0xFE, 0, 0, ..] | [0, 0, 0xFE, 0xFF, ..] => bail!("the input is UTF-32; {CURE}"),
            [0xFF, 0xFE, ..] | [0xFE, 0xFF, ..] => bail!("the input is UTF-16; {CURE}"),
            [0x1F, 0x8B, 8, ..] if is_first => {
                bail!("the input is compressed; pipe it through zcat")
            }
            _ if is_first && has_wide_separator() => {
                bail!("the input has NUL bytes, so it is UTF-16 or binary; {CURE}")
            }
            _ => Ok(()),
        }
    }

    fn split<'a>(&self, line: &'a [u8]) -> Option<(&'a [u8], &'a [u8])> {
        let at = self.delimiter.find(line)?;
        Some((&line[..at], &line[at + self.delimiter.needle().len()..]))
    }
}

/// The start of `bytes` in quotes, with nothing in it that a terminal would act on.
pub fn shown(bytes: &[u8]) -> String {
    let (start, rest) = bytes.split_at(bytes.len().min(SHOWN_BYTES_MAX));
    let chunks = start.utf8_chunks();
    let text: String = chunks
        .map(|chunk| format!("{}{}", chunk.valid().escape_debug(), chunk.invalid().escape_ascii()))
        .collect();
    format!("\"{text}\"{}", if rest.is_empty() { "" } else { "..." })
}
