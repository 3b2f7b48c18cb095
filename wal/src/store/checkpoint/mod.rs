//! Moving the redo point, which bounds recovery and lets the log be trimmed.

mod background;
mod control;
mod gate;
mod retention;
mod run;
mod schedule;

pub use background::start_worker;
pub use control::{OpenControl, SharedControl};
pub use gate::{Closed, Gate, Inside};
pub use run::{Checkpointer, Turn};
pub use schedule::Schedule;
