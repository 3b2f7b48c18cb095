//! One partition's use of one sieve.

use std::sync::Weak;

use datafusion::arrow::array::Array;
use datafusion::arrow::buffer::BooleanBuffer;

use super::Sieve;
use super::bits::KeyBits;

/// A sieve that drops little is tried again after this many batches.
const REST_BATCHES: u32 = 16;

pub struct Sifter {
    sieve: Weak<Sieve>,
    rest_batches: u32,
}

impl Sifter {
    pub async fn start(sieve: Weak<Sieve>) -> Self {
        if let Some(sieve) = sieve.upgrade() {
            sieve.await_tables().await;
        }
        Self { sieve, rest_batches: 0 }
    }

    /// The rows to keep; `None` for all.
    pub fn sift(&mut self, keys: &dyn Array) -> Option<BooleanBuffer> {
        if self.rest_batches > 0 {
            self.rest_batches -= 1;
            return None;
        }
        let sieve = self.sieve.upgrade()?;
        let try_sieve = || sieve.whole.get().and_then(|bits| Some(test(bits.as_ref()?, keys)));
        let passed = try_sieve();
        // Filtering is a copy too.
        let drops_most = passed.as_ref().is_some_and(|it| it.count_set_bits() <= keys.len() / 2);
        let is_used = match &sieve.is_used_throughout {
            Some(verdict) => *verdict.get_or_init(|| drops_most),
            None => drops_most,
        };
        if is_used {
            // Since this partition looked, another may have found the sieve whole and used it.
            return passed.or_else(try_sieve);
        }
        if passed.is_some() {
            self.rest_batches = REST_BATCHES;
        }
        None
    }
}

/// NULLs never pass, whatever lies under them.
fn test(bits: &KeyBits, keys: &dyn Array) -> BooleanBuffer {
    let passed = bits.test(keys);
    match keys.nulls() {
        Some(nulls) => &passed & nulls.inner(),
        None => passed,
    }
}
