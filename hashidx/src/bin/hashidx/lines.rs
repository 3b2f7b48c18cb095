//! Reading lines in bounded memory.

use std::io::{self, BufRead, Read};

/// Far more than an entry can take, even in hexadecimal.
pub const LINE_BYTES_MAX: usize = 64 << 10;

/// What ended a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum End {
    LineFeed,
    Input,
    /// The line goes on past [`LINE_BYTES_MAX`].
    Limit,
}

/// Makes `line` the next line without its line feed. Returns `None` at the end of the input.
pub fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> io::Result<Option<End>> {
    line.clear();
    Ok(match input.take(LINE_BYTES_MAX as u64 + 1).read_until(b'\n', line)? {
        0 => None,
        _ if line.pop_if(|last| *last == b'\n').is_some() => Some(End::LineFeed),
        bytes if bytes <= LINE_BYTES_MAX => Some(End::Input),
        _ => Some(End::Limit),
    })
}
