//! Finds Rust code that loses a failure.

/// A way to lose a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rule {
    /// A task or thread is spawned and never joined.
    UnjoinedSpawn,
    /// The result of a call is thrown away.
    DiscardedResult,
}
