//! Making an entry of a row, if the row fits the table's columns.

use std::borrow::Cow;

use anyhow::{Result, bail, ensure};

use super::rows::Row;
use crate::format::names::{Name, Pick};
use crate::format::text::{as_text, is_blank};
use crate::output::shown;

const QUOTE_IT: &str = "a cell that holds the separator needs quotes";

pub struct Columns {
    /// The header, up to its last name. Empty if there is no header.
    names: Vec<Name>,
    /// How many cells the header has, or else the first row.
    width: usize,
    /// How many more the rows have. Some programs end each row with a separator, but not the header.
    surplus: Option<usize>,
    /// Spaces around the cells are layout, as the header shows, or else the first row.
    is_padded: bool,
    /// Whether a row may end before the header does.
    takes_short_rows: bool,
    key: usize,
    /// `None` for the rest of the row.
    value: Option<usize>,
}

impl Columns {
    pub fn named(header: &Row, pick: &Pick, takes_short_rows: bool) -> Result<Self> {
        let mut cells: Vec<_> = header.cells.iter().collect();
        while cells.pop_if(|last| is_blank(last)).is_some() {}
        let position = |name: &Name| name.position("column", &cells);
        Ok(Self {
            names: cells.iter().map(|cell| Name::from(&*String::from_utf8_lossy(cell))).collect(),
            width: header.cells.len(),
            surplus: None,
            is_padded: header.is_padded(),
            takes_short_rows,
            key: position(&pick.key)?,
            value: pick.value.as_ref().map(position).transpose()?,
        })
    }

    pub fn first_two(first: &Row) -> Self {
        let (names, width) = (Vec::new(), first.cells.len());
        let is_padded = first.is_padded();
        Self {
            names,
            width,
            surplus: None,
            is_padded,
            takes_short_rows: false,
            key: 0,
            value: Some(1),
        }
    }

    pub fn has_header(&self) -> bool {
        !self.names.is_empty()
    }

    /// Whether `row` repeats the header, as in files that were joined. Refuses another header.
    pub fn is_header(&self, row: &Row) -> Result<bool> {
        let has = |name: &Name| !name.is_empty() && row.cells.iter().any(|cell| name.matches(cell));
        if !self.names.get(self.key).is_some_and(has) {
            return Ok(false);
        }
        let is_in_place =
            |(at, name): (usize, &Name)| name.matches(row.cells.get(at).unwrap_or(b""));
        if self.names.iter().enumerate().all(is_in_place) {
            return Ok(true);
        }
        ensure!(
            self.names.iter().filter(|name| has(name)).count() < 2,
            "the row looks like a header with other columns; load each table on its own, or if \
             the row is data, rename the key's column"
        );
        Ok(false)
    }

    pub fn entry<'a>(&mut self, row: &'a Row) -> Result<(&'a [u8], Cow<'a, [u8]>)> {
        self.check_width(row)?;
        let key = self.cell(row, self.key)?;
        ensure!(!is_blank(key), "the key, in column {}, is empty", self.label(self.key));
        let value = match self.value {
            Some(value) => self.cell(row, value)?.into(),
            None => self.rest(row)?,
        };
        Ok((key, value))
    }

    /// A cell too many or too few may have moved the others into the wrong columns.
    fn check_width(&mut self, row: &Row) -> Result<()> {
        let cells = row.cells.len();
        if !self.has_header() {
            let first = self.width;
            ensure!(
                cells == first,
                "the first row has {first} cells, and this one {cells}; {QUOTE_IT}"
            );
            return Ok(());
        }
        if cells < self.names.len() {
            let (row, column) = (row.shown(), self.label(cells));
            ensure!(
                self.takes_short_rows,
                "the row {row} ends before column {column}; --short-rows reads missing cells as empty"
            );
            return Ok(());
        }
        if let Some(extra) = row.cells.iter().skip(self.names.len()).find(|cell| !is_blank(cell)) {
            bail!("the cell {} is past the header's last column; {QUOTE_IT}", shown(extra));
        }
        let surplus = cells.saturating_sub(self.width);
        let usual = *self.surplus.get_or_insert(surplus);
        ensure!(
            surplus == usual,
            "the rows above have {} cells, and this one {cells}; {QUOTE_IT}",
            self.width + usual
        );
        Ok(())
    }

    fn cell<'a>(&self, row: &'a Row, at: usize) -> Result<&'a [u8]> {
        let text = as_text(row.cells.get(at).unwrap_or_default())?;
        Ok(if self.is_padded { text.trim_matches(' ') } else { text }.as_bytes())
    }

    /// The other cells: one as it is, or several as a row of CSV with as few quotes as can be.
    fn rest<'a>(&self, row: &'a Row) -> Result<Cow<'a, [u8]>> {
        let mut cells = Vec::new();
        for at in (0..self.names.len()).filter(|&at| at != self.key) {
            let cell = self.cell(row, at)?;
            if self.names[at].is_empty() {
                let column = self.label(at);
                ensure!(is_blank(cell), "column {column} has no name; name it, or use --value");
            } else {
                cells.push(cell);
            }
        }
        Ok(match cells[..] {
            [only] => only.into(),
            _ => cells.into_iter().map(quoted_if_needed).collect::<Vec<_>>().join(&b',').into(),
        })
    }

    fn label(&self, at: usize) -> String {
        self.names
            .get(at)
            .filter(|name| !name.is_empty())
            .map_or_else(|| (at + 1).to_string(), shown)
    }
}

fn quoted_if_needed(cell: &[u8]) -> Cow<'_, [u8]> {
    if memchr::memchr3(b',', b'"', b'\n', cell).is_none() {
        return cell.into();
    }
    let doubled = cell.split(|&byte| byte == b'"').collect::<Vec<_>>().join(&b"\"\""[..]);
    [b"\"", &doubled[..], b"\""].concat().into()
}
