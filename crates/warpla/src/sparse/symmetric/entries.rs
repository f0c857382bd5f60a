//! New values on the same pattern, and the way back to CSR.

use super::{HEADER, Symmetric, value_count};
use crate::cuda::{Grid, Source, WARP, source};
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar, View};

static KERNELS: Source = source!("entries.cu", HEADER);

impl<S: Scalar> Symmetric<S> {
    /// The same pattern with values that are given in the order of CSR, unless a mirror's differ.
    pub fn with_values<T: Scalar>(&self, given: View<T>) -> Result<Option<Self>> {
        let updated = self.with_stored_values(given)?;
        let mut differs = Array::<u32>::zeros(self.device(), 1)?;
        let constants = self.kernel_constants();
        let arguments = (&updated, given, &mut differs);
        self.gpu.launch_for(&KERNELS, "check_mirrors", &constants, self.warps(), arguments)?;
        Ok((differs.get(0)? == 0).then_some(updated))
    }

    /// The same without reading the mirrors.
    pub(super) fn with_stored_values<T: Scalar>(&self, given: View<T>) -> Result<Self> {
        let len = value_count(self.targets.len(), self.side);
        let mut values = Array::unfilled(self.device(), len)?;
        let constants = self.kernel_constants();
        let arguments = (self, given, &mut values);
        self.gpu.launch_for(&KERNELS, "store_blocks", &constants, self.warps(), arguments)?;
        Ok(Self {
            offsets: self.offsets.share(),
            columns: self.columns.share(),
            places: self.places.share(),
            starts: self.starts.share(),
            targets: self.targets.share(),
            values,
            ..*self
        })
    }

    pub fn to_csr<T: Scalar>(&self) -> Result<Csr<T>> {
        let rows = self.shape.0;
        let mut offsets = Array::<u64>::zeros(self.device(), rows + 1)?;
        let mut columns = Array::unfilled(self.device(), self.nnz())?;
        let mut values = Array::unfilled(self.device(), self.nnz())?;
        let constants = self.kernel_constants();
        let arguments = (self, offsets.view_mut().part(1..rows + 1), &mut columns, &mut values);
        self.gpu.launch_for(&KERNELS, "unpack_nodes", &constants, self.warps(), arguments)?;
        Ok(Csr { shape: self.shape, offsets, columns, values })
    }

    /// A grid with a warp for each node.
    fn warps(&self) -> Grid {
        Grid::Threads(self.nodes() * WARP)
    }
}
