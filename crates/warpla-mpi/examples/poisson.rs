//! Solves Poisson's equation on a cube, with each rank building only its own rows.
//!
//! `mpirun -n 4 poisson [CELLS_A_SIDE] [OVERLAP] [DEVICE]`

use warpla::distributed::{Communicator, Matrix};
use warpla::{IluOptions, Preconditioner, SolveOptions, Solver, SparseMatrix};
use warpla_mpi::World;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let world = World::start()?;
    let argument = |number, default: &str| std::env::args().nth(number).unwrap_or(default.into());
    let (side, overlap): (usize, usize) = (argument(1, "100").parse()?, argument(2, "0").parse()?);
    let device = world.device(argument(3, "auto").parse()?)?;

    let size = side.pow(3);
    let rows = size * world.rank() / world.size()..size * (world.rank() + 1) / world.size();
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
    let own =
        SparseMatrix::from_csr((rows.len(), size), offsets, columns, values)?.to_device(device)?;
    let a = Matrix::new(world.clone(), &own)?;
    drop(own);

    let options =
        SolveOptions::new().preconditioner(Preconditioner::ilu(IluOptions::new().overlap(overlap)));
    let report = Solver::distributed(&a, &options)?.solve(&vec![1.0; rows.len()])?.report;
    if world.rank() == 0 {
        let each = 1e3 * report.solve_seconds / report.iterations as f64;
        println!(
            "{} ranks, {device}: {} iterations of {each:.2} ms, residual {:.1e}",
            world.size(),
            report.iterations,
            report.residual
        );
    }
    Ok(())
}
