//! The background writer, which cleans the pages that the clock is about to evict.
//!
//! It runs only when the hand moves, so a pool that holds its working set writes nothing unasked.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::thread::{self, JoinHandle};

use parking_lot::{Condvar, Mutex};

use super::Core;
use super::stats::Event;
use super::write_back::IfBusy;
use crate::{Error, Result};

#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Order {
    #[default]
    Sleep,
    Clean,
    Stop,
}

#[derive(Default)]
pub(super) struct Signal {
    order: Mutex<Order>,
    given: Condvar,
}

impl Signal {
    pub(super) fn stop(&self) {
        *self.order.lock() = Order::Stop;
        self.given.notify_one();
    }

    fn clean(&self) {
        let mut order = self.order.lock();
        if *order == Order::Sleep {
            *order = Order::Clean;
            self.given.notify_one();
        }
    }

    /// Waits for work, and returns `false` when there will be no more.
    fn next(&self) -> bool {
        let mut order = self.order.lock();
        while *order == Order::Sleep {
            self.given.wait(&mut order);
        }
        std::mem::take(&mut *order) == Order::Clean
    }
}

pub(super) fn spawn(core: Arc<Core>) -> Result<JoinHandle<()>> {
    let run = move || {
        if panic::catch_unwind(AssertUnwindSafe(|| core.run_writer())).is_err() {
            core.poison("the background writer panicked");
        }
    };
    thread::Builder::new().name("pagecache-writer".into()).spawn(run).map_err(Error::Resources)
}

impl Core {
    pub(super) fn wake_writer(&self) {
        if let Some(signal) = &self.writer {
            signal.clean();
        }
    }

    /// How many frames ahead of the hand the writer keeps clean.
    pub(super) fn writer_lead(&self) -> usize {
        self.size.frames().div_ceil(4).min(4096)
    }

    fn run_writer(&self) {
        while self.writer.as_ref().is_some_and(Signal::next) {
            // A failed write has poisoned the pool. After a failure of the log the pages stay
            // dirty, and whoever needs them written gets the error.
            if let Err(error) = self.clean_ahead() {
                tracing::debug!(%error, "the background writer could not write");
            }
        }
    }

    fn clean_ahead(&self) -> Result<()> {
        let ahead = self.ahead_of_hand().take(self.writer_lead());
        let due = ahead.filter(|(_, frame)| frame.state().credit() == 0);
        self.write_frames(due, IfBusy::Skip, Some(Event::BackgroundWrite))
    }
}
