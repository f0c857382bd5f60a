//! A sparse direct solver on the CPU: the multifrontal method (Duff and Reid, 1983).
//!
//! A [`Plan`] balances and orders the matrix, and forecasts the cost. Its [`Analysis`] lays out the
//! fronts, and serves for any values on the same pattern. The [`Factorisation`] is L D Lᴴ for a
//! Hermitian matrix and otherwise L D U, always in double precision. The dense kernels are `faer`'s.

mod analysis;
mod balance;
mod export;
mod factors;
mod forecast;
mod front;
mod multifrontal;
mod plan;
mod products;
mod quotient;
mod rank;
mod refinement;
mod substitution;

use std::sync::Arc;

pub(crate) use analysis::Analysis;
use balance::Scales;
pub(crate) use export::Triangles;
use factors::Factors;
pub use forecast::Forecast;
pub(crate) use forecast::over_budget;
pub(crate) use plan::Plan;
pub(crate) use products::{multiply_dense, update_trailing};

use crate::sparse::csr::Csr;
use crate::{Properties, Result, Scalar, cpu};

/// A matrix in factored form. `W` is a type of double precision.
pub(crate) struct Factorisation<W> {
    analysis: Arc<Analysis>,
    scales: Scales,
    /// The matrix after scaling, which is what the factors stand for.
    scaled: Csr<W>,
    factors: Factors<W>,
}

/// What a factorisation has turned out to be.
pub(crate) struct Facts {
    /// `cholesky`, `ldl` or `lu`.
    pub kind: &'static str,
    pub ordering: &'static str,
    pub forecast: Forecast,
    /// The entries of the factors, and their bytes.
    pub entries: usize,
    pub bytes: usize,
    /// How often a column found no stable pivot in one front, and moved on to the next.
    pub delayed_pivots: usize,
    /// The columns that depend on the others. There are none unless the matrix is singular.
    pub null_columns: Vec<u32>,
}

impl<W: Scalar> Factorisation<W> {
    /// Follows a plan, in at most `budget` bytes. The matrix is on the CPU.
    pub fn new(a: &Csr<W>, plan: Plan, budget: usize) -> Result<Self> {
        let plan = plan.improved()?;
        plan.forecast.require_within(budget)?;
        let analysis = Arc::new(Analysis::new(&a.pattern(), &plan)?);
        Self::of_analysis(a, analysis, plan.scales, budget)
    }

    fn of_analysis(
        a: &Csr<W>,
        analysis: Arc<Analysis>,
        scales: Scales,
        budget: usize,
    ) -> Result<Self> {
        let scaled = analysis.pattern.with_values(scales.applied_to(a)?.into());
        let mut own = Self { analysis, scales, scaled, factors: Factors::new(Vec::new(), true) };
        let mut attempt = Some(rank::NEGLIGIBLE);
        while let Some(negligible) = attempt {
            // The factors of the last attempt make room first.
            own.factors = Factors::new(Vec::new(), true);
            let rules = (own.scales.has_unit_diagonal, negligible);
            own.factors =
                multifrontal::factor(&own.analysis, own.scaled.values.host(), rules, budget)?;
            attempt = own.noise_level(negligible)?;
        }
        Ok(own)
    }

    /// For new values on the same pattern. The order and the fronts are kept, unless the matrix has
    /// become Hermitian or ceased to be.
    pub fn refactored(&self, a: &Csr<W>, properties: Properties, budget: usize) -> Result<Self> {
        a.require_pattern(self.size(), self.analysis.pattern.fingerprint()?)?;
        if properties.hermitian != self.analysis.is_hermitian {
            return Self::new(a, Plan::new(a, properties)?, budget);
        }
        let (scales, _) = balance::balance(a, properties)?;
        Self::of_analysis(a, self.analysis.clone(), scales, budget)
    }

    pub fn size(&self) -> usize {
        self.scaled.rows()
    }

    /// Whether the matrix is Hermitian, and has no negative eigenvalue.
    pub fn is_semidefinite(&self) -> bool {
        self.analysis.is_hermitian && self.factors.has_no_negative_pivot()
    }

    pub fn facts(&self) -> Result<Facts> {
        let Analysis { is_hermitian, ordering, forecast, .. } = *self.analysis;
        let original = |column: u32| self.analysis.column_order[column as usize];
        Ok(Facts {
            kind: match (is_hermitian, self.is_semidefinite()) {
                (true, true) => "cholesky",
                (true, false) => "ldl",
                (false, _) => "lu",
            },
            ordering,
            forecast,
            entries: self.factors.entries(),
            bytes: self.factors.bytes(),
            delayed_pivots: self.factors.delayed_pivots(),
            null_columns: cpu::listed(self.factors.null_columns().map(original))?,
        })
    }
}
