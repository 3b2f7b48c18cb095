//! One partition's use of one sieve.

use std::sync::Weak;

use datafusion::arrow::array::Array;
use datafusion::arrow::buffer::BooleanBuffer;

use super::Sieve;

/// A sieve that drops little rests for this many batches, and twice as long after each further try.
const REST_BATCHES_MIN: u32 = 16;
const REST_BATCHES_MAX: u32 = 256;

pub struct Sifter {
    sieve: Weak<Sieve>,
    rest_batches: u32,
    next_rest_batches: u32,
}

impl Sifter {
    pub async fn start(sieve: Weak<Sieve>) -> Self {
        if let Some(sieve) = sieve.upgrade() {
            sieve.await_tables().await;
        }
        Self { sieve, rest_batches: 0, next_rest_batches: REST_BATCHES_MIN }
    }

    /// The rows to keep; `None` for all.
    pub fn sift(&mut self, keys: &dyn Array) -> Option<BooleanBuffer> {
        if self.rest_batches > 0 {
            self.rest_batches -= 1;
            return None;
        }
        let sieve = self.sieve.upgrade()?;
        let try_sieve = || sieve.test(keys);
        let passed = try_sieve();
        // Filtering is a copy too.
        let drops_most = passed.as_ref().is_some_and(|it| it.count_set_bits() <= keys.len() / 2);
        let is_used = match &sieve.is_used_throughout {
            Some(verdict) => *verdict.get_or_init(|| drops_most),
            None => drops_most,
        };
        if is_used {
            self.next_rest_batches = REST_BATCHES_MIN;
            // Since this partition looked, another may have found the sieve whole and used it.
            return passed.or_else(try_sieve);
        }
        if passed.is_some() {
            self.rest_batches = self.next_rest_batches;
            self.next_rest_batches = REST_BATCHES_MAX.min(2 * self.rest_batches);
        }
        None
    }
}
