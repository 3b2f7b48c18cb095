//! The seam between the join, which sees only words and row numbers, and a form of rows. The
//! forms know nothing of the join.

#[cfg(feature = "arrow")]
pub mod arrow;
pub mod plain;

use std::fmt::Debug;
use std::ops::Range;

use crate::Result;
use crate::extent::Extent;
use crate::index::Pairs;
use crate::limits::Limits;
use crate::role::{Role, RowCounts};

/// A form of rows: [`Plain`](crate::plain::Plain), or `Arrow` with the feature `arrow`. It cannot
/// be implemented outside this crate.
///
/// `F::Batch` is what is pushed in and `F::Output` is what comes out:
/// [`Rows`](crate::plain::Rows) and [`Matches`](crate::plain::Matches), or record batches.
pub trait Format: Kernel {}

/// What the join asks of a form of rows.
pub trait Kernel: Debug + Send + Sync + Sized + 'static {
    type Batch: Send;
    type Output: Send;
    /// The contents of a piece.
    type Rows: Keyed + Debug + Send + Sync;
    /// Build rows that arrived one at a time, and are not yet a piece.
    type Pending: Default + Send;
    /// How an index's values describe the build rows.
    type Packing: Clone + Debug + Send + Sync;

    /// Whether each row brings the value that an index would hold for it.
    const HAS_OWN_VALUES: bool;

    /// Whether a table gives out all rows of a key on request, whatever the kind of join.
    const HAS_LOOKUP: bool;

    /// Whether equal words prove equal keys.
    fn is_exact(&self) -> bool;

    fn has_filter(&self) -> bool;

    fn key_count(&self) -> usize;

    /// The memory of a piece without rows.
    fn piece_overhead_bytes(&self) -> usize;

    /// The most memory that a row of a piece takes beyond its encoded form.
    fn key_row_bytes(&self) -> usize;

    /// Checks a batch, and counts its rows.
    fn check(&self, role: Role, batch: &Self::Batch) -> Result<usize>;

    /// Makes a piece of the first few of `rows`.
    fn cut(
        &self,
        role: Role,
        batch: &Self::Batch,
        rows: Range<usize>,
        limits: &Limits,
    ) -> Result<Piece<Self>>;

    /// Makes a piece of the rows, if there are any.
    fn seal(&self, pending: Self::Pending) -> Option<Piece<Self>>;

    /// Readies a build piece to be kept. If `owned`, it must pin no memory beyond its own.
    /// `needs_refs` is what [`Kernel::pack`] will be told.
    fn keep(&self, piece: Piece<Self>, owned: bool, needs_refs: bool) -> Result<Piece<Self>>;

    /// Extends each key's range to cover `piece`, the extent of whose live words is `words`.
    fn extend_key_ranges(&self, piece: &Piece<Self>, words: Extent<i64>, keys: &mut [Extent<i128>]);

    /// The same for rows of which only the words are known, where [`Kernel::HAS_OWN_VALUES`].
    fn extend_key_ranges_by_words(&self, _words: Extent<i64>, _keys: &mut [Extent<i128>]) {}

    /// Decides what the values hold. They must hold a row reference if `needs_refs`.
    fn pack(&self, pieces: &[Piece<Self>], needs_refs: bool) -> (Self::Packing, Option<RowRefs>);

    /// The memory that a packing takes of its own.
    fn packing_bytes(_packing: &Self::Packing) -> usize {
        0
    }

    /// Does one piece's part of the packing's work, unless that is done. Any thread may call it.
    fn complete_packing(_built: &Built<Self>, _piece: usize) {}

    /// Appends the value of each of `rows`.
    fn values(&self, built: &Built<Self>, piece: usize, rows: Range<usize>, into: &mut Vec<u64>);

    /// Drops the pairs whose keys differ.
    fn retain_equal(&self, built: &Built<Self>, probe: &Piece<Self>, pairs: &mut Pairs);

    /// Drops the pairs that the residual filter rejects.
    fn retain_filtered(
        &self,
        built: &Built<Self>,
        probe: &Piece<Self>,
        pairs: &mut Pairs,
    ) -> Result<()>;

    fn output(&self, built: &Built<Self>, picked: Picked<'_, Self>) -> Result<Self::Output>;

    /// Copies the rows in `order`, to be spilled, and gives the copy's size.
    fn reorder(
        &self,
        role: Role,
        piece: &Piece<Self>,
        order: &[u32],
    ) -> Result<(Self::Rows, usize)>;

    /// The bytes of some of the rows.
    fn weigh(&self, role: Role, rows: &Self::Rows, range: Range<usize>) -> usize;

    /// Appends `parts`, joined end to end, in a form that [`Kernel::decode`] reads.
    fn encode(
        &self,
        role: Role,
        parts: &[(&Self::Rows, Range<usize>)],
        into: &mut Vec<u8>,
    ) -> Result<()>;

    /// Reads a block that has passed its checksum.
    fn decode(&self, role: Role, block: Vec<u8>) -> Result<Piece<Self>>;
}

pub trait Keyed {
    /// The word of each row's key.
    fn words(&self) -> &[u64];

    /// Each row's value, where [`Kernel::HAS_OWN_VALUES`].
    fn own_values(&self) -> &[u64] {
        &[]
    }
}

/// A bounded run of one side's rows.
#[derive(Debug)]
pub struct Piece<F: Kernel> {
    pub rows: F::Rows,
    /// The rows that can match, ascending, unless all can. The others have a NULL key.
    pub live: Option<Vec<u32>>,
    pub bytes: usize,
    /// The bytes of the widest row, where there is a budget.
    pub row_bytes: usize,
}

impl<F: Kernel> Piece<F> {
    pub fn len(&self) -> usize {
        self.rows.words().len()
    }

    pub fn counts(&self) -> RowCounts {
        let live = self.live.as_ref().map_or(self.len(), Vec::len);
        RowCounts { rows: self.len() as u64, null_keys: (self.len() - live) as u64 }
    }

    pub fn has_null_key(&self, row: usize) -> bool {
        self.live.as_ref().is_some_and(|live| live.binary_search(&(row as u32)).is_err())
    }

    /// Calls `visit` with the words of the live rows, a slice at a time.
    pub fn live_words(&self, mut visit: impl FnMut(&[u64])) {
        let words = self.rows.words();
        let Some(live) = &self.live else { return visit(words) };
        for rows in live.chunks(1024) {
            visit(&rows.iter().map(|&row| words[row as usize]).collect::<Vec<_>>());
        }
    }
}

/// The build rows behind one index.
#[derive(Debug)]
pub struct Built<F: Kernel> {
    /// Once the index is linked, empty unless there are `refs`.
    pub pieces: Vec<Piece<F>>,
    pub packing: F::Packing,
    pub refs: Option<RowRefs>,
}

/// How the low bits of a value name a build row.
#[derive(Clone, Copy, Debug)]
pub struct RowRefs {
    row_bits: u32,
    pub bits: u32,
}

impl RowRefs {
    pub fn new<F: Kernel>(pieces: &[Piece<F>]) -> Self {
        let bits_for = |count: usize| count.next_power_of_two().trailing_zeros();
        let row_bits = bits_for(pieces.iter().map(Piece::len).max().unwrap_or(0));
        Self { row_bits, bits: row_bits + bits_for(pieces.len()) }
    }

    pub fn append(self, piece: usize, rows: Range<usize>, into: &mut Vec<u64>) {
        into.extend(rows.map(|row| (piece as u64) << self.row_bits | row as u64));
    }

    /// The piece, and the row in it.
    #[inline]
    pub fn locate(self, value: u64) -> (usize, usize) {
        let reference = value & ((1 << self.bits) - 1);
        ((reference >> self.row_bits) as usize, (reference & ((1 << self.row_bits) - 1)) as usize)
    }
}

/// The rows of one output batch. A side that is `None` is NULL throughout, or not returned.
#[derive(Debug)]
pub struct Picked<'a, F: Kernel> {
    pub len: usize,
    pub probe: Option<(&'a Piece<F>, &'a [u32])>,
    pub build: Option<&'a [u64]>,
    /// Whether each row matched. Where both sides are given, a row that did not has no build side.
    pub matched: Option<&'a [bool]>,
}

impl<'a, F: Kernel> Picked<'a, F> {
    /// For each row, whether its build side is there, unless that holds for all.
    pub fn build_present(&self) -> Option<&'a [bool]> {
        self.matched.filter(|matched| self.probe.is_some() && matched.contains(&false))
    }
}
