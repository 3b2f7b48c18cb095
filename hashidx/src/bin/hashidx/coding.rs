//! `--hex`.

use std::borrow::Cow;

use anyhow::{Context, Result};

use crate::output::shown;

/// How a key or a value is spelled.
#[derive(Clone, Copy, Debug, clap::Args)]
pub struct Coding {
    /// Keys and values are in hexadecimal, which carries any bytes
    #[arg(long)]
    pub hex: bool,
}

impl Coding {
    pub const HEX: Self = Self { hex: true };

    /// `what` names the field in an error.
    pub fn decode<'a>(self, what: &str, text: &'a [u8]) -> Result<Cow<'a, [u8]>> {
        if !self.hex {
            return Ok(text.into());
        }
        let context = || format!("the {what} {} is not pairs of hexadecimal digits", shown(text));
        hex::decode(text).ok().map(Cow::from).with_context(context)
    }

    pub fn encode(self, bytes: &[u8]) -> Cow<'_, [u8]> {
        if self.hex { hex::encode(bytes).into_bytes().into() } else { bytes.into() }
    }
}
