//! JSON Lines: an object on each line.

use std::fmt;
use std::io::Write;

use anyhow::{Context, Result, anyhow, bail, ensure};
use hashidx::Snapshot;
use serde::de::{Deserialize, Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use super::entries::{Sink, scan};
use super::names::{Name, Pick, listed};
use super::text::{LINE_BYTES_MAX, Lines, Text, as_text, is_blank};
use crate::coding::Coding;
use crate::output::shown;

/// An object, or an array of them, which is refused with the cure.
pub fn starts_json(text: &[u8]) -> bool {
    starts_object(text.trim_ascii_start().strip_prefix(b"[").unwrap_or(text))
}

fn starts_object(text: &[u8]) -> bool {
    let inside = text.trim_ascii_start().strip_prefix(b"{").map(<[u8]>::trim_ascii_start);
    matches!(inside, Some([b'"' | b'}', ..]))
}

pub fn read(
    text: Text<'_>,
    pick: Option<&Pick>,
    coding: Coding,
    sink: &mut Sink<'_>,
) -> Result<()> {
    Lines::new(text.into_reader(), LINE_BYTES_MAX).visit(check_start, |line| {
        if is_blank(line) {
            return Ok(());
        }
        let object = Object::parse(line)?;
        let (key, value) = match pick {
            Some(pick) => object.picked(pick, coding)?,
            None => object.dumped(coding)?,
        };
        sink(&key, &value)
    })
}

fn check_start(line: &[u8]) -> Result<()> {
    ensure!(
        starts_object(line),
        "{} is not a JSON object on one line; `jq -c .` puts each on a line, and `jq -c '.[]'` \
         those of an array",
        shown(line)
    );
    Ok(())
}

pub fn write(snapshot: &Snapshot, coding: Coding, out: &mut impl Write) -> Result<()> {
    let field = |name: &str, bytes: &[u8]| match as_plain_text(bytes).filter(|_| !coding.hex) {
        Some(text) => format!("\"{name}\":{}", quoted(text)),
        None => format!("\"{name}_hex\":\"{}\"", hex::encode(bytes)),
    };
    scan(snapshot, "dumping", &mut |key, value| {
        Ok(writeln!(out, "{{{},{}}}", field("key", key), field("value", value))?)
    })
}

/// Text that `read` takes, and that escapes make no longer than hexadecimal would.
fn as_plain_text(bytes: &[u8]) -> Option<&str> {
    let is_plain = |c: char| c != char::REPLACEMENT_CHARACTER && (c >= ' ' || "\t\n\r".contains(c));
    str::from_utf8(bytes).ok().filter(|text| text.chars().all(is_plain))
}

/// The fields of a line, in order and with repeats.
#[derive(Default)]
struct Object<'a> {
    names: Vec<String>,
    values: Vec<&'a RawValue>,
}

impl<'a> Object<'a> {
    fn parse(line: &'a [u8]) -> Result<Self> {
        let text = as_text(line)?;
        check_start(line)?;
        serde_json::from_str(text)
            .map_err(|error| anyhow!("bad JSON at column {}: {}", error.column(), cause(&error)))
    }

    fn picked(&self, pick: &Pick, coding: Coding) -> Result<(Vec<u8>, Vec<u8>)> {
        let position = |name: &Name| name.position("field", &self.names);
        let key = position(&pick.key)?;
        let value = match &pick.value {
            Some(name) => self.bytes("value", position(name)?, coding)?,
            None => self.without(key)?.into_bytes(),
        };
        Ok((self.bytes("key", key, coding)?, value))
    }

    /// The entry of an object as `write` makes them.
    fn dumped(&self, coding: Coding) -> Result<(Vec<u8>, Vec<u8>)> {
        let find = |what: &str| {
            self.names.iter().enumerate().find_map(|(at, name)| match name.strip_prefix(what) {
                Some("") => Some(self.bytes(what, at, coding)),
                Some("_hex") => Some(self.bytes(what, at, Coding::HEX)),
                _ => None,
            })
        };
        match (self.names.len(), find("key"), find("value")) {
            (2, Some(key), Some(value)) => Ok((key?, value?)),
            _ => bail!(
                "the fields are {}; pick with --key NAME and --value NAME, or read literal lines \
                 with `--format lines`",
                listed(&self.names)
            ),
        }
    }

    /// The field `at` as a key or a value: the text of a string, or else its JSON.
    fn bytes(&self, what: &str, at: usize, coding: Coding) -> Result<Vec<u8>> {
        let json = self.values[at].get();
        ensure!((what, json) != ("key", "null"), "the key {} is null", shown(&self.names[at]));
        let text = if json.starts_with('"') { split_string(json)?.0 } else { compact(json)? };
        Ok(coding.decode(what, text.as_bytes())?.into_owned())
    }

    /// The other fields, sorted, since their order means nothing.
    fn without(&self, key: usize) -> Result<String> {
        let mut others: Vec<_> = self.names.iter().zip(&self.values).collect();
        others.remove(key);
        others.sort_by_key(|&(name, _)| name);
        let mut fields = Vec::new();
        for (name, value) in others {
            fields.push(format!("{}:{}", quoted(name), compact(value.get())?));
        }
        Ok(format!("{{{}}}", fields.join(",")))
    }
}

impl<'de> Deserialize<'de> for Object<'de> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_map(Self::default())
    }
}

impl<'de> Visitor<'de> for Object<'de> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut fields: A) -> Result<Self, A::Error> {
        while let Some((name, value)) = fields.next_entry()? {
            self.names.push(name);
            self.values.push(value);
        }
        Ok(self)
    }
}

/// Valid `json` without white space or needless escapes. Parsing it would round its numbers.
fn compact(mut json: &str) -> Result<String> {
    let mut compact = String::with_capacity(json.len());
    loop {
        let (between, from_string) = json.split_at(json.find('"').unwrap_or(json.len()));
        compact.extend(between.split_ascii_whitespace());
        if from_string.is_empty() {
            return Ok(compact);
        }
        let (text, rest) = split_string(from_string)?;
        compact.push_str(&quoted(&text));
        json = rest;
    }
}

/// The text of the string that `json` starts with, and what follows it.
fn split_string(json: &str) -> Result<(String, &str)> {
    let mut strings = serde_json::Deserializer::from_str(json).into_iter();
    let text = strings.next().and_then(Result::ok);
    let text = text.with_context(|| format!("{} has half of a surrogate pair", shown(json)))?;
    Ok((text, &json[strings.byte_offset()..]))
}

fn quoted(text: &str) -> String {
    serde_json::to_string(text).expect("all text is a JSON string")
}

/// The message without its place, in which every line is line 1.
fn cause(error: &serde_json::Error) -> String {
    error.to_string().replace(&format!(" at line 1 column {}", error.column()), "")
}
