//! The rows of a table. The `csv` crate splits them; this adds the line that each starts on, a
//! limit, and a check of the quotes, in which that crate accepts any mistake.

use std::io::{self, BufRead, Read};

use anyhow::{Context, Result, ensure};
use csv::{ByteRecord, ReaderBuilder};

use crate::format::text::{LineNumber, Lines, is_blank};
use crate::output::shown;

const ROW_BYTES_MAX: usize = 64 << 20;

/// How a table is written.
#[derive(Clone, Copy, Default)]
pub struct Dialect {
    pub separator: u8,
    /// Whether quotes enclose cells. `None` says that they do, unless the text casts doubt on that.
    pub quotes: Option<bool>,
}

#[derive(Default)]
pub struct Row {
    pub line: LineNumber,
    pub dialect: Dialect,
    pub cells: ByteRecord,
    /// The lines that the cells came from, each with an LF.
    text: Vec<u8>,
}

impl Row {
    /// A copy without the spare room that longer rows before it have left in `cells`.
    pub fn compact_copy(&self) -> Self {
        Self { cells: self.cells.iter().collect(), text: self.text.clone(), ..*self }
    }

    /// The number of cells that are not blank.
    pub fn filled(&self) -> usize {
        self.cells.iter().filter(|cell| !is_blank(cell)).count()
    }

    /// Whether each separator has a space beside it, outside any quotes, as in `name, born`.
    pub fn is_padded(&self) -> bool {
        let outside = self.text.split(|&byte| byte == b'"').step_by(2).collect::<Vec<_>>();
        let outside = outside.join(&b'"');
        let mut cells: Vec<_> = outside.split(|&byte| byte == self.dialect.separator).collect();
        while cells.pop_if(|last| is_blank(last)).is_some() {}
        let is_spaced = |pair: &[&[u8]]| pair[0].ends_with(b" ") || pair[1].starts_with(b" ");
        cells.len() > 1 && cells.windows(2).all(is_spaced)
    }

    /// Whether it is a line of dashes, as some programs draw under the header.
    pub fn is_rule(&self) -> bool {
        let is_drawn = |byte: &u8| b"-+: \n".contains(byte) || *byte == self.dialect.separator;
        self.text.iter().all(is_drawn) && self.text.windows(2).any(|pair| pair == b"--")
    }

    pub fn shown(&self) -> String {
        shown(self.text.trim_ascii_end())
    }

    /// Checks that the text spells each cell either as it is, or wholly in quotes.
    pub fn check_quotes(&self) -> Result<()> {
        if self.dialect.quotes == Some(false) {
            return Ok(());
        }
        self.check_not_many_rows()?;
        let mut rest = &self.text[..];
        for cell in &self.cells {
            let after = match rest.strip_prefix(b"\"") {
                Some(inside) => after_quoted(inside, cell).with_context(|| {
                    format!(
                        "the quote that opens {} is not closed at the end of its cell; a cell with \
                         quotes needs quotes around it, and those inside it doubled, unless \
                         `--quotes false` makes all quotes data",
                        shown(rest.trim_ascii_end())
                    )
                })?,
                None => {
                    ensure!(
                        !cell.trim_ascii_start().starts_with(b"\""),
                        "a space comes before the opening quote in {}; remove the space",
                        shown(cell)
                    );
                    &rest[cell.len()..]
                }
            };
            rest = after.get(1..).unwrap_or_default();
        }
        Ok(())
    }

    /// Many programs write TSV without quoting. Two quotes in its data would join their rows.
    fn check_not_many_rows(&self) -> Result<()> {
        let Dialect { separator: b'\t', quotes: None } = self.dialect else { return Ok(()) };
        let mut lines = self.text.split_inclusive(|&byte| byte == b'\n');
        let is_row = |line: &[u8]| line.split(|&byte| byte == b'\t').count() == self.cells.len();
        ensure!(
            !(self.cells.len() > 1 && lines.clone().count() > 1 && lines.all(is_row)),
            "quotes join lines that each look like a row; `--quotes false` makes all quotes data, \
             and `--quotes true` reads the lines as one row"
        );
        Ok(())
    }
}

/// What follows the closing quote, if `text` starts with `cell`, its quotes doubled, and that quote.
fn after_quoted<'a>(mut text: &'a [u8], cell: &[u8]) -> Option<&'a [u8]> {
    for piece in cell.split_inclusive(|&byte| byte == b'"') {
        text = text.strip_prefix(piece)?;
        if piece.ends_with(b"\"") {
            text = text.strip_prefix(b"\"")?;
        }
    }
    text.strip_prefix(b"\"")
}

pub struct Rows<R> {
    reader: csv::Reader<Feed<R>>,
    row: Row,
}

impl<R: BufRead> Rows<R> {
    pub fn new(text: R, dialect: Dialect) -> Self {
        let lines = Lines::new(text, ROW_BYTES_MAX);
        let feed = Feed { start: lines.number(), lines, text: Vec::new(), sent: 0 };
        let mut builder = ReaderBuilder::new();
        builder.delimiter(dialect.separator).quoting(dialect.quotes != Some(false));
        builder.has_headers(false).flexible(true);
        Self { reader: builder.from_reader(feed), row: Row { dialect, ..Row::default() } }
    }

    /// The next row that is not blank.
    pub fn next(&mut self) -> Result<Option<&Row>> {
        loop {
            let is_read = self.reader.read_byte_record(&mut self.row.cells);
            self.row.line = self.reader.get_mut().take_row(&mut self.row.text);
            if !is_read.context(self.row.line)? {
                return Ok(None);
            }
            if !self.row.cells.iter().all(is_blank) {
                return Ok(Some(&self.row));
            }
        }
    }
}

/// Gives the parser one line at a time, so that what it has been given is the text of one row.
struct Feed<R> {
    lines: Lines<R>,
    start: LineNumber,
    text: Vec<u8>,
    sent: usize,
}

impl<R: BufRead> Feed<R> {
    /// Moves the row's text to `text`, and returns its first line.
    fn take_row(&mut self, text: &mut Vec<u8>) -> LineNumber {
        std::mem::swap(&mut self.text, text);
        self.text.clear();
        self.sent = 0;
        self.start
    }

    fn refill(&mut self) -> Result<()> {
        while self.sent == self.text.len() {
            if self.text.is_empty() {
                self.start = self.lines.number().next();
            }
            let Some(line) = self.lines.next(|_| Ok(()))? else { break };
            ensure!(
                self.text.len() + line.len() <= ROW_BYTES_MAX,
                "the row has more than {ROW_BYTES_MAX} bytes; is a quote in it not closed?"
            );
            if !(self.text.is_empty() && line.is_empty()) {
                self.text.extend_from_slice(line);
                self.text.push(b'\n');
            }
        }
        Ok(())
    }
}

impl<R: BufRead> Read for Feed<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.refill().map_err(io::Error::other)?;
        let bytes = (&self.text[self.sent..]).read(buffer)?;
        self.sent += bytes;
        Ok(bytes)
    }
}
