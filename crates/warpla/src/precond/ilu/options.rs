//! What can be chosen about an incomplete factorisation, and what it reports.

use crate::named::named;

/// The order in which rows are eliminated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// Multicolour on a GPU and for large matrices, natural otherwise.
    #[default]
    Auto,
    /// As given: the textbook factors, which need fewer iterations but have less parallelism.
    Natural,
    /// Colour by colour, where no two coupled rows share a colour.
    Multicolor,
}

named!(Ordering, "ordering", { Auto => "auto", Natural => "natural", Multicolor => "multicolor" });

/// How the triangular factors are stored. Pivots and arithmetic keep the matrix's precision.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Precision {
    /// Single for large matrices, whose solves are limited by memory traffic; full otherwise.
    #[default]
    Auto,
    /// As the matrix.
    Full,
    /// Single precision, unless an entry is outside its range.
    Single,
}

named!(Precision, "precision", { Auto => "auto", Full => "full", Single => "single" });

/// The options of [`Ilu`](crate::Ilu).
#[derive(Clone, Copy, Debug)]
pub struct IluOptions {
    pub(super) ordering: Ordering,
    pub(super) precision: Precision,
    pub(super) safeguards: bool,
}

impl Default for IluOptions {
    fn default() -> Self {
        Self { ordering: Ordering::Auto, precision: Precision::Auto, safeguards: true }
    }
}

impl IluOptions {
    /// Automatic order and precision, with safeguards.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the order of elimination.
    pub fn ordering(self, ordering: Ordering) -> Self {
        Self { ordering, ..self }
    }

    /// Sets the precision of the factors.
    pub fn precision(self, precision: Precision) -> Self {
        Self { precision, ..self }
    }

    /// Without safeguards nothing is shifted, and a zero pivot is an error.
    pub fn safeguards(self, safeguards: bool) -> Self {
        Self { safeguards, ..self }
    }
}

/// What a factorisation chose, and what it had to repair.
#[derive(Clone, Copy, Debug, PartialEq)]
#[non_exhaustive]
pub struct IluSummary {
    /// The order used. Never `Auto`.
    pub ordering: Ordering,
    /// The precision used. Never `Auto`.
    pub precision: Precision,
    /// Entries of strict L, the diagonal and strict U.
    pub nnz: usize,
    /// The groups of rows that a triangular solve works through in turn, if it is parallel.
    pub colors: Option<usize>,
    /// Diagonal entries that the matrix did not store.
    pub added_diagonals: usize,
    /// Pivots that were zero to working precision, and were moved away from it.
    pub shifted_pivots: usize,
    /// The relative amount added to the whole diagonal, to keep pivots positive or entries finite.
    pub diagonal_shift: f64,
}
