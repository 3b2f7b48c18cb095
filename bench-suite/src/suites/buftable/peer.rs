//! Other concurrent maps in the table's place.

use anyhow::{Result, ensure};

use super::input::{Input, Tag};
use super::operations::{Calls, Operation};
use super::pinning::Headers;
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
    /// The headers that each lookup goes on to pin, if it does.
    pub(super) headers: Option<Lazy<Headers>>,
}

impl Workload {
    /// The body of an arm that does it on an `M`.
    pub fn arm<M: Map>(&self) -> impl Fn(&Run) -> Result<Sample> + use<M> {
        let (workload, source) = (self.clone(), self.input.clone());
        let map = Lazy::new(move |run| filled::<M>(source.get(run)?));
        move |run| {
            let map = map.get(run)?;
            workload.run(|| map.handle(), run)
        }
    }

    pub(super) fn run<C: Calls<Key = Tag>>(
        &self,
        handle: impl Fn() -> C + Sync,
        run: &Run,
    ) -> Result<Sample> {
        let (Self { operation, ops, threads, .. }, input) = (self, self.input.get(run)?);
        match self.headers.as_ref().map(|headers| headers.get(run)).transpose()? {
            Some(headers) => operation.whole(|| headers.behind(handle()), input, *ops, *threads),
            None => operation.whole(handle, input, *ops, *threads),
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
