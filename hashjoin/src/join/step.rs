//! Work in bounded steps.

use crate::Result;

/// The outcome of a bounded amount of work.
#[derive(Debug)]
#[must_use]
pub enum Step<T> {
    /// A batch of output, never empty.
    Output(T),
    /// No output yet. This is a good moment to yield, or to give up; otherwise step again.
    Working,
    /// Nothing is left to do.
    Done,
}

/// Steps until there is output, or nothing left.
pub fn next_output<T>(mut step: impl FnMut() -> Result<Step<T>>) -> Result<Option<T>> {
    loop {
        match step()? {
            Step::Output(output) => return Ok(Some(output)),
            Step::Working => {}
            Step::Done => return Ok(None),
        }
    }
}
