//! Joins of plain Rust rows: an integer or byte [`Key`], and a `u64` of the caller's, such as a
//! row number or the payload itself. Output is the values of the rows that were joined.
//!
//! ```
//! use hashjoin::{Join, JoinKind, JoinOptions, Side};
//!
//! let options = JoinOptions::new().kind(JoinKind::Anti(Side::Right));
//! let mut builder = Join::plain::<str>(options)?.builder();
//! builder.insert_slice(&["ada", "grace"], &[0, 1])?;
//!
//! let mut prober = builder.finish()?.prober();
//! prober.push_slice(&["grace", "edsger"], &[10, 11])?;
//! let unmatched = prober.next_batch()?.unwrap();
//! assert_eq!(unmatched.values(Side::Right), Some(&[11][..]));
//! # Ok::<(), hashjoin::Error>(())
//! ```

pub use crate::format::plain::{Integer, Key, Match, Matches, Plain, Rows};
