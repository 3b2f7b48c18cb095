//! The ops that only version 1 logs.

use pagecache::Body;
use zerocopy::FromBytes;
use zerocopy::little_endian::{U32, U64};

use super::bitmap;
use super::list_page::ListPage;
use crate::format::ops::GARBLED;
use crate::format::{INLINE_BYTES_MAX, Malformed};

const APPEND: u8 = 7;
const REMOVE_ORDINALS: u8 = 8;
const ABSORB: u8 = 9;
const MARK_FREE: u8 = 10;
const MARK_USED: u8 = 11;

/// `None` if `op` is none of these.
#[inline]
pub(crate) fn name(op: &[u8]) -> Option<&'static str> {
    Some(match *op.first()? {
        APPEND => "list-append",
        REMOVE_ORDINALS => "list-remove",
        ABSORB => "list-absorb",
        MARK_FREE => "mark-free",
        MARK_USED => "mark-used",
        _ => return None,
    })
}

#[cold]
pub(crate) fn apply(op: &[u8], page: &mut Body, source: Option<&Body>) -> Result<(), Malformed> {
    let (&code, fields) = op.split_first().ok_or(GARBLED)?;
    match code {
        APPEND if fields.len() <= INLINE_BYTES_MAX => ListPage::of_mut(page)?.append(fields),
        REMOVE_ORDINALS => {
            ListPage::of_mut(page)?.remove(<[U64]>::ref_from_bytes(fields).map_err(|_| GARBLED)?)
        }
        ABSORB => ListPage::of_mut(page)?.absorb(ListPage::of_any_list(source.ok_or(GARBLED)?)?),
        MARK_FREE | MARK_USED => {
            let ([start, end], _) = <[U32; 2]>::read_from_prefix(fields).map_err(|_| GARBLED)?;
            bitmap::mark(page, start.get()..end.get(), code == MARK_FREE)
        }
        _ => Err(GARBLED),
    }
}
