//! CSV and TSV tables.

mod columns;
mod rows;
mod sample;

use anyhow::{Context, Result, bail};

use self::columns::Columns;
use self::rows::Rows;
use self::sample::Samples;
use super::entries::Sink;
use super::names::Pick;
use super::text::{LineNumber, Text};
use crate::coding::Coding;
use crate::output::{complain, counted};

/// How to read one table.
pub struct Table {
    separator: u8,
    /// Titles and the header come before this line.
    start: LineNumber,
    columns: Columns,
    coding: Coding,
}

impl Table {
    /// Finds the separator and the columns in `head`, the start of the text.
    pub fn find(
        head: &[u8],
        delimiter: Option<&[u8]>,
        pick: Option<Pick>,
        no_header: bool,
        coding: Coding,
    ) -> Result<Self> {
        let samples = Samples::read(head, delimiter)?;
        let (row, start, columns) = match pick {
            Some(pick) => {
                let header = samples.header(&pick)?;
                (header, header.line.next(), Columns::named(header, &pick).context(header.line)?)
            }
            None if no_header => {
                let first = samples.first_row()?;
                (first, first.line, Columns::first_two(first))
            }
            None => bail!(
                "{}; pick with --key NAME and --value NAME, take the first two with --no-header, \
                 or read literal lines, as `dump` writes them, with `--format lines`",
                samples.describe_columns()
            ),
        };
        Ok(Self { separator: row.separator, start, columns, coding })
    }

    pub fn read(mut self, text: Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (mut rows, mut headers) = (Rows::new(text.into_reader(), self.separator), 0);
        while let Some(row) = rows.next()? {
            if row.line < self.start {
                continue;
            }
            let mut take_row = || {
                row.check_quotes()?;
                if self.columns.is_header(row)? {
                    headers += 1;
                    return Ok(());
                }
                let (key, value) = self.columns.entry(row)?;
                sink(&self.coding.decode("key", key)?, &self.coding.decode("value", &value)?)
            };
            take_row().context(row.line)?;
        }
        if headers > 0 {
            let repeats = counted(headers, "row that repeats", "rows that repeat");
            complain(format_args!("skipped {repeats} the header"));
        }
        Ok(())
    }
}
