//! The names of columns and of JSON fields.

use anyhow::{Result, bail};

use crate::output::shown;

const NAMES_LISTED_MAX: usize = 50;

/// What `--key` and `--value` ask for. Without `value`, the value is the rest of the row.
#[derive(Debug)]
pub struct Pick {
    pub key: Name,
    pub value: Option<Name>,
}

impl Pick {
    pub fn names(&self) -> impl Iterator<Item = &Name> {
        [&self.key].into_iter().chain(&self.value)
    }
}

/// A name that matches whatever its case, and whatever spaces are around it.
#[derive(Clone, Debug)]
pub struct Name(String);

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self(name.trim().to_owned())
    }
}

impl AsRef<[u8]> for Name {
    fn as_ref(&self) -> &[u8] {
        self.0.as_bytes()
    }
}

impl Name {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn matches(&self, other: impl AsRef<[u8]>) -> bool {
        // Upper case, so that "STRASSE" matches "Straße".
        fn folded(name: &str) -> impl Iterator<Item = char> {
            name.trim().chars().flat_map(char::to_uppercase)
        }
        str::from_utf8(other.as_ref()).is_ok_and(|other| folded(&self.0).eq(folded(other)))
    }

    /// Its one place in `names`, where a match of the same case wins. `what` they name is for errors.
    pub fn position(&self, what: &str, names: &[impl AsRef<[u8]>]) -> Result<usize> {
        let mut places: Vec<_> = (0..names.len()).filter(|&at| self.matches(&names[at])).collect();
        let is_exact = |&at: &usize| names[at].as_ref().trim_ascii() == self.as_ref();
        if places.iter().any(is_exact) {
            places.retain(is_exact);
        }
        match places[..] {
            [only] => Ok(only),
            [] => bail!("no {what} {} among {}", shown(self), listed(names)),
            [first, second, ..] => bail!(
                "{what}s {} and {} are both named {}; rename one",
                first + 1,
                second + 1,
                shown(self)
            ),
        }
    }
}

/// The names that are not empty, for a message.
pub fn listed(names: impl IntoIterator<Item: AsRef<[u8]>>) -> String {
    let mut names = names.into_iter().filter(|name| !name.as_ref().is_empty()).map(shown);
    let mut list: Vec<_> = names.by_ref().take(NAMES_LISTED_MAX).collect();
    list.extend(names.next().map(|_| "...".to_owned()));
    if list.is_empty() { "none".to_owned() } else { list.join(", ") }
}
