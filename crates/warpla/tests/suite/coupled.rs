//! CPR, field splits and the direct solver, on systems with known solutions.

use warpla::{
    Cpr, CprOptions, Device, Direct, DirectOptions, FieldSplit, FieldSplitOptions, Preconditioner,
    Scalar, SolveOptions, Solver, SparseMatrix,
};

use crate::machine::devices;
use crate::reference::{Random, assert_fails, real, wide};

const CELLS: usize = 30;

/// A line of cells with two unknowns. Each gives its entries as (row, cell offset, column, value).
fn line<T: Scalar>(device: Device, stencil: &[(usize, isize, usize, f64)]) -> SparseMatrix<T> {
    let (mut rows, mut columns, mut values) = (Vec::new(), Vec::new(), Vec::new());
    for cell in 0..CELLS {
        for &(row, offset, column, value) in stencil {
            if let Some(other) = cell.checked_add_signed(offset).filter(|&other| other < CELLS) {
                rows.push((2 * cell + row) as u32);
                columns.push((2 * other + column) as u32);
                values.push(real::<T>(value));
            }
        }
    }
    let shape = (2 * CELLS, 2 * CELLS);
    SparseMatrix::from_coo(shape, rows, columns, values).unwrap().to_device(device).unwrap()
}

fn check<T: Scalar>(a: &SparseMatrix<T>, preconditioner: impl Into<Preconditioner<T>>) {
    let x = Random(1).vector::<T>(2 * CELLS);
    let options = SolveOptions::new().preconditioner(preconditioner);
    let solution = Solver::new(a, &options).unwrap().solve(&a.multiply(&x).unwrap()).unwrap();
    for (found, expected) in solution.x.to_vec().unwrap().into_iter().zip(x) {
        let error = wide(found - expected).norm();
        assert!(error <= 300.0 * solution.report.tolerance, "{:?}: {error}", solution.report.path);
    }
}

pub fn check_solutions<T: Scalar>(device: Device) {
    let diffusion = |row| [(row, -1, 1, -1.0), (row, 0, 1, 2.2), (row, 1, 1, -1.0)];
    let transport = [(0, 0, 0, 2.0), (0, -1, 0, -1.0), (1, 0, 0, -2.0), (1, -1, 0, 0.5)];
    let reservoir = line::<T>(device, &[&diffusion(0)[..], &diffusion(1), &transport].concat());
    let cpr = Cpr::new(&reservoir, &CprOptions::new().block_size(2)).unwrap();
    assert_eq!(cpr.summary().to_json()["pressure"], 1);
    check(&reservoir, cpr);

    let gradient = [(0, 0, 1, 2.0), (0, 1, 1, -1.0), (1, 0, 0, 2.0), (1, -1, 0, -1.0)];
    let saddle = line::<T>(device, &[&diffusion(1)[..], &gradient].concat());
    check(&saddle, FieldSplit::new(&saddle, &FieldSplitOptions::new()).unwrap());
    check(&saddle, Direct::new(&saddle, &DirectOptions::new()).unwrap());
}

#[test]
fn coupled_systems_give_their_solutions() {
    for device in devices() {
        for_each_scalar!(check_solutions(device));
    }
}

#[test]
fn a_singular_matrix_is_refused_on_request() {
    let a =
        line::<f64>(Device::CPU, &[(0, 0, 0, 1.0), (0, 0, 1, 2.0), (1, 0, 0, 3.0), (1, 0, 1, 6.0)]);
    let refused = Direct::new(&a, &DirectOptions::new().refuse_singular(true));
    assert_fails(refused, &["singular", "30 dimensions"]);
}
