//! The residual as if in twice double precision (Ogita, Rump and Oishi's compensated dot product).
//!
//! For a singular system an iterate can grow until b − A x is nothing but rounding noise, which
//! may well be zero. Carrying each rounding error along keeps that from passing as convergence.

use super::{HEADER, SLICE, Sliced};
use crate::cuda::{Grid, Source, source};
use crate::{Result, Scalar, View, ViewMut, cpu};

static KERNELS: Source = source!("residual.cu", HEADER);

/// A real sum, and the rounding errors that it has left out.
#[derive(Clone, Copy, Default)]
struct Compensated {
    sum: f64,
    error: f64,
}

impl Compensated {
    #[inline(always)]
    fn add_product(&mut self, a: f64, b: f64) {
        let product = a * b;
        let sum = self.sum + product;
        let taken = sum - self.sum;
        self.error += a.mul_add(b, -product) + ((self.sum - (sum - taken)) + (product - taken));
        self.sum = sum;
    }

    #[inline(always)]
    fn subtracted_from(self, b: f64) -> f64 {
        (b - self.sum) - self.error
    }
}

/// r = b − A x
pub(super) fn residual<T: Scalar>(
    a: &Sliced<T>,
    b: View<T>,
    x: View<T>,
    r: ViewMut<T>,
) -> Result<()> {
    if let Some(gpu) = a.device().gpu() {
        let grid = Grid::Threads(a.slices.len() * SLICE);
        return gpu.launch(&KERNELS, "exact_residual", grid, (a, b, x, r));
    }
    let (size, a, b, x) = (a.rows_per_task(), a.host(), b.host(), x.host());
    cpu::for_each(
        r.host().chunks_mut(size).zip(b.chunks(size)).enumerate(),
        #[inline(always)]
        |(task, (r, b))| {
            for (index, (r, b)) in
                (task * size / SLICE..).zip(r.chunks_mut(SLICE).zip(b.chunks(SLICE)))
            {
                let mut totals = [[Compensated::default(); 2]; SLICE];
                a.for_each_entry(
                    index,
                    #[inline(always)]
                    |lane, column, value| {
                        let ([re, im], x) = (&mut totals[lane], x[column as usize]);
                        re.add_product(value.re(), x.re());
                        if T::IS_COMPLEX {
                            re.add_product(-value.im(), x.im());
                            im.add_product(value.re(), x.im());
                            im.add_product(value.im(), x.re());
                        }
                    },
                );
                for ((r, b), [re, im]) in r.iter_mut().zip(b).zip(totals) {
                    *r = T::from_parts(re.subtracted_from(b.re()), im.subtracted_from(b.im()));
                }
            }
        },
    );
    Ok(())
}
