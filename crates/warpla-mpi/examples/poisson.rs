//! Solves Poisson's equation on a cube, with each rank building only its own rows.
//!
//! `mpirun -n 4 poisson [CELLS_A_SIDE]`

use warpla::distributed::Matrix;
use warpla::{DeviceChoice, SolveOptions, Solver, SparseMatrix};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let ranks = warpla_mpi::start()?;
    let side: usize = std::env::args().nth(1).map_or(Ok(100), |side| side.parse())?;

    let size = side.pow(3);
    let rows = ranks.share(size);
    let (mut offsets, mut columns, mut values) = (vec![0u64], Vec::new(), Vec::new());
    for row in rows.clone() {
        let strides = [side * side, side, 1].into_iter();
        let below =
            strides.clone().filter(|stride| row / stride % side > 0).map(|stride| row - stride);
        let above = strides
            .rev()
            .filter(|stride| row / stride % side + 1 < side)
            .map(|stride| row + stride);
        for column in below.chain([row]).chain(above) {
            columns.push(column as u32);
            values.push(if column == row { 6.0 } else { -1.0 });
        }
        offsets.push(columns.len() as u64);
    }
    // What may fail on one rank alone goes inside `together`, so that it fails on all.
    let a = ranks.together(|| {
        let own = SparseMatrix::from_csr((rows.len(), size), offsets, columns, values)?;
        Matrix::new(&ranks, &own.to_device(ranks.device(DeviceChoice::Auto, own.nnz())?)?)
    })?;

    let solution = Solver::distributed(&a, &SolveOptions::new())?.solve(&vec![1.0; rows.len()])?;
    if ranks.rank() == 0 {
        let report = solution.report;
        println!(
            "{} ranks: {} iterations, residual {:.1e}",
            ranks.size(),
            report.iterations,
            report.residual
        );
    }
    Ok(())
}
