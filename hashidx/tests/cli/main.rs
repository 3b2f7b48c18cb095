//! Tests that run the built `hashidx` program.

mod commands;
mod load;
mod program;
mod salvage;
