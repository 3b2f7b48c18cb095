//! What the targets share: valid files to start from, edits, checksums, and calls on the result.

pub mod calls;
pub mod disk;
pub mod edit;
pub mod seal;
pub mod specimen;
pub mod versions;
