//! All tests share one binary, because DataFusion is slow to link.

mod ballista;
mod codec;
mod dictionaries;
mod logic_files;
mod memory;
mod operator;
mod order;
mod pushdown;
mod replanning;
mod sieve;
mod support;
mod tpch;
