//! The results of a run, and the forms in which they are shown.

mod case;
pub mod compare;
mod findings;
pub mod html;
pub mod json;
pub mod markdown;
mod run;
mod summary;
pub mod terminal;
mod text;

pub use self::case::{CaseReport, Figure};
pub use self::run::{Report, SuiteReport};
use self::text::distinct;
