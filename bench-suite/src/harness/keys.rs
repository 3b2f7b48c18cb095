//! The user's own keys.

use std::fmt;
use std::fs::File;
use std::io::Read;
use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytesBuilder;

const UTF8_BOM: &[u8] = b"\xEF\xBB\xBF";

/// The lines of the `--keys` file, in order and with repeats. There is at least one, and none is
/// empty. Clones share the bytes.
#[derive(Clone)]
pub struct Keys(Arc<Lines>);

struct Lines {
    text: Vec<u8>,
    spans: Vec<Range<usize>>,
}

impl Keys {
    pub(crate) fn read(path: &Path) -> Result<Self> {
        let keys = File::open(path).map_err(anyhow::Error::from).and_then(Self::parse);
        keys.with_context(|| format!("cannot read keys from {}", path.display()))
    }

    fn parse(file: impl Read) -> Result<Self> {
        let mut text = Vec::new();
        DecodeReaderBytesBuilder::new().utf8_passthru(true).build(file).read_to_end(&mut text)?;
        let mut spans = Vec::new();
        let mut start = 0;
        for line in text.split(|&byte| byte == b'\n' || byte == b'\r') {
            let end = start + line.len();
            // On any line, because files that were joined keep their marks.
            let key = line.strip_prefix(UTF8_BOM).unwrap_or(line);
            if !key.trim_ascii().is_empty() {
                spans.push(end - key.len()..end);
            }
            start = end + 1;
        }
        ensure!(!text.is_empty(), "the file is empty; write one key a line");
        ensure!(!spans.is_empty(), "the file has only blank lines; write one key a line");
        Ok(Self(Arc::new(Lines { text, spans })))
    }

    /// The number of keys, repeats included.
    #[expect(clippy::len_without_is_empty, reason = "there is always a key")]
    pub fn len(&self) -> usize {
        self.0.spans.len()
    }

    /// The key at `index`.
    ///
    /// # Panics
    /// If `index` is not below [`len`](Self::len).
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.0.text[self.0.spans[index].clone()]
    }

    /// All keys, in the file's order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }
}

impl fmt::Debug for Keys {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Keys").field("len", &self.len()).finish()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &[u8]) -> Result<Vec<Vec<u8>>> {
        Ok(Keys::parse(text)?.iter().map(<[u8]>::to_vec).collect())
    }

    #[test]
    fn line_ends_marks_and_blank_lines_change_nothing() {
        for text in [
            "ada\nZoë b\nada\n",
            "ada\nZoë b\nada",
            "ada\r\nZoë b\r\nada\r\n",
            "ada\rZoë b\rada\r",
            "\u{feff}ada\r\nZoë b\n\u{feff}ada\n",
            "\u{feff}\n\nada\n \t\nZoë b\r\n\r\nada\n\n",
        ] {
            let expected = ["ada", "Zoë b", "ada"].map(str::as_bytes);
            assert_eq!(parse(text.as_bytes()).unwrap(), expected, "{text:?}");
        }
    }

    #[test]
    fn a_byte_order_mark_says_how_to_decode() {
        for bytes_of in [u16::to_le_bytes, u16::to_be_bytes] {
            let text: Vec<_> = "\u{feff}Zoë\r\n語\r\n".encode_utf16().flat_map(bytes_of).collect();
            assert_eq!(parse(&text).unwrap(), ["Zoë", "語"].map(str::as_bytes));
        }
    }

    #[test]
    fn keys_keep_their_bytes() {
        assert_eq!(parse(b" a \nZo\xEB\n").unwrap(), [b" a ", b"Zo\xEB"]);
    }

    #[test]
    fn a_useless_file_is_refused_with_the_cause() {
        for (text, cause) in [(&b""[..], "is empty"), (b"\xEF\xBB\xBF\r\n \n", "only blank lines")]
        {
            let message = parse(text).unwrap_err().to_string();
            assert!(message.contains(cause), "{text:?}: {message}");
        }
    }
}
