//! A matrix in a cycle's precision, whose product updates the cycle's vectors on the way.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use super::short_rows::row_products;
use crate::cuda::{Argument, Grid, In, Out, Source, WARP, source};
use crate::operator::FusedOperator;
use crate::primitives::vector;
use crate::scalar::Math;
use crate::sparse::csr::{self, Csr};
use crate::sparse::sliced::{self, SLICE, Sliced};
use crate::sparse::symmetric::{self, Symmetric};
use crate::sparse::{Storage, interleaved};
use crate::{Array, Device, Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("level_matrix.cu", sliced::HEADER, symmetric::HEADER, csr::HEADER);

/// The entries from which slices repay their set-up on a GPU. Where CSR would be a copy, far fewer
/// do, as on the CPU.
const LEAST_SLICED_ON_GPU: usize = 10_000_000;
const LEAST_SLICED_COPY: usize = 1_000_000;
const LEAST_SLICED_ON_CPU: usize = 10_000;
/// A lane has a whole row of a slice, which leaves a GPU idle if the rows are few and long.
const LONGEST_SLICED_ON_GPU: f64 = 64.0;
/// Entries that a lane of a team loads at once. Mirrors `plain.cuh`.
const TEAM_LOADS: f64 = 4.0;
const ENTRIES_PER_TASK: f64 = 16_384.0;

pub(super) enum LevelMatrix<S> {
    Sliced(Arc<Sliced<S>>),
    Symmetric(Arc<Symmetric<S>>),
    /// With the plan for products with several vectors, once one has been needed.
    Rows(Csr<S>, OnceLock<Storage<S>>),
}

/// What becomes of a product p. With v = b − p, or v = p without a b, `plain` gets v, and `stepped`
/// gets base + weight × scales × v. Mirrors `level_matrix.cu`.
pub(super) struct Update<'a, S> {
    b: Option<View<'a, S>>,
    plain: Option<ViewMut<'a, S>>,
    step: Option<Step<'a, S>>,
}

struct Step<'a, S> {
    relaxation: Option<Relaxation<'a, S>>,
    base: Base<'a, S>,
    stepped: ViewMut<'a, S>,
}

#[derive(Clone, Copy)]
enum Base<'a, S> {
    Zero,
    InPlace,
    Other(View<'a, S>),
}

/// ω D⁻¹
#[derive(Clone, Copy)]
pub(super) struct Relaxation<'a, S> {
    pub weight: f64,
    pub scales: View<'a, S>,
}

impl<S: Scalar> Relaxation<'_, S> {
    /// Multiplies the elements of `count` interleaved vectors, from this row on, on the CPU.
    #[inline(always)]
    pub fn apply(&self, first_row: usize, count: usize, elements: &mut [S]) {
        let weight = S::real(self.weight);
        let factors = self.scales.host()[first_row..].iter().map(|&scale| weight * scale);
        if count == 1 {
            return elements
                .iter_mut()
                .zip(factors)
                .for_each(|(element, factor)| *element *= factor);
        }
        for (row, factor) in elements.chunks_mut(count).zip(factors) {
            row.iter_mut().for_each(|element| *element *= factor);
        }
    }
}

impl<'a, S: Scalar> Update<'a, S> {
    /// r = b − p
    pub fn residual(b: View<'a, S>, r: ViewMut<'a, S>) -> Self {
        Self { b: Some(b), plain: Some(r), step: None }
    }

    /// y = x + ω D⁻¹ (b − p)
    pub fn relax(
        relaxation: Relaxation<'a, S>,
        [b, x]: [View<'a, S>; 2],
        y: ViewMut<'a, S>,
    ) -> Self {
        let step = Step { relaxation: Some(relaxation), base: Base::Other(x), stepped: y };
        Self { b: Some(b), plain: None, step: Some(step) }
    }

    /// b = p, and with a relaxation x = ω D⁻¹ p, which is its first step from zero.
    pub fn restrict(
        b: ViewMut<'a, S>,
        first: Option<Relaxation<'a, S>>,
        x: ViewMut<'a, S>,
    ) -> Self {
        let step = first.map(|_| Step { relaxation: first, base: Base::Zero, stepped: x });
        Self { b: None, plain: Some(b), step }
    }

    /// x += p
    pub fn add(x: ViewMut<'a, S>) -> Self {
        let step = Step { relaxation: None, base: Base::InPlace, stepped: x };
        Self { b: None, plain: None, step: Some(step) }
    }
}

impl<S: Scalar> Update<'_, S> {
    /// Takes the first `len` rows of the outputs. The inputs stay whole.
    fn split_off(&mut self, len: usize) -> Self {
        Self {
            b: self.b,
            plain: self.plain.as_mut().map(|plain| plain.split_off(len)),
            step: self
                .step
                .as_mut()
                .map(|step| Step { stepped: step.stepped.split_off(len), ..*step }),
        }
    }

    /// Stores the products with `count` interleaved vectors.
    fn store_all(mut self, count: usize, mut products: Array<S>) -> Result<()> {
        let len = products.len();
        if let Some(gpu) = products.device().gpu() {
            let arguments = (len as u64, count as u32, &products, self);
            return gpu.launch_early(&KERNELS, "update_by_products", Grid::Threads(len), arguments);
        }
        let size = cpu::TASK.next_multiple_of(count);
        let tasks = products.host_mut().chunks_mut(size).zip(cpu::ranges(0..len, size));
        cpu::for_each(
            tasks.map(|(products, own)| (self.split_off(own.len()), own, products)),
            #[inline(always)]
            |(mut update, own, products)| update.store(own, count, products),
        );
        Ok(())
    }

    /// Stores the products for these elements, which are the next of the outputs, on the CPU.
    #[inline(always)]
    fn store(&mut self, elements: Range<usize>, count: usize, products: &mut [S]) {
        if let Some(b) = self.b {
            products.iter_mut().zip(&b.host()[elements.clone()]).for_each(|(p, &b)| *p = b - *p);
        }
        if let Some(plain) = &mut self.plain {
            plain.split_off(elements.len()).host().copy_from_slice(products);
        }
        let Some(Step { relaxation, base, stepped }) = &mut self.step else { return };
        if let Some(relaxation) = relaxation {
            relaxation.apply(elements.start / count, count, products);
        }
        let stepped = stepped.split_off(elements.len()).host().iter_mut().zip(&*products);
        match base {
            Base::Zero => stepped.for_each(|(y, &p)| *y = p),
            Base::InPlace => stepped.for_each(|(y, &p)| *y += p),
            Base::Other(x) => stepped.zip(&x.host()[elements]).for_each(|((y, &p), &x)| *y = x + p),
        }
    }
}

#[repr(C)]
pub(super) struct RawUpdate<S>([In<S>; 3], [Out<S>; 2], f64);

impl<S: Scalar> Argument for Update<'_, S> {
    type Raw = RawUpdate<S>;
    fn raw(self) -> RawUpdate<S> {
        let relaxation = self.step.as_ref().and_then(|step| step.relaxation);
        let base = self.step.as_ref().and_then(|step| match step.base {
            Base::Zero => None,
            Base::InPlace => Some(step.stepped.view()),
            Base::Other(x) => Some(x),
        });
        let inputs = [self.b.raw(), relaxation.map(|it| it.scales).raw(), base.raw()];
        let outputs = [self.plain.raw(), self.step.map(|step| step.stepped).raw()];
        RawUpdate(inputs, outputs, relaxation.map_or(1.0, |it| it.weight))
    }
    fn cuda_type() -> String {
        format!("Update<{}>", S::CUDA_TYPE)
    }
}

impl<S: Scalar> LevelMatrix<S> {
    /// Rounded to `S`, in the form with the faster product. It shares no array that a caller owns
    /// if `is_borrowed`.
    pub fn new<W: Scalar>(a: &Csr<W>, is_borrowed: bool) -> Result<Self> {
        Self::sliced_from(TEAM_LOADS, a, is_borrowed)
    }

    /// The same for so many cycles that slices repay their set-up even for the shortest rows.
    pub fn for_many_cycles(a: &Csr<S>) -> Result<Self> {
        Self::sliced_from(0.0, a, false)
    }

    /// `shortest` is the least mean length of the rows for slices.
    fn sliced_from<W: Scalar>(shortest: f64, a: &Csr<W>, is_borrowed: bool) -> Result<Self> {
        let (least, longest) = match a.device() == Device::CPU {
            true => (LEAST_SLICED_ON_CPU, f64::INFINITY),
            false if is_borrowed => (LEAST_SLICED_COPY, LONGEST_SLICED_ON_GPU),
            false => (LEAST_SLICED_ON_GPU, LONGEST_SLICED_ON_GPU),
        };
        let may_gain = a.nnz() >= least && (shortest..=longest).contains(&a.mean_row_length());
        match may_gain.then(|| Storage::if_faster_than_csr(a)).transpose()?.flatten() {
            Some(Storage::Sliced(sliced)) => return Ok(Self::Sliced(sliced)),
            Some(Storage::Symmetric(symmetric)) => return Ok(Self::Symmetric(symmetric)),
            Some(Storage::Plain(_)) | None => {}
        }
        let rounded = a.cast()?;
        Ok(Self::of_rows(if is_borrowed { rounded.to_device(a.device())? } else { rounded }))
    }

    fn of_rows(a: Csr<S>) -> Self {
        Self::Rows(a, OnceLock::new())
    }

    /// For other values on its pattern. The form stays, unless they break its symmetry.
    pub fn refilled<W: Scalar>(&self, a: &Csr<W>) -> Result<Self> {
        Ok(match self {
            Self::Sliced(old) => Self::Sliced(old.refilled(a.spans())?.into()),
            Self::Symmetric(old) => match old.with_values(a.values.view())? {
                Some(symmetric) => Self::Symmetric(symmetric.into()),
                None => Self::new(a, true)?,
            },
            Self::Rows(old, _) => Self::of_rows(Csr {
                values: vector::convert(a.values.view(), W::cast)?,
                ..old.share()
            }),
        })
    }

    pub fn to_csr<W: Scalar>(&self) -> Result<Csr<W>> {
        match self {
            Self::Sliced(sliced) => sliced.to_csr(),
            Self::Symmetric(symmetric) => symmetric.to_csr(),
            Self::Rows(rows, _) => rows.cast(),
        }
    }

    pub fn rows(&self) -> usize {
        match self {
            Self::Sliced(sliced) => sliced.shape.0,
            Self::Symmetric(symmetric) => symmetric.shape.0,
            Self::Rows(rows, _) => rows.rows(),
        }
    }

    pub fn bytes(&self) -> usize {
        match self {
            Self::Sliced(sliced) => sliced.bytes(),
            Self::Symmetric(symmetric) => symmetric.bytes(),
            Self::Rows(rows, _) => {
                rows.offsets.bytes() + rows.columns.bytes() + rows.values.bytes()
            }
        }
    }

    pub fn shares_pass(&self, count: usize) -> bool {
        let device = match self {
            Self::Sliced(sliced) => sliced.device(),
            Self::Symmetric(symmetric) => return symmetric.shares_pass(count),
            Self::Rows(rows, _) => rows.device(),
        };
        interleaved::pays::<S>(device, self.bytes(), self.rows(), count)
    }

    /// Hands the product with x to the update. All vectors hold `count` interleaved ones.
    pub fn multiply(&self, count: usize, x: View<S>, update: Update<S>) -> Result<()> {
        if count == 1 {
            return self.multiply_one(x, update);
        }
        let storage = match self {
            Self::Sliced(sliced) => Storage::Sliced(sliced.clone()),
            Self::Symmetric(symmetric) => Storage::Symmetric(symmetric.clone()),
            Self::Rows(rows, planned) => {
                let storage =
                    planned.get().cloned().map_or_else(|| Storage::plain(rows.share()), Ok)?;
                planned.get_or_init(|| storage).clone()
            }
        };
        let mut products = Array::unfilled(x.device(), self.rows() * count)?;
        storage.multiply_many(count, x, products.view_mut())?;
        update.store_all(count, products)
    }

    fn multiply_one(&self, x: View<S>, update: Update<S>) -> Result<()> {
        match (self, x.device().gpu()) {
            (Self::Sliced(a), Some(gpu)) => {
                let grid = Grid::Resident(self.rows().next_multiple_of(SLICE));
                let (constants, arguments) = (a.kernel_constants(), (&**a, x, update));
                gpu.launch_early_for(&KERNELS, "update_by_slices", &constants, grid, arguments)
            }
            (Self::Symmetric(a), _) => {
                let constants = a.kernel_constants();
                let arguments = (&**a, x, update);
                a.gpu.launch_early_for(
                    &KERNELS,
                    "update_by_groups",
                    &constants,
                    a.grid(),
                    arguments,
                )
            }
            (Self::Rows(a, _), Some(gpu)) => {
                let lanes = (a.mean_row_length() / TEAM_LOADS).ceil() as usize;
                let lanes = lanes.next_power_of_two().min(WARP);
                let arguments = (a.spans(), lanes.ilog2(), x, update);
                gpu.launch_early(
                    &KERNELS,
                    "update_by_rows",
                    Grid::Threads(a.rows() * lanes),
                    arguments,
                )
            }
            (Self::Sliced(a), None) => {
                let host = a.host();
                let x = x.host();
                self.update_on_cpu(
                    a.rows_per_task(),
                    update,
                    #[inline(always)]
                    |rows| host.product(rows.start / SLICE, u32::MAX, x, 0),
                );
                Ok(())
            }
            (Self::Rows(a, _), None) => {
                let rows_per_task =
                    (ENTRIES_PER_TASK / (a.mean_row_length() + 1.0)).ceil() as usize;
                let a = a.spans().host();
                let x = x.host();
                self.update_on_cpu(
                    rows_per_task,
                    update,
                    #[inline(always)]
                    |rows| row_products(a, rows, x),
                );
                Ok(())
            }
        }
    }

    /// `multiply` gives the products of a slice's rows.
    fn update_on_cpu(
        &self,
        rows_per_task: usize,
        mut update: Update<S>,
        multiply: impl Fn(Range<usize>) -> [S; SLICE] + Sync,
    ) {
        let tasks = cpu::ranges(0..self.rows(), rows_per_task.next_multiple_of(SLICE));
        cpu::for_each(
            tasks.map(|own| (update.split_off(own.len()), own)),
            #[inline(always)]
            |(mut update, own)| {
                for first in own.clone().step_by(SLICE) {
                    let rows = first..own.end.min(first + SLICE);
                    update.store(rows.clone(), 1, &mut multiply(rows.clone())[..rows.len()]);
                }
            },
        );
    }
}
