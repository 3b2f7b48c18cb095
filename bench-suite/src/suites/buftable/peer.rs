//! Other concurrent maps in the table's place.

use anyhow::{Result, ensure};

use super::input::{Input, Tag};
use super::operations::{Calls, Operation};
use crate::harness::{Lazy, Run, Sample};

/// A concurrent map from tag to frame.
pub trait Map: Sync + 'static {
    /// An empty map with room for `entries`.
    fn with_capacity(entries: usize) -> Self;

    /// One thread's access for a whole run, so that a map pins its epoch only once.
    fn handle(&self) -> impl Calls<Key = Tag>;
}

/// One operation on the pages of one pool.
#[derive(Clone, Debug)]
pub struct Workload {
    pub(super) input: Lazy<Input>,
    pub(super) operation: Operation,
    pub(super) ops: usize,
    pub(super) threads: usize,
}

impl Workload {
    /// The body of an arm that does it on an `M`.
    pub fn arm<M: Map>(&self) -> impl Fn(&Run) -> Result<Sample> + use<M> {
        let Self { input, operation, ops, threads } = self.clone();
        let source = input.clone();
        let map = Lazy::new(move |run| filled::<M>(source.get(run)?));
        move |run| {
            let map = map.get(run)?;
            operation.whole(|| map.handle(), input.get(run)?, ops, threads)
        }
    }
}

fn filled<M: Map>(input: &Input) -> Result<M> {
    let map = M::with_capacity(input.frames);
    let mut handle = map.handle();
    ensure!(input.loaded.iter().all(|(tag, frame)| handle.insert(tag, *frame)), "a tag repeats");
    drop(handle);
    Ok(map)
}
