//! What a join reports: its counters, memory and layout.

/// What a table, and all probers of it, have done so far.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Rows of the build side.
    pub build_rows: u64,
    /// Rows of the probe side.
    pub probe_rows: u64,
    /// Rows returned.
    pub output_rows: u64,
    /// The most memory held at once, by the join's own account: rows, indexes, spill buffers and
    /// an allowance for each thread's scratch arrays.
    pub peak_memory_bytes: usize,
    /// Bytes written to spill files.
    pub spilled_bytes: u64,
    /// The most times that any row was partitioned; zero if nothing was spilled.
    pub spill_levels: u32,
    /// Partitions that were too large for memory and could not be split, and so were joined a
    /// chunk at a time.
    pub chunked_partitions: u64,
    /// The layout of the table. After a spill, that of the partition loaded last, if any yet.
    pub layout: Option<Layout>,
}

/// The memory of a table that was not spilled.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Footprint {
    /// The index, the Bloom filter that it may come to build, and the marks of one join.
    pub index_bytes: usize,
    /// The build rows; zero if the index holds all that is needed of them, and they were let go.
    /// Without a budget they are the batches as pushed, whose buffers may be larger.
    pub rows_bytes: usize,
}

/// How a table is laid out. It is chosen from the build side's keys.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Layout {
    /// No key repeats: cache lines of four keys with their values.
    Unique,
    /// Integer keys that fill their range, none repeated: an array of values.
    Dense,
    /// Keys repeat: cache lines of four keys, each leading to its values, which lie side by side.
    Unchained,
    /// Integer keys that fill their range and repeat: an array that leads to each key's values.
    DenseUnchained,
    /// Integer keys scattered over a modest range, none repeated: a bit for each integer of the
    /// range, and a value for each bit that is set.
    Ranked,
    /// Such keys that repeat: each bit that is set leads to its key's values.
    RankedUnchained,
    /// Linked lists of rows, in the reference arms.
    Chained,
}
