//! What the calling thread has written.

use std::backtrace::Backtrace;
use std::cell::RefCell;
use std::hint::black_box;

const LINE_BYTES: usize = 64;

/// A cache line, by its number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line(usize);

struct Trace {
    writes: Vec<Line>,
    watched: Option<Line>,
    callers: Vec<Backtrace>,
}

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Runs `work`, and returns the line of each atomic write that this thread made in it.
pub fn trace<T>(work: impl FnOnce() -> T) -> (T, Vec<Line>) {
    let (output, trace) = watch(None, work);
    (output, trace.writes)
}

/// Runs `work`, and returns the stack of each atomic write that this thread made to `line` in it.
pub fn blame<T>(line: Line, work: impl FnOnce() -> T) -> (T, Vec<Backtrace>) {
    let (output, trace) = watch(Some(line), work);
    (output, trace.callers)
}

fn watch<T>(watched: Option<Line>, work: impl FnOnce() -> T) -> (T, Trace) {
    TRACE.set(Some(Trace { writes: Vec::new(), watched, callers: Vec::new() }));
    // The hooks go in after the optimiser has run. If it saw into `work`, it would take the trace
    // for untouched.
    let work: Box<dyn FnOnce() -> T> = black_box(Box::new(work));
    (work(), TRACE.take().expect("traces do not nest"))
}

pub(crate) fn record(address: usize) {
    let line = Line(address / LINE_BYTES);
    // A thread that is ending writes after its locals are gone, and is in no trace then.
    _ = TRACE.try_with(|trace| {
        if let Some(trace) = trace.borrow_mut().as_mut() {
            trace.writes.push(line);
            if trace.watched == Some(line) {
                trace.callers.push(Backtrace::force_capture());
            }
        }
    });
}
