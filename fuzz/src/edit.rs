//! The changes that an input makes to valid bytes.

use arbitrary::Arbitrary;

use crate::specimen::HOT;

#[derive(Arbitrary, Debug)]
pub struct Edit {
    place: Place,
    action: Action,
}

/// Most bytes of a file are payload, so the places that hold structure get names of their own.
#[derive(Arbitrary, Clone, Copy, Debug)]
enum Place {
    Front(u8),
    /// After the key of a tree, where its stub is.
    Stub(u8),
    Anywhere(u16),
}

#[derive(Arbitrary, Debug)]
enum Action {
    Flip(u8),
    Add(i8),
    Put8(u8),
    Put16(u16),
    Put32(u32),
    Put64(u64),
    /// A page number that is likely to exist.
    Link(u8),
    /// A number just below a power of two.
    Extreme {
        below: u8,
        bytes: u8,
    },
    Copy {
        from: Place,
        bytes: u8,
    },
    Insert(u8),
    Delete(u8),
    Cut,
}

impl Place {
    fn within(self, bytes: &[u8]) -> usize {
        let offset = match self {
            Self::Front(offset) => offset.into(),
            Self::Stub(offset) => {
                let key = bytes.windows(HOT.len()).position(|window| window == HOT);
                key.map_or(0, |key| key + HOT.len()) + usize::from(offset % 32)
            }
            Self::Anywhere(offset) => offset.into(),
        };
        offset % (bytes.len() + 1)
    }
}

impl Edit {
    pub fn apply(&self, bytes: &mut Vec<u8>) {
        let at = self.place.within(bytes);
        let old = bytes.get(at).copied().unwrap_or(0);
        let new = match self.action {
            Action::Flip(bits) => vec![old ^ bits],
            Action::Add(amount) => vec![old.wrapping_add_signed(amount)],
            Action::Put8(number) => vec![number],
            Action::Put16(number) => number.to_le_bytes().into(),
            Action::Put32(number) => number.to_le_bytes().into(),
            Action::Put64(number) => number.to_le_bytes().into(),
            Action::Link(page) => u32::from(page % 64).to_le_bytes().into(),
            Action::Extreme { below, bytes } => {
                (u64::MAX - u64::from(below)).to_le_bytes()[..1 << (bytes % 4)].into()
            }
            Action::Copy { from, bytes: count } => {
                bytes[from.within(bytes)..].iter().take(count.into()).copied().collect()
            }
            Action::Insert(byte) => return bytes.insert(at, byte),
            Action::Delete(count) => {
                return drop(bytes.drain(at..bytes.len().min(at + usize::from(count))));
            }
            Action::Cut => return bytes.truncate(at),
        };
        bytes.splice(at..bytes.len().min(at + new.len()), new);
    }
}

/// A change to a series of records, frames or pages.
#[derive(Arbitrary, Debug)]
pub enum SeriesEdit {
    Change(u8, Edit),
    ChangeTwice(u8, Edit, Edit),
    Replace { from: u8, to: u8 },
    Extend { from: u8, to: u8 },
    Forge(u8, Vec<u8>),
}

impl SeriesEdit {
    pub fn apply(&self, series: &mut [Vec<u8>]) {
        let at = |choice: &u8| usize::from(*choice) % series.len();
        match self {
            Self::Change(which, edit) => edit.apply(&mut series[at(which)]),
            Self::ChangeTwice(which, first, second) => {
                let bytes = &mut series[at(which)];
                first.apply(bytes);
                second.apply(bytes);
            }
            Self::Replace { from, to } => series[at(to)] = series[at(from)].clone(),
            Self::Extend { from, to } => {
                // Cut short, or a run of these would double a member again and again.
                let more: Vec<_> = series[at(from)].iter().take(1 << 10).copied().collect();
                series[at(to)].extend(more);
            }
            Self::Forge(which, bytes) => series[at(which)] = bytes.clone(),
        }
    }
}

/// A copy of `series` with `edits` applied.
pub fn edited(series: &[Vec<u8>], edits: &[SeriesEdit]) -> Vec<Vec<u8>> {
    let mut series = series.to_vec();
    edits.iter().for_each(|edit| edit.apply(&mut series));
    series
}
