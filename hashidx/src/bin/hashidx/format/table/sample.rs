//! Finding a table's separator and header, by reading its start with each separator.

use std::cmp::Reverse;
use std::iter;

use anyhow::{Context, Result, bail, ensure};

use super::rows::{Row, Rows};
use crate::format::names::{Pick, listed};
use crate::format::text::{HEAD_BYTES, as_text};
use crate::output::shown;

const SEPARATORS: &[u8] = b",;\t|";
const SAMPLE_ROWS: usize = 1000;

/// The first rows as each possible separator splits them, that which splits the most first.
pub struct Samples(Vec<Sample>);

struct Sample {
    /// At least one.
    rows: Vec<Row>,
    /// How many rows have several cells, and no fault in their quotes.
    split_rows: usize,
}

impl Samples {
    pub fn read(head: &[u8], delimiter: Option<&[u8]>) -> Result<Self> {
        let declared = declared_separator(head);
        let separators = match delimiter {
            Some(one @ [byte]) if !b"\"\r\n".contains(byte) => one,
            Some(_) => bail!(
                "the delimiter of a table is one byte, and no quote or line end; `--format lines` \
                 reads literal lines"
            ),
            None => declared.unwrap_or(SEPARATORS),
        };
        let mut samples = Vec::new();
        for &separator in separators {
            let mut reader = Rows::new(head, separator);
            let rows = iter::from_fn(|| Some(reader.next().transpose()?.map(Row::compact_copy)));
            let rows = rows.skip(usize::from(declared.is_some())).take(SAMPLE_ROWS);
            let rows: Vec<_> = rows.collect::<Result<_>>()?;
            ensure!(!rows.is_empty(), "the table is empty");
            let is_split = |row: &&Row| row.cells.len() > 1 && row.check_quotes().is_ok();
            samples.push(Sample { split_rows: rows.iter().filter(is_split).count(), rows });
        }
        samples.sort_by_key(|sample| Reverse(sample.split_rows));
        Ok(Self(samples))
    }

    /// The first row that has the names. One that has nothing else is a title, if there is another.
    pub fn header(&self, pick: &Pick) -> Result<&Row> {
        let has_names =
            |row: &&Row| pick.names().all(|name| row.cells.iter().any(|cell| name.matches(cell)));
        let rows = self.0.iter().flat_map(|sample| &sample.rows);
        match rows.filter(has_names).min_by_key(|row| (row.filled() == 1, row.line)) {
            Some(header) => Ok(header),
            None => bail!(
                "no header has {} (it is sought in the first {SAMPLE_ROWS} rows and {} MiB); {}",
                pick.names().map(shown).collect::<Vec<_>>().join(" and "),
                HEAD_BYTES >> 20,
                self.describe_columns()
            ),
        }
    }

    /// The first row of a table that has no header to show its separator.
    pub fn first_row(&self) -> Result<&Row> {
        let (best, first) = (&self.0[0], &self.0[0].rows[0]);
        if first.cells.len() < 2 {
            as_text(first.cells.as_slice()).context(first.line)?;
            bail!(
                "{} has one column, {}; --delimiter names the separator",
                first.line,
                listed(&first.cells)
            );
        }
        if let Some(rival) = self.0.get(1).filter(|rival| rival.split_rows == best.split_rows) {
            first.check_quotes().context(first.line)?;
            let [one, other] = [first, &rival.rows[0]].map(|row| shown([row.separator]));
            bail!("the separator could be {one} or {other}; --delimiter picks one");
        }
        Ok(first)
    }

    /// Lists the cells of the likely header: the first row that is as full as most rows are.
    pub fn describe_columns(&self) -> String {
        let rows = &self.0[0].rows;
        let mut filled: Vec<_> = rows.iter().map(Row::filled).collect();
        filled.sort_unstable();
        let header = rows.iter().find(|row| row.filled() >= filled[filled.len() / 2]);
        let header = header.expect("the median is one of the rows");
        match header.cells.iter().try_for_each(|cell| as_text(cell).map(drop)) {
            Ok(()) => format!("the columns in {} are {}", header.line, listed(&header.cells)),
            Err(error) => format!("in {}, {error}", header.line),
        }
    }
}

/// The separator that a first line such as `sep=;` declares, as Excel reads it.
fn declared_separator(head: &[u8]) -> Option<&[u8]> {
    let line = head.split(|byte| b"\r\n".contains(byte)).next()?;
    let line = line.strip_prefix(b"\"").unwrap_or(line);
    let (word, rest) = line.split_at_checked(4)?;
    let (separator, padding) = rest.split_at_checked(1)?;
    let is_padding = padding.iter().all(|byte| *byte == b'"' || *byte == separator[0]);
    (word.eq_ignore_ascii_case(b"sep=") && is_padding).then_some(separator)
}
