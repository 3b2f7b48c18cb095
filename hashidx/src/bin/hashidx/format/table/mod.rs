//! CSV and TSV tables.

mod columns;
mod rows;
mod sample;

use anyhow::{Context, Result, bail, ensure};

use self::columns::Columns;
use self::rows::{Dialect, Rows};
use self::sample::Samples;
use super::entries::Sink;
use super::names::Pick;
use super::text::{LineNumber, Text};
use crate::coding::Coding;
use crate::output::{complain, counted};

/// The options of `load` that only tables have.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct TableArgs {
    /// The table has no header: take its first two columns
    #[arg(long, conflicts_with_all = ["key", "value"])]
    pub no_header: bool,
    /// Whether quotes enclose a table's cells, or are data like any other [default: true]
    #[arg(long, value_name = "BOOL")]
    pub quotes: Option<bool>,
    /// A row of the table may end before the header does; its missing cells are empty
    #[arg(long, requires = "key")]
    pub short_rows: bool,
}

/// What is known of a table's separator before it is read.
#[derive(Clone, Copy)]
pub struct Separator<'a> {
    pub given: Option<&'a [u8]>,
    /// What the file's name suggests.
    pub likely: Option<u8>,
}

/// How to read one table.
pub struct Table {
    dialect: Dialect,
    /// Titles and the header come before this line.
    start: LineNumber,
    has_title: bool,
    columns: Columns,
    coding: Coding,
}

impl Table {
    /// Finds the separator and the columns in `head`, the start of the text.
    pub fn find(
        head: &[u8],
        separator: Separator<'_>,
        pick: Option<Pick>,
        args: TableArgs,
        coding: Coding,
    ) -> Result<Self> {
        let samples = Samples::read(head, separator.given, args.quotes)?;
        let (row, start, columns) = match pick {
            Some(pick) => {
                let header = samples.header(&pick)?;
                let columns =
                    Columns::named(header, &pick, args.short_rows).context(header.line)?;
                (header, header.line.next(), columns)
            }
            None if args.no_header => {
                let first = samples.first_row(separator.likely)?;
                (first, first.line, Columns::first_two(first))
            }
            None => bail!(
                "{}; pick with --key NAME and --value NAME, take the first two with --no-header, \
                 or read literal lines, as `dump` writes them, with `--format lines`",
                samples.describe_columns()
            ),
        };
        let has_title = samples.has_title_above(row);
        Ok(Self { dialect: row.dialect, start, has_title, columns, coding })
    }

    pub fn read(mut self, text: Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
        let (mut rows, mut headers) = (Rows::new(text.into_reader(), self.dialect), 0);
        while let Some(row) = rows.next()? {
            let is_rule = row.line == self.start && self.columns.has_header() && row.is_rule();
            if row.line < self.start || is_rule {
                continue;
            }
            let mut take_row = || {
                row.check_quotes()?;
                if self.columns.is_header(row)? {
                    ensure!(
                        !self.has_title,
                        "the header repeats, and the rows above it may be another title; load \
                         each table on its own"
                    );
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
