//! The versions of the peers that are crates.

/// The version of a crate that this program was built with.
#[allow(dead_code, reason = "not every suite has a peer that is a crate")]
pub fn version(name: &str) -> &'static str {
    let mut crates = include_str!(concat!(env!("OUT_DIR"), "/versions")).lines();
    crates.find_map(|line| line.strip_prefix(name)?.strip_prefix(' ')).expect("it is a dependency")
}
