//! Multigrid and the sparse product, for each scalar type. `test_multigrid.py` has the hard cases.

use std::collections::BTreeMap;

use warpla::{
    Amg, AmgOptions, Coarsening, Complex64, Controls, Device, Precision, Scalar, SolveOptions,
    Solver, SparseMatrix, Transpose,
};

use crate::ilu::apply;
use crate::machine::devices;
use crate::reference::{Entries, Random, epsilon, real, wide};

/// A chain of nodes with `block` unknowns each, coupled to the next `reach` nodes and held at its
/// first. Each row is multiplied by its `unit`.
fn chain<T: Scalar>(
    nodes: usize,
    [block, reach]: [usize; 2],
    unit: fn(usize) -> f64,
) -> Entries<T> {
    let mut list: Vec<_> = (0..block).map(|row| (row, row, 1.0)).collect();
    for (near, far) in
        (0..nodes).flat_map(|near| (near + 1..nodes).take(reach).map(move |far| (near, far)))
    {
        for (i, j) in (0..block).flat_map(|i| (0..block).map(move |j| (i, j))) {
            let stiffness = if i == j { 1.0 } else { 0.1 };
            for (from, to) in [(near, far), (far, near)] {
                list.push((from * block + i, from * block + j, stiffness));
                list.push((from * block + i, to * block + j, -stiffness));
            }
        }
    }
    let list = list.into_iter().map(|(row, column, value)| (row, column, real(unit(row) * value)));
    Entries { shape: (nodes * block, nodes * block), list: list.collect() }
}

/// Solves for `count` known solutions at once, before and after a refactoring.
fn check_solution<T: Scalar>(a: &SparseMatrix<T>, options: AmgOptions, count: usize) {
    let x = Random(1).vector::<T>(a.size() * count);
    let mut b = vec![real::<T>(0.0); x.len()];
    a.multiply_add_many(count, real(1.0), &x, real(0.0), &mut b).unwrap();
    let mut amg = Amg::new(a, &options.coarse_size(12)).unwrap();
    let summary = amg.summary();
    assert!(summary.to_json()["levels"].as_u64() > Some(1), "{summary}");
    amg.refactor(a).unwrap();
    let mut solver = Solver::new(a, &SolveOptions::new().preconditioner(amg)).unwrap();
    let solution = solver.attempt_many(count, &b, Controls::new()).unwrap();
    assert!(solution.report.converged() && solution.report.iterations < 30, "{summary}");
    for (found, expected) in solution.x.to_vec().unwrap().into_iter().zip(&x) {
        let error = wide(found - *expected).norm();
        assert!(error <= 500.0 * solution.report.tolerance, "{summary}: {error}");
    }
}

/// The transpose's unknowns have the inverses of the rows' units.
fn check_transpose<T: Scalar>(a: &SparseMatrix<T>, unit: fn(usize) -> f64) {
    let x = Random(1).vector::<T>(a.size());
    let unknowns: Vec<T> = (0..x.len()).map(|row| x[row] * real::<T>(1.0 / unit(row))).collect();
    let b = a.transpose().unwrap().multiply(&unknowns).unwrap();
    let amg = Amg::new(a, &AmgOptions::new().coarse_size(12)).unwrap();
    let mut solver = Solver::new(a, &SolveOptions::new().preconditioner(amg)).unwrap();
    let solution = solver.attempt(&b, Controls::new().trans(Transpose::Plain)).unwrap();
    assert!(solution.report.converged() && solution.report.iterations < 30);
    for (row, found) in solution.x.to_vec().unwrap().into_iter().enumerate() {
        let error = wide(found * real::<T>(unit(row)) - x[row]).norm();
        assert!(error <= 500.0 * solution.report.tolerance, "{error}");
    }
}

pub fn check_solutions<T: Scalar>(device: Device) {
    let options = |coarsening| AmgOptions::new().coarsening(coarsening);
    let even = chain::<T>(40, [1, 2], |_| 1.0).on(device);
    check_solution(&even, options(Coarsening::Classical), 1);
    check_solution(&even, options(Coarsening::Aggregation).precision(Precision::Full), 1);
    let unit = |row| [1.0, -30.0, 0.1][row % 3];
    let in_units = chain::<T>(40, [1, 1], unit).on(device);
    check_solution(&in_units, options(Coarsening::Classical), 1);
    check_transpose(&in_units, unit);

    let points: Vec<f64> =
        (0..32).flat_map(|node| [f64::from(node), f64::from(node % 2)]).collect();
    let blocks = chain::<T>(32, [2, 8], |_| 1.0).on(device).with_coordinates(&points, 2).unwrap();
    // Only on a GPU do rows of this length share a pass for so few vectors.
    check_solution(&blocks, AmgOptions::new(), 3);
    check_solution(&blocks, AmgOptions::new().precision(Precision::Full), 3);
}

/// A GPU slices a level from a million entries on. This one is so dominant that it is the only one.
pub fn check_sliced_level<T: Scalar>(device: Device) {
    const ROWS: usize = 112_000;
    let band = |row: usize| row.saturating_sub(4)..ROWS.min(row + 5);
    let value = |row, column| real(if row == column { 64.0 } else { -0.01 });
    let list =
        (0..ROWS).flat_map(|row| band(row).map(move |column| (row, column, value(row, column))));
    let entries = Entries::<T> { shape: (ROWS, ROWS), list: list.collect() };
    let r = Random(3).vector::<T>(ROWS);
    let is_single = epsilon::<T>() > f64::EPSILON.sqrt();
    let precision = if is_single { Precision::Auto } else { Precision::Full };
    let options = AmgOptions::new().degree(2).precision(precision);
    let [found, expected] = [device, Device::CPU]
        .map(|device| apply(&Amg::new(&entries.on(device), &options).unwrap(), &r));
    for (found, expected) in found.into_iter().zip(expected) {
        assert!(wide(found - expected).norm() <= epsilon::<T>());
    }
}

#[test]
fn multigrid_gives_the_solution() {
    for_each_scalar!(check_solutions(Device::CPU));
}

pub fn check_products<T: Scalar>(device: Device) {
    let random = &mut Random(2);
    let mut matrix = |shape: (usize, usize), nnz: usize| {
        let list =
            (0..nnz).map(|_| (random.below(shape.0), random.below(shape.1), random.scalar()));
        Entries::<T> { shape, list: list.collect() }
    };
    let mut uneven = matrix((60, 50), 100);
    uneven.list.extend((0..50).map(|column| (7, column, real(1.0))));
    check_product(&uneven.on(device), &matrix((50, 200), 150).on(device));
    // No hash table holds these rows.
    check_product(&matrix((2, 3), 12).on(device), &matrix((3, 20_000), 9_000).on(device));
}

fn check_product<T: Scalar>(a: &SparseMatrix<T>, b: &SparseMatrix<T>) {
    let mut expected = BTreeMap::<_, Complex64>::new();
    let right = Entries::of(b).list;
    for (row, middle, factor) in Entries::of(a).list {
        for &(_, column, value) in right.iter().filter(|entry| entry.0 == middle) {
            *expected.entry((row, column)).or_default() += wide(factor) * wide(value);
        }
    }
    let found = Entries::of(&a.multiply_matrix(b).unwrap()).list;
    assert_eq!(found.len(), expected.len());
    for ((row, column, value), (place, sum)) in found.into_iter().zip(expected) {
        assert_eq!((row, column), place);
        assert!((wide(value) - sum).norm() <= 32.0 * epsilon::<T>());
    }
}

#[test]
fn sparse_products_equal_plain_loops() {
    for device in devices() {
        for_each_scalar!(check_products(device));
    }
}
