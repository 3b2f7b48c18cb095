//! The input as numbered lines, which every format starts from.

use std::fmt;
use std::io::{self, BufRead, BufReader, Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;
use hashidx::{ENTRY_BYTES_MAX, KEY_BYTES_MAX};
use memchr::{memchr, memchr2};

use crate::output::shown;

/// How much of the text a format may look at before it reads.
pub const HEAD_BYTES: usize = 1 << 20;
/// Even in hexadecimal, a key and its separator lie within so many bytes, and an entry within these.
const START_BYTES: usize = 4 * KEY_BYTES_MAX;
pub const LINE_BYTES_MAX: usize = 2 * ENTRY_BYTES_MAX + START_BYTES;

/// The input, decoded as its byte-order mark says. Without a mark its bytes are unchanged.
pub struct Text<'a> {
    head: Vec<u8>,
    /// `None` if the head is all. A terminal would wait for more if it were read again.
    rest: Option<Box<dyn Read + 'a>>,
}

impl<'a> Text<'a> {
    pub fn decode(bytes: impl Read + 'a) -> io::Result<Self> {
        let mut text =
            DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes);
        let mut head = Vec::new();
        let has_more = text.by_ref().take(HEAD_BYTES as u64).read_to_end(&mut head)? == HEAD_BYTES;
        Ok(Self { head, rest: has_more.then(|| Box::new(text) as _) })
    }

    /// The whole lines within the first [`HEAD_BYTES`], or else that much of the first line.
    pub fn head(&self) -> &[u8] {
        match memchr::memrchr2(b'\n', b'\r', &self.head) {
            Some(end) if self.rest.is_some() => &self.head[..=end],
            _ => &self.head,
        }
    }

    pub fn into_reader(self) -> impl BufRead + 'a {
        let rest = self.rest.unwrap_or_else(|| Box::new(io::empty()));
        BufReader::with_capacity(256 << 10, Cursor::new(self.head).chain(rest))
    }
}

/// A line as an editor counts it. It is the outermost context of an error in that line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct LineNumber(u64);

impl LineNumber {
    pub fn next(self) -> Self {
        Self(self.0 + 1)
    }
}

impl fmt::Display for LineNumber {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "line {}", self.0)
    }
}

/// Splits text at LF, CRLF and CR.
pub struct Lines<R> {
    reader: R,
    bytes_max: usize,
    keeps_lone_cr: bool,
    line: Vec<u8>,
    number: LineNumber,
}

impl<R: BufRead> Lines<R> {
    pub fn new(reader: R, bytes_max: usize) -> Self {
        let (line, number) = Default::default();
        Self { reader, bytes_max, keeps_lone_cr: false, line, number }
    }

    /// Says whether a CR in the middle of a line is data.
    pub fn keep_lone_cr(self, keeps_lone_cr: bool) -> Self {
        Self { keeps_lone_cr, ..self }
    }

    /// The number of the line that was last asked for.
    pub fn number(&self) -> LineNumber {
        self.number
    }

    /// The [`content`] of the next line. If the line is longer than any key, `check_start` may
    /// refuse it before the rest is read.
    pub fn next(&mut self, check_start: impl Fn(&[u8]) -> Result<()>) -> Result<Option<&[u8]>> {
        self.line.clear();
        self.number = self.number.next();
        if self.reader.fill_buf()?.is_empty() {
            return Ok(None);
        }
        if !self.read_up_to(START_BYTES)? {
            check_start(content(&self.line))?;
            let bytes_max = self.bytes_max;
            ensure!(self.read_up_to(bytes_max + 1)?, "the line has more than {bytes_max} bytes");
        }
        Ok(Some(content(&self.line)))
    }

    /// Visits all lines, and adds the line's number to an error.
    pub fn visit(
        mut self,
        check_start: impl Fn(&[u8]) -> Result<()>,
        mut visit: impl FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_all = || {
            while let Some(line) = self.next(&check_start)? {
                visit(line)?;
            }
            anyhow::Ok(())
        };
        visit_all().context(self.number)
    }

    /// Reads on until the line has `bytes`, and returns whether it ended before that.
    fn read_up_to(&mut self, bytes: usize) -> io::Result<bool> {
        while self.line.len() < bytes {
            let buffer = self.reader.fill_buf()?;
            let buffer = &buffer[..buffer.len().min(bytes - self.line.len())];
            let end = match self.keeps_lone_cr {
                true => memchr(b'\n', buffer),
                false => memchr2(b'\n', b'\r', buffer),
            };
            let (taken, ending) = (end.unwrap_or(buffer.len()), end.map(|end| buffer[end]));
            self.line.extend_from_slice(&buffer[..taken]);
            self.reader.consume(taken + usize::from(ending.is_some()));
            if ending == Some(b'\r') && self.reader.fill_buf()?.starts_with(b"\n") {
                self.reader.consume(1);
            }
            if ending.is_some() || taken == 0 {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

/// A line without the CR of a CRLF, and without the byte-order mark that joined files keep.
pub fn content(line: &[u8]) -> &[u8] {
    let line = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
    line.strip_suffix(b"\r").unwrap_or(line)
}

pub fn is_blank(text: &[u8]) -> bool {
    text.trim_ascii().is_empty()
}

/// Refuses what is not intact text. U+FFFD is what the decoder makes of broken UTF-16.
pub fn as_text(bytes: &[u8]) -> Result<&str> {
    let fault = match str::from_utf8(bytes) {
        Err(_) => "is not UTF-8; save the file as UTF-8, uncompressed",
        Ok(text) if text.contains('\0') => "has a NUL byte; remove it, or save the file as UTF-8",
        Ok(text) if text.contains(char::REPLACEMENT_CHARACTER) => {
            "has U+FFFD in place of a lost character; correct it, or export the file again"
        }
        Ok(text) => return Ok(text),
    };
    bail!("{} {fault}", shown(bytes))
}
