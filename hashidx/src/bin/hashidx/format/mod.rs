//! The formats that `load` reads and `dump` writes, and the options that choose one.
//!
//! Invariant: no format guesses. Input that could mean two things is refused with its line, and so
//! is an entry that would not load back as it is.

mod db_dump;
mod entries;
mod jsonl;
mod lines;
mod lmdb;
mod names;
mod table;
mod text;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;

use anyhow::{Result, bail, ensure};
use hashidx::Snapshot;

use self::entries::Sink;
use self::lines::Literal;
use self::names::{Name, Pick};
use self::table::{Separator, Table, TableArgs};
pub use self::text::{LineNumber, Text};
use crate::coding::Coding;

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum InputFormat {
    /// A key, a tab and a value on each line, with no header and no quotes
    Lines,
    /// A table whose separator is a comma, a semicolon, a tab or `|`
    Csv,
    /// A table whose separator is a tab
    Tsv,
    /// A JSON object on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// What LMDB's mdb_dump writes
    #[value(aliases = ["lmdb", "mdb_dump"])]
    Mdb,
    /// What Berkeley DB's db_dump writes
    #[value(alias = "db_dump")]
    Bdb,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
enum OutputFormat {
    /// A key, a tab and a value on each line
    Lines,
    /// A JSON object on each line
    #[value(alias = "ndjson")]
    Jsonl,
    /// What LMDB's mdb_load reads
    #[value(aliases = ["lmdb", "mdb_dump"])]
    Mdb,
    /// What Berkeley DB's db_load reads
    #[value(alias = "db_dump")]
    Bdb,
}

/// The options of `load` that say how to read.
#[derive(Debug, clap::Args)]
pub struct ReadArgs {
    /// The format [default: csv for *.csv and with --key, jsonl for *.jsonl and *.ndjson, else lines]
    #[arg(long, ignore_case = true)]
    format: Option<InputFormat>,
    /// The column or JSON field that holds the key
    #[arg(long, value_name = "NAME")]
    key: Option<Name>,
    /// The column or JSON field that holds the value [default: the rest of the row]
    #[arg(long, value_name = "NAME", requires = "key")]
    value: Option<Name>,
    #[command(flatten)]
    table: TableArgs,
    /// Which database, if a dump of LMDB or Berkeley DB has several
    #[arg(long, value_name = "NAME")]
    database: Option<String>,
    /// The separator [default: a tab for lines; a table's is found]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    delimiter: Option<OsString>,
    #[command(flatten)]
    coding: Coding,
}

impl ReadArgs {
    /// The reader for the file at `path`, or standard input, whose text starts with `head`.
    pub fn reader(self, path: Option<&Path>, head: &[u8]) -> Result<Reader> {
        use InputFormat::{Bdb, Csv, Jsonl, Lines, Mdb, Tsv};

        let extension = path.and_then(Path::extension).unwrap_or_default().to_ascii_lowercase();
        let format = self.format.unwrap_or_else(|| self.implied_format(&extension, head));
        self.check_options(format)?;
        let Self { key, value, table, database, delimiter, coding, .. } = self;
        let (pick, delimiter) = (key.map(|key| Pick { key, value }), unescaped(&delimiter));
        Ok(match format {
            Lines => Reader::Lines(Box::new(Literal::new(delimiter, coding)?)),
            Csv | Tsv => {
                let given = delimiter.or((format == Tsv).then_some(b"\t"));
                let separator = Separator { given, likely: (extension == "tsv").then_some(b'\t') };
                Reader::Table(Table::find(head, separator, pick, table, coding)?)
            }
            Jsonl => Reader::Jsonl(pick, coding),
            Mdb | Bdb => Reader::DbDump(database),
        })
    }

    /// The text itself decides only where the other choice would refuse it.
    fn implied_format(&self, extension: &OsStr, head: &[u8]) -> InputFormat {
        match extension.to_str() {
            Some("csv") => InputFormat::Csv,
            Some("jsonl" | "ndjson") => InputFormat::Jsonl,
            _ if self.key.is_some() && jsonl::starts_json(head) => InputFormat::Jsonl,
            _ if self.key.is_some() || self.table.no_header => InputFormat::Csv,
            _ if self.delimiter.is_none() && db_dump::starts_dump(head) => InputFormat::Mdb,
            _ => InputFormat::Lines,
        }
    }

    /// Refuses an option that `format` would ignore.
    fn check_options(&self, format: InputFormat) -> Result<()> {
        use InputFormat::{Bdb, Csv, Jsonl, Lines, Mdb, Tsv};

        for (is_given, formats, rule) in [
            (self.key.is_some(), &[Csv, Tsv, Jsonl][..], "--key is for tables and JSON Lines"),
            (self.table.no_header, &[Csv, Tsv], "--no-header is for tables"),
            (self.table.quotes.is_some(), &[Csv, Tsv], "--quotes is for tables"),
            (self.table.short_rows, &[Csv, Tsv], "--short-rows is for tables"),
            (self.delimiter.is_some(), &[Lines, Csv, Tsv], "--delimiter is for lines and tables"),
            (self.database.is_some(), &[Mdb, Bdb], "--database is for --format mdb and bdb"),
        ] {
            if is_given && !formats.contains(&format) {
                bail!("{rule}; --format picks the format, such as `--format lines`");
            }
        }
        ensure!(
            !(self.coding.hex && self.key.is_some() && self.value.is_none()),
            "--hex needs --value, since the rest of a row is not hexadecimal"
        );
        Ok(())
    }
}

/// Reads entries in one of the formats.
pub enum Reader {
    Lines(Box<Literal>),
    Table(Table),
    Jsonl(Option<Pick>, Coding),
    DbDump(Option<String>),
}

impl Reader {
    /// Hands `sink` the entries up to the first bad one.
    pub fn read(self, text: Text<'_>, sink: &mut Sink<'_>) -> Result<()> {
        match self {
            Self::Lines(literal) => literal.read(text, sink),
            Self::Table(table) => table.read(text, sink),
            Self::Jsonl(pick, coding) => jsonl::read(text, pick.as_ref(), coding, sink),
            Self::DbDump(database) => db_dump::read(text, database.as_deref(), sink),
        }
    }
}

/// The options of `dump` that say how to write.
#[derive(Debug, clap::Args)]
pub struct WriteArgs {
    /// The format
    #[arg(long, ignore_case = true, default_value = "lines")]
    format: OutputFormat,
    /// The separator of lines [default: a tab]
    #[arg(short, long, value_name = "TEXT", allow_hyphen_values = true)]
    delimiter: Option<OsString>,
    #[command(flatten)]
    coding: Coding,
}

impl WriteArgs {
    /// Writes all entries of `snapshot`.
    pub fn write(&self, snapshot: &Snapshot, out: &mut impl Write) -> Result<()> {
        let delimiter = unescaped(&self.delimiter);
        match self.format {
            OutputFormat::Lines => Literal::new(delimiter, self.coding)?.write(snapshot, out),
            _ if delimiter.is_some() => bail!("--delimiter is for `--format lines`"),
            OutputFormat::Jsonl => jsonl::write(snapshot, self.coding, out),
            OutputFormat::Mdb => db_dump::write(snapshot, &lmdb::keywords(snapshot)?, out),
            OutputFormat::Bdb => db_dump::write(snapshot, db_dump::BERKELEY_KEYWORDS, out),
        }
    }
}

fn unescaped(delimiter: &Option<OsString>) -> Option<&[u8]> {
    delimiter.as_ref().map(|delimiter| match delimiter.as_encoded_bytes() {
        b"\\t" => b"\t",
        other => other,
    })
}
