//! Finding a table's separator and header, by reading its start with each separator.

use std::cmp::Reverse;
use std::iter;

use anyhow::{Context, Result, bail, ensure};

use super::rows::{Dialect, Row, Rows};
use crate::format::names::{Name, Pick, listed};
use crate::format::text::{HEAD_BYTES, as_text};
use crate::output::shown;

const SEPARATORS: &[u8] = b",;\t|";
const SAMPLE_ROWS: usize = 1000;
/// How far the header may lie below a title that has the key's name too.
const TITLE_ROWS: usize = 10;

/// The first rows as each possible separator splits them, that which splits the most first.
pub struct Samples(Vec<Sample>);

struct Sample {
    /// At least one.
    rows: Vec<Row>,
    /// How many rows have several cells, and no fault in their quotes.
    split_rows: usize,
}

impl Sample {
    /// How many cells most rows fill.
    fn usual_filled(&self) -> usize {
        let mut filled: Vec<_> = self.rows.iter().map(Row::filled).collect();
        filled.sort_unstable();
        filled[filled.len() / 2]
    }

    /// One name is weak evidence: the row `at` may be a title such as `Sorted by,Name`. Returns the
    /// row that is the header, and refuses if that is unclear.
    fn header_with_only(&self, key: &Name, at: usize) -> Result<&Row> {
        let column = |row: &Row| row.cells.iter().position(|cell| key.matches(cell));
        let first = &self.rows[at];
        let is_rival = |pair: &&[Row]| {
            let (row, follows_gap) = (&pair[1], pair[1].line > pair[0].line.next());
            let is_new = !row.cells.iter().eq(&first.cells) && row.filled() > 1;
            is_new && column(row).is_some_and(|it| Some(it) != column(first) || follows_gap)
        };
        let Some([_, rival]) = self.rows[at..].windows(2).take(TITLE_ROWS).find(is_rival) else {
            return Ok(first);
        };
        ensure!(
            first.filled() < rival.filled().min(self.usual_filled()),
            "the header could be {} or {}, since both have {}; name a second column with --value, \
             or remove the title",
            first.line,
            rival.line,
            shown(key)
        );
        Ok(rival)
    }
}

impl Samples {
    pub fn read(head: &[u8], delimiter: Option<&[u8]>, quotes: Option<bool>) -> Result<Self> {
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
            let mut reader = Rows::new(head, Dialect { separator, quotes });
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
            |row: &Row| pick.names().all(|name| row.cells.iter().any(|cell| name.matches(cell)));
        let rows = self.0.iter().flat_map(|it| (0..it.rows.len()).map(move |at| (it, at)));
        let found = rows.filter(|&(sample, at)| has_names(&sample.rows[at]));
        match found.min_by_key(|&(it, at)| (it.rows[at].filled() == 1, it.rows[at].line)) {
            Some((sample, at)) if pick.value.is_none() => sample.header_with_only(&pick.key, at),
            Some((sample, at)) => Ok(&sample.rows[at]),
            None => bail!(
                "no header has {} (it is sought in the first {SAMPLE_ROWS} rows and {} MiB); {}",
                pick.names().map(shown).collect::<Vec<_>>().join(" and "),
                HEAD_BYTES >> 20,
                self.describe_columns()
            ),
        }
    }

    /// Whether any row comes before `header`.
    pub fn has_title_above(&self, header: &Row) -> bool {
        self.0[0].rows[0].line < header.line
    }

    /// The first row of a table that has no header to show its separator. `likely` wins a tie.
    pub fn first_row(&self, likely: Option<u8>) -> Result<&Row> {
        let tied = self.0.iter().take_while(|it| it.split_rows == self.0[0].split_rows);
        let mut firsts: Vec<_> = tied.map(|sample| &sample.rows[0]).collect();
        if let Some(&first) = firsts.iter().find(|row| Some(row.dialect.separator) == likely) {
            firsts = vec![first];
        }
        let first = firsts[0];
        if first.cells.len() < 2 {
            as_text(first.cells.as_slice()).context(first.line)?;
            bail!(
                "{} has one column, {}; remove a title, or name the separator with --delimiter",
                first.line,
                listed(&first.cells)
            );
        }
        if let Some(&rival) = firsts.get(1) {
            first.check_quotes().context(first.line)?;
            let [one, other] = [first, rival].map(|row| shown([row.dialect.separator]));
            bail!("the separator could be {one} or {other}; --delimiter picks one");
        }
        Ok(first)
    }

    /// Lists the cells of the likely header: the first row that is as full as most rows are.
    pub fn describe_columns(&self) -> String {
        let usual = self.0[0].usual_filled();
        let header = self.0[0].rows.iter().find(|row| row.filled() >= usual);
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
