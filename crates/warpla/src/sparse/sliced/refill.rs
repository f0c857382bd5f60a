//! New values on the same pattern.

use super::{HEADER, HostSliced, Plan, Rules, SLICE, Sliced, long_rows};
use crate::cuda::{Grid, Source, source};
use crate::primitives::vector;
use crate::sparse::csr::{Csr, ROWS_PER_TASK};
use crate::{Array, Result, Scalar, cpu};

static KERNELS: Source = source!("refill.cu", HEADER);

impl<T: Scalar> Sliced<T> {
    /// The same pattern, shared, with values that are given in the order of CSR.
    pub fn with_values(&self, given: Array<T>) -> Result<Self> {
        let device = self.device();
        let stored_values = self.values.len() - 1;
        if stored_values < self.short_entries {
            return Self::rebuilt(&Csr { values: given, ..self.to_csr()? });
        }
        let (offsets, mut values) =
            (self.csr_offsets()?, Array::unfilled(device, self.values.len())?);
        if let Some(gpu) = device.gpu() {
            let arguments = (self, &offsets, &given, &mut values);
            gpu.launch(&KERNELS, "refill_slices", Grid::Threads(self.shape.0), arguments)?;
        } else {
            self.host().refill(offsets.host(), given.host(), values.host_mut());
        }
        let places = long_rows::places_in(&self.long_rows, offsets.view())?;
        let long_rows = self.long_rows.with_values(vector::gather(given.view(), places.view())?);
        let (slices, words) = (self.slices.share(), self.words.share());
        Ok(Self { slices, words, values, long_rows, ..*self })
    }

    /// Stencils have no room for values that differ. A few are not worth rebuilding for every time.
    fn rebuilt(csr: &Csr<T>) -> Result<Self> {
        let rules = Rules::for_products(csr.rows(), csr.nnz());
        let mut plan = Plan::new(csr.spans(), rules)?;
        if !plan.is_mostly_stencils() {
            plan = Plan::new(csr.spans(), rules.without_stencils())?;
        }
        plan.fill(csr.shape.1)
    }
}

impl<T: Scalar> HostSliced<'_, T> {
    fn refill(&self, offsets: &[u64], given: &[T], mut values: &mut [T]) {
        let first_value = |index: usize| {
            self.slices.get(index).map_or(self.values.len(), |slice| slice.first_value as usize)
        };
        let tasks = cpu::ranges(0..self.slices.len(), ROWS_PER_TASK / SLICE).map(|slices| {
            (cpu::take(&mut values, first_value(slices.end) - first_value(slices.start)), slices)
        });
        cpu::for_each(tasks, |(values, slices)| {
            let first = first_value(slices.start);
            for index in slices {
                let (begins, mut taken) = (&offsets[index * SLICE..], [0; SLICE]);
                self.for_each_short_entry(index, |lane, _, place| {
                    values[place - first] = given[begins[lane] as usize + taken[lane]];
                    taken[lane] += 1;
                });
            }
        });
    }
}
