//! All tests share one binary, because DataFusion is slow to link.

mod ballista;
mod codec;
mod coverage;
mod dictionaries;
mod differential;
mod logic_files;
mod memory;
mod operator;
mod order;
mod pushdown;
mod repartition;
mod replanning;
mod sieve;
mod support;
mod tpch;
