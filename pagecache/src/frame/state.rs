//! The bits of a frame's state word.

/// The number of shared holders. Its top bit means that no more fit.
pub(super) const READERS: u64 = (1 << 24) - 1;
pub(super) const READER: u64 = 1;
pub(super) const READERS_FULL: u64 = 1 << 23;
pub(super) const EXCLUSIVE: u64 = 1 << 24;
/// Somebody may be asleep, waiting for the latch.
pub(super) const PARKED: u64 = 1 << 25;
/// The frame holds the page that its tag names.
pub(super) const LABELLED: u64 = 1 << 26;
pub(super) const READ_ONLY: u64 = 1 << 27;
pub(super) const DIRTY: u64 = 1 << 28;
/// A copy of the page is on its way to the disk.
pub(super) const WRITING: u64 = 1 << 29;
/// The frame has an entry in the probation queue.
pub(super) const QUEUED: u64 = 1 << 30;
/// How many more passes of the clock the page survives.
pub(super) const USAGE: u64 = CREDIT_MAX * USE;
pub(super) const USE: u64 = 1 << 31;
pub(super) const CREDIT_MAX: u64 = 3;
/// The number of waiters who go before everybody else. Its top bit means that no more fit.
pub(super) const IMPATIENTS: u64 = HIT - IMPATIENT;
pub(super) const IMPATIENT: u64 = 1 << 33;
pub(super) const IMPATIENTS_FULL: u64 = HIT >> 1;
/// Hits not yet moved to the pool's counter. The top bit sends the next one down the slow path.
pub(super) const HITS: u64 = !(HIT - 1);
pub(super) const HIT: u64 = 1 << 50;
pub(super) const HITS_FULL: u64 = 1 << 63;

/// The state word at one moment.
#[derive(Clone, Copy)]
pub(crate) struct State(pub(super) u64);

impl State {
    /// Somebody holds the latch or waits for it.
    pub(crate) fn is_latched(self) -> bool {
        self.0 & (READERS | EXCLUSIVE | PARKED | IMPATIENTS) != 0
    }

    pub(crate) fn is_labelled(self) -> bool {
        self.0 & LABELLED != 0
    }

    pub(crate) fn is_read_only(self) -> bool {
        self.0 & READ_ONLY != 0
    }

    #[inline]
    pub(crate) fn is_dirty(self) -> bool {
        self.0 & DIRTY != 0
    }

    pub(crate) fn is_writing(self) -> bool {
        self.0 & WRITING != 0
    }

    pub(crate) fn is_queued(self) -> bool {
        self.0 & QUEUED != 0
    }

    pub(crate) fn hits(self) -> u64 {
        self.0 / HIT
    }

    /// How often the page was used lately, up to three.
    pub(crate) fn credit(self) -> u64 {
        ((self.0 & USAGE) / USE + self.hits()).min(CREDIT_MAX)
    }
}
