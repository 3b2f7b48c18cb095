//! The size of pages that a mapping asks for.

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Paging {
    Huge,
    /// Small pages for as much as the first huge page would hold.
    HugeOnceGrown,
    Small,
}
