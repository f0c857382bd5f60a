//! A Chebyshev polynomial in M⁻¹ A, around an inner preconditioner M (Saad, "Iterative Methods for
//! Sparse Linear Systems", algorithm 12.1).
//!
//! It is that many steps of the Chebyshev iteration from zero, which damp the error most evenly on
//! an interval of eigenvalues. No step takes a dot product.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::{
    ApproximateInverse, Built, Context, Placement, PreconditionerConfig, Recipe, Summary, spectrum,
};
use crate::cpu::{self, TASK};
use crate::cuda::{Grid, Source, source};
use crate::error::require;
use crate::operator::{FusedOperator, Operands};
use crate::primitives::vector;
use crate::scalar::Math;
use crate::sparse::CheckedMatrix;
use crate::{Array, Result, Scalar, View, ViewMut};

static KERNELS: Source = source!("chebyshev.cu");

/// A step is recorded in a graph as a whole, and far higher degrees gain nothing.
const MOST_DEGREE: usize = 1000;
/// The estimate of the largest eigenvalue is a lower bound, and eigenvalues beyond the interval
/// would be amplified. hypre and PETSc take the same margin.
const MARGIN: f64 = 1.1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Options {
    /// The applications of `inner`. There is one product fewer.
    degree: usize,
    /// The interval's upper end, which is otherwise estimated.
    largest: Option<f64>,
    /// Its upper end over its lower one.
    ratio: f64,
    inner: PreconditionerConfig,
}

impl Default for Options {
    fn default() -> Self {
        Self { degree: 3, largest: None, ratio: 30.0, inner: PreconditionerConfig::named("jacobi") }
    }
}

impl Recipe for Options {
    fn build<T: Scalar>(&self, a: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        let Self { degree, largest, ratio, .. } = *self;
        require!(
            (1..=MOST_DEGREE).contains(&degree),
            "degree must be from 1 to {MOST_DEGREE}, not {degree}"
        );
        require!(ratio > 1.0, "ratio must be above 1, not {ratio}");
        require!(largest.is_none_or(|largest| largest > 0.0), "largest must be above 0");
        self.around(self.inner.build(a, context)?, a)
    }
}

impl Options {
    fn around<T: Scalar>(&self, inner: Built<T>, a: &CheckedMatrix<T>) -> Result<Built<T>> {
        let matrix = a.prepared_product(None)?;
        let is_definite = !a.group.any(!inner.is_positive_definite())? && a.suits_cg;
        let largest = match self.largest {
            Some(given) => given,
            None => MARGIN * spectrum::largest_eigenvalue(a, &*matrix, &*inner, is_definite)?,
        };
        let placement = Placement { is_collective: !a.group.is_alone(), ..inner.placement() };
        Ok(Arc::new(Chebyshev {
            options: self.clone(),
            matrix,
            inner,
            largest,
            is_definite,
            placement,
        }))
    }
}

struct Chebyshev<T> {
    options: Options,
    matrix: Arc<dyn FusedOperator<T>>,
    inner: Built<T>,
    largest: f64,
    is_definite: bool,
    placement: Placement,
}

/// One step: d = keep d + gain M⁻¹ (r − A z), and z += d. In the first, `keep` is zero, and so are
/// d and z whatever they hold.
#[derive(Clone, Copy)]
struct Step {
    keep: f64,
    gain: f64,
}

impl<T: Scalar> Chebyshev<T> {
    fn smallest(&self) -> f64 {
        self.largest / self.options.ratio
    }

    /// The coefficients, from the three-term recurrence of the Chebyshev polynomials.
    fn steps(&self) -> impl Iterator<Item = Step> {
        let centre = (self.largest + self.smallest()) / 2.0;
        let half_width = (self.largest - self.smallest()) / 2.0;
        let mut rho = half_width / centre;
        let later = std::iter::repeat_with(move || {
            let before = rho;
            rho = 1.0 / (2.0 * centre / half_width - before);
            Step { keep: rho * before, gain: 2.0 * rho / half_width }
        });
        std::iter::once(Step { keep: 0.0, gain: 1.0 / centre })
            .chain(later)
            .take(self.options.degree)
    }

    /// M⁻¹ (r − A z) for each vector. It overwrites the `images` A z, which are absent while z = 0.
    fn precondition(
        &self,
        each: &[Operands<T>],
        images: Option<&mut Vec<Array<T>>>,
        results: &mut [Array<T>],
    ) -> Result<()> {
        let mut residuals: Vec<_> = each.iter().map(|own| own.x).collect();
        for (residual, image) in residuals.iter_mut().zip(images.into_iter().flatten()) {
            vector::scale_and_add(*residual, -1.0, image.view_mut())?;
            *residual = image.view();
        }
        let each = residuals.into_iter().zip(results).map(|(r, z)| Operands::new(r, z));
        self.inner.apply_each(each.collect())
    }
}

impl<T: Scalar> FusedOperator<T> for Chebyshev<T> {
    fn apply(&self, r: View<T>, z: ViewMut<T>) -> Result<()> {
        self.apply_each(vec![Operands::new(r, z)])
    }

    fn apply_each(&self, mut each: Vec<Operands<T>>) -> Result<()> {
        let new_vectors = |each: &[Operands<T>]| {
            cpu::collect(each.iter().map(|own| Array::<T>::unfilled(own.x.device(), own.x.len())))
        };
        let diagonal = self.inner.diagonal();
        let mut directions = new_vectors(&each)?;
        let mut images = new_vectors(&each)?;
        let mut preconditioned = new_vectors(if diagonal.is_none() { &each } else { &[] })?;
        for (number, step) in self.steps().enumerate() {
            let is_first = number == 0;
            if !is_first {
                let products = each.iter().zip(&mut images);
                let products = products.map(|(own, image)| Operands::new(own.y.view(), image));
                self.matrix.apply_each(products.collect())?;
            }
            if diagonal.is_none() {
                self.precondition(&each, (!is_first).then_some(&mut images), &mut preconditioned)?;
            }
            for (k, own) in each.iter_mut().enumerate() {
                let residual = match preconditioned.get(k) {
                    Some(whole) => Residual { diagonal: None, r: whole.view(), image: None },
                    None => Residual {
                        diagonal,
                        r: own.x,
                        image: (!is_first).then(|| images[k].view()),
                    },
                };
                advance(step, residual, directions[k].view_mut(), own.y.view_mut())?;
            }
        }
        each.into_iter().try_for_each(Operands::finish)
    }

    fn shares_pass(&self, count: usize) -> bool {
        self.options.degree > 1 && self.matrix.shares_pass(count) || self.inner.shares_pass(count)
    }

    fn is_native(&self) -> bool {
        self.matrix.is_native() && self.inner.is_native()
    }
}

/// diagonal × (r − image), either of which may be absent. Jacobi is so applied on the way.
struct Residual<'a, T> {
    diagonal: Option<View<'a, T>>,
    r: View<'a, T>,
    image: Option<View<'a, T>>,
}

fn advance<T: Scalar>(
    step: Step,
    residual: Residual<T>,
    d: ViewMut<T>,
    z: ViewMut<T>,
) -> Result<()> {
    let Residual { diagonal, r, image } = residual;
    if let Some(gpu) = r.device().gpu() {
        let arguments = (r.len() as u64, step.keep, step.gain, diagonal, r, image, d, z);
        return gpu.launch(&KERNELS, "advance", Grid::Threads(r.len()), arguments);
    }
    cpu::for_each(
        d.host().chunks_mut(TASK).zip(z.host().chunks_mut(TASK)).enumerate(),
        #[inline(always)]
        |(task, (d, z))| {
            let own = task * TASK..task * TASK + d.len();
            let [diagonal, image] =
                [diagonal, image].map(|all| all.map(|all| &all.host()[own.clone()]));
            for (i, ((d, z), &r)) in d.iter_mut().zip(z).zip(&r.host()[own]).enumerate() {
                let residual = image.map_or(r, |image| r - image[i]);
                let change =
                    diagonal.map_or(residual, |diagonal| diagonal[i] * residual).scaled(step.gain);
                *d = if step.keep == 0.0 { change } else { d.scaled(step.keep) + change };
                *z = if step.keep == 0.0 { change } else { *z + *d };
            }
        },
    );
    Ok(())
}

impl<T: Scalar> ApproximateInverse<T> for Chebyshev<T> {
    fn placement(&self) -> Placement {
        self.placement
    }

    fn config(&self) -> Option<PreconditionerConfig> {
        Some((&self.options).into())
    }

    fn summary(&self) -> Summary {
        Summary::new("chebyshev")
            .with("degree", self.options.degree)
            .with("smallest", self.smallest())
            .with("largest", self.largest)
            .with_part("inner", self.inner.summary())
    }

    fn is_positive_definite(&self) -> bool {
        self.is_definite
    }

    fn refactored(&self, a: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        self.options.around(self.inner.refactored(a, context)?, a)
    }

    fn adjoint(&self, adjoint: &CheckedMatrix<T>, context: Context) -> Result<Built<T>> {
        self.options.around(self.inner.adjoint(adjoint, context)?, adjoint)
    }
}
