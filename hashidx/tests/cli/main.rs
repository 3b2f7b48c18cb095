//! Tests that run the built `hashidx` program.

mod commands;
mod db_dump;
mod jsonl;
mod load;
mod program;
mod salvage;
mod table;
