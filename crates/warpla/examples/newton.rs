//! Newton's method for gas flowing through layered rock, from one well to another.
//!
//! The Jacobian's pattern never changes, so the solver is set up once and then only refactors.

use warpla::{Device, DeviceChoice, Result, SolveOptions, Solver, SparseMatrix};

const SIDE: usize = 40;
const CELLS: usize = SIDE * SIDE;
/// Each well's cell and pressure.
const WELLS: [(usize, f64); 2] = [(0, 3.0), (CELLS - 1, 1.0)];

/// Each cell's net outflow, and its derivatives. A gas flows with the difference in p².
fn linearize(p: &[f64]) -> Result<(Vec<f64>, SparseMatrix<f64>)> {
    let (mut outflow, mut rows, mut columns, mut values) =
        (vec![0.0; CELLS], vec![], vec![], vec![]);
    let mut add = |row: usize, column: usize, value| {
        rows.push(row as u32);
        columns.push(column as u32);
        values.push(value);
    };
    for cell in 0..CELLS {
        let permeability = if cell / SIDE % 8 < 4 { 1.0 } else { 0.05 };
        let east = (cell % SIDE + 1 < SIDE).then_some(cell + 1);
        for other in east.into_iter().chain((cell + SIDE < CELLS).then_some(cell + SIDE)) {
            for (from, to) in [(cell, other), (other, cell)] {
                outflow[from] += permeability * (p[from].powi(2) - p[to].powi(2));
                add(from, from, 2.0 * permeability * p[from]);
                add(from, to, -2.0 * permeability * p[to]);
            }
        }
    }
    for (cell, pressure) in WELLS {
        outflow[cell] += p[cell] - pressure;
        add(cell, cell, 1.0);
    }
    Ok((outflow, SparseMatrix::from_coo((CELLS, CELLS), rows, columns, values)?))
}

pub(crate) fn main() -> Result<()> {
    let mut p: Vec<_> = (0..CELLS).map(|cell| 2.5 - cell as f64 / CELLS as f64).collect();
    let (mut outflow, mut jacobian) = linearize(&p)?;
    let device = DeviceChoice::Auto.resolve(Device::CPU, jacobian.nnz())?;
    let mut solver = Solver::new(&jacobian.to_device(device)?, &SolveOptions::new())?;
    for step in 1..=20 {
        let change = solver.solve(&outflow)?;
        p.iter_mut().zip(change.x.to_vec()?).for_each(|(p, change)| *p -= change);
        (outflow, jacobian) = linearize(&p)?;
        let imbalance = outflow.iter().map(|flow| flow.abs()).fold(0.0, f64::max);
        println!("step {step}: {} iterations, imbalance {imbalance:.1e}", change.report.iterations);
        if imbalance < 1e-11 {
            break;
        }
        solver.update(&jacobian.to_device(device)?, true)?;
    }
    let [injected, produced] = WELLS.map(|(cell, pressure)| (pressure - p[cell]).abs());
    println!("injected {injected:.6}, produced {produced:.6}");
    assert!((injected - produced).abs() < 1e-7);
    Ok(())
}
