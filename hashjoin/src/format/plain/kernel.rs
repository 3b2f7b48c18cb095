//! Plain rows, as the join sees them.

use std::marker::PhantomData;
use std::ops::Range;
use std::sync::Arc;
use std::{fmt, mem};

use super::columns::Columns;
use super::packing::Packing;
use super::{Key, Matches, Rows};
use crate::extent::Extent;
use crate::format::{Built, Kernel, Keyed, Picked, Piece, RowRefs};
use crate::hash::{BytesHasher, Mixer};
use crate::index::Pairs;
use crate::limits::Limits;
use crate::role::Role;
use crate::{Format, JoinKind, JoinOptions, Result, Side};

pub(crate) type Filter = Arc<dyn Fn(u64, u64) -> bool + Send + Sync>;

/// The [`Format`] of rows that are a key of type `K` and a `u64`.
pub struct Plain<K: ?Sized> {
    hasher: BytesHasher,
    filter: Option<Filter>,
    kind: JoinKind,
    build_side: Side,
    nulls_equal: bool,
    key: PhantomData<fn(&K)>,
}

impl<K: ?Sized> fmt::Debug for Plain<K> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Plain<{}>", std::any::type_name::<K>())
    }
}

impl<K: Key + ?Sized> Plain<K> {
    pub(crate) fn new(options: &JoinOptions, mixer: Mixer, filter: Option<Filter>) -> Self {
        let &JoinOptions { kind, build_side, nulls_equal, .. } = options;
        let hasher = BytesHasher::new(mixer);
        Self { hasher, filter, kind, build_side, nulls_equal, key: PhantomData }
    }

    #[inline]
    pub(crate) fn word(&self, key: &K) -> u64 {
        if K::IS_WORD { key.word() } else { self.hasher.word(key.bytes()) }
    }

    fn piece(&self, mut rows: Columns) -> Piece<Self> {
        let live = (rows.has_nulls() && !self.nulls_equal).then(|| {
            let mut live = Vec::with_capacity(rows.len());
            live.extend((0..rows.len() as u32).filter(|&row| !rows.is_null(row as usize)));
            live
        });
        let live_bytes = live.as_ref().map_or(0, |_| rows.len() * size_of::<u32>());
        let bytes = rows.shrink() + live_bytes + self.piece_overhead_bytes();
        // Output has a value and a flag for each side, whatever the key.
        Piece { rows, live, bytes, row_bytes: size_of::<u64>() + 1 }
    }

    /// The caller's value of the build row behind an index's value.
    #[inline]
    pub(crate) fn own_value(built: &Built<Self>, value: u64) -> u64 {
        let Some(refs) = built.refs else { return value };
        let own = |(piece, row): (usize, usize)| built.pieces[piece].rows.values[row];
        built.packing.map_or_else(|| own(refs.locate(value)), |packing| packing.read(value))
    }

    /// Whether that row has this key, given that their words agree.
    #[inline]
    pub(crate) fn has_key(built: &Built<Self>, value: u64, key: Option<&[u8]>) -> bool {
        let has = |(piece, row): (usize, usize)| built.pieces[piece].rows.key(row) == key;
        built.refs.is_none_or(|refs| has(refs.locate(value)))
    }
}

impl<K: Key + ?Sized> Format for Plain<K> {}

impl<K: Key + ?Sized> Kernel for Plain<K> {
    type Batch = Rows<K>;
    type Output = Matches;
    type Rows = Columns;
    type Pending = Columns;
    type Packing = Option<Packing>;

    const HAS_OWN_VALUES: bool = true;

    const HAS_LOOKUP: bool = true;

    fn is_exact(&self) -> bool {
        K::IS_WORD && !self.nulls_equal
    }

    fn has_filter(&self) -> bool {
        self.filter.is_some()
    }

    fn key_count(&self) -> usize {
        1
    }

    fn piece_overhead_bytes(&self) -> usize {
        // A vector of pieces may be three times its length while it grows.
        3 * size_of::<Piece<Self>>()
    }

    fn key_row_bytes(&self) -> usize {
        size_of::<u32>()
    }

    fn check(&self, _: Role, batch: &Rows<K>) -> Result<usize> {
        Ok(batch.len())
    }

    fn cut(
        &self,
        role: Role,
        batch: &Rows<K>,
        rows: Range<usize>,
        limits: &Limits,
    ) -> Result<Piece<Self>> {
        let first = |len| rows.start..rows.start + len;
        let len = limits.fit(role, rows.len(), |len| batch.columns.weigh(first(len)))?;
        let mut columns = Columns::concat(&[(&batch.columns, first(len))]);
        columns.hash_keys(&self.hasher);
        Ok(self.piece(columns))
    }

    fn seal(&self, mut pending: Columns) -> Option<Piece<Self>> {
        pending.hash_keys(&self.hasher);
        (pending.len() > 0).then(|| self.piece(pending))
    }

    fn keep(&self, mut piece: Piece<Self>, _: bool, needs_refs: bool) -> Result<Piece<Self>> {
        if needs_refs {
            piece.rows.value_extent = Extent::of(piece.rows.values.iter().map(|&it| it as i64));
        }
        Ok(piece)
    }

    fn extend_key_ranges(
        &self,
        piece: &Piece<Self>,
        mut words: Extent<i64>,
        keys: &mut [Extent<i128>],
    ) {
        if self.nulls_equal && piece.rows.has_nulls() {
            let rows = (0..piece.len()).filter(|&row| !piece.rows.is_null(row));
            words = Extent::of(rows.map(|row| piece.rows.words()[row] as i64));
        }
        self.extend_key_ranges_by_words(words, keys);
    }

    fn extend_key_ranges_by_words(&self, words: Extent<i64>, keys: &mut [Extent<i128>]) {
        keys[0].add(words.widened());
    }

    fn pack(&self, pieces: &[Piece<Self>], needs_refs: bool) -> (Option<Packing>, Option<RowRefs>) {
        let refs = needs_refs.then(|| RowRefs::new(pieces));
        let extents = pieces.iter().map(|piece| piece.rows.value_extent);
        (refs.and_then(|refs| Packing::new(extents, refs)), refs)
    }

    fn values(&self, built: &Built<Self>, piece: usize, rows: Range<usize>, into: &mut Vec<u64>) {
        let (start, own) = (into.len(), &built.pieces[piece].rows.values[rows.clone()]);
        let Some(refs) = built.refs else { return into.extend_from_slice(own) };
        refs.append(piece, rows, into);
        if let Some(packing) = built.packing {
            packing.write(own, &mut into[start..]);
        }
    }

    fn retain_equal(&self, built: &Built<Self>, probe: &Piece<Self>, pairs: &mut Pairs) {
        pairs.retain(|_, row, value| Self::has_key(built, value, probe.rows.key(row as usize)));
    }

    fn retain_filtered(
        &self,
        built: &Built<Self>,
        probe: &Piece<Self>,
        pairs: &mut Pairs,
    ) -> Result<()> {
        let Some(filter) = &self.filter else { return Ok(()) };
        pairs.retain(|_, row, value| {
            let (build, probe) = (Self::own_value(built, value), probe.rows.values[row as usize]);
            if self.build_side == Side::Left { filter(build, probe) } else { filter(probe, build) }
        });
        Ok(())
    }

    fn output(&self, built: &Built<Self>, picked: Picked<'_, Self>) -> Result<Matches> {
        let present = picked.build_present();
        let build = picked.build.map(|values| {
            if built.refs.is_none() && present.is_none() {
                return values.to_vec();
            }
            let own = |(at, &value): (usize, &u64)| match present {
                Some(present) if !present[at] => 0,
                _ => Self::own_value(built, value),
            };
            values.iter().enumerate().map(own).collect()
        });
        let probe = picked.probe.map(|(piece, rows)| {
            let values = &*piece.rows.values;
            rows.iter().map(|&row| values[row as usize]).collect()
        });
        let mut matches = Matches {
            len: picked.len,
            left: build,
            right: probe,
            missing: present.map(|present| (self.build_side, present.to_vec())),
            marks: picked.matched.filter(|_| matches!(self.kind, JoinKind::Mark(_))).map(Vec::from),
        };
        if self.build_side == Side::Right {
            mem::swap(&mut matches.left, &mut matches.right);
        }
        Ok(matches)
    }

    fn reorder(&self, _: Role, piece: &Piece<Self>, order: &[u32]) -> Result<(Columns, usize)> {
        let mut rows = piece.rows.select(order);
        let bytes = rows.shrink() + self.piece_overhead_bytes();
        Ok((rows, bytes))
    }

    fn weigh(&self, _: Role, rows: &Columns, range: Range<usize>) -> usize {
        rows.weigh(range)
    }

    fn encode(
        &self,
        _: Role,
        parts: &[(&Columns, Range<usize>)],
        into: &mut Vec<u8>,
    ) -> Result<()> {
        Columns::concat(parts).encode(into);
        Ok(())
    }

    fn decode(&self, _: Role, block: Vec<u8>) -> Result<Piece<Self>> {
        Ok(self.piece(Columns::decode(&block)))
    }
}
