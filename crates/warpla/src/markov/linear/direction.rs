//! A part's matrix or its transpose.

#[derive(Clone, Copy, PartialEq)]
pub(in crate::markov) enum Direction {
    /// A, as in the backward equations for rewards.
    Backward,
    /// Aᵀ, as in the forward equations for distributions.
    Forward,
}
