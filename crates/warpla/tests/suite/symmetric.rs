//! A GPU's format for symmetric matrices of blocks.

use warpla::{
    Amg, AmgOptions, Device, Method, Precision, Preconditioner, Scalar, SolveOptions, Solver,
    SparseMatrix,
};

use crate::ilu::apply;
use crate::machine::{devices, has_real_gpu};
use crate::products::assert_products;
use crate::reference::{Entries, Random, epsilon, real, wide};

/// The least nodes for which the format is tried, and a last group that is not full.
fn enough_nodes() -> usize {
    if has_real_gpu() { 280_011 } else { 2059 }
}

/// A dominant matrix whose nodes have four near neighbours and two far ones. It is symmetric but
/// for a few blocks, and a few others have no transpose in the pattern.
fn mesh<T: Scalar>(seed: u64, side: usize, nodes: usize) -> Entries<T> {
    let shape = (nodes * side, nodes * side);
    let mut pattern = Random(1);
    let mut random = Random(seed);
    let mut list = Vec::new();
    for node in 0..nodes {
        let near = (0..2).map(|k| node + 1 + 7 * k + pattern.below(7));
        for other in near.chain([node + 999]).filter(|&other| other < nodes) {
            for number in 0..side * side {
                let row = node * side + number / side;
                let column = other * side + number % side;
                let value = random.scalar::<T>();
                list.push((row, column, value));
                match (node + other) % 97 {
                    0 => {}
                    1 if number == 1 => list.push((column, row, -value)),
                    _ => list.push((column, row, value)),
                }
            }
        }
        for number in 0..side * side {
            let value = if number % (side + 1) == 0 { (32 * side) as f64 } else { 0.5 };
            list.push((node * side + number / side, node * side + number % side, real(value)));
        }
    }
    Entries { shape, list: Entries { shape, list }.merged() }
}

fn has_mirrors<T: Scalar>(a: &SparseMatrix<T>) -> bool {
    a.encodings().unwrap().iter().any(|pair| pair.0 == "mirrored blocks")
}

fn check<T: Scalar>(device: Device, side: usize) {
    let entries = mesh::<T>(2, side, enough_nodes());
    let a = entries.on(device).prepare().unwrap();
    assert!(has_mirrors(&a), "{:?}", a.encodings());
    assert!(Entries::of(&a).list == entries.list);
    for count in [1, 2, 5] {
        assert_products(&a, &entries, count);
    }

    let renewed = mesh::<T>(3, side, enough_nodes());
    let mut unsymmetric = renewed.clone();
    unsymmetric.list.iter_mut().zip(1..).for_each(|(entry, k)| entry.2 = real(f64::from(k % 1009)));
    for (entries, stays) in [(renewed, true), (unsymmetric, false)] {
        let mut updated = a.clone();
        updated
            .update_values(entries.list.iter().map(|entry| entry.2).collect::<Vec<_>>())
            .unwrap();
        assert_eq!(has_mirrors(&updated), stays);
        assert!(Entries::of(&updated).list == entries.list);
        assert_products(&updated, &entries, 1);
    }

    // A solve is the only way to the residual and the fused sum.
    let options =
        SolveOptions::new().method(Method::BiCgStab).preconditioner(Preconditioner::jacobi());
    let b = Random(4).vector::<T>(entries.shape.0);
    let solution = Solver::new(&a, &options).unwrap().solve(&b).unwrap();
    let residual = entries.residual(&solution.x.to_vec().unwrap(), &b);
    assert!((residual - solution.report.residual).abs() <= 1e-5 * residual);
}

/// Multigrid takes the format for a level of a million entries. Its cycle must be the CPU's.
fn check_level<T: Scalar>(device: Device) {
    let entries = mesh::<T>(5, 3, enough_nodes().max(17_000));
    let r = Random(6).vector::<T>(entries.shape.0);
    let is_single = epsilon::<T>() > f64::EPSILON.sqrt();
    let precision = if is_single { Precision::Auto } else { Precision::Full };
    let options = AmgOptions::new().degree(2).precision(precision);
    let [found, expected] = [device, Device::CPU]
        .map(|device| apply(&Amg::new(&entries.on(device), &options).unwrap(), &r));
    for (found, expected) in found.into_iter().zip(expected) {
        assert!(wide(found - expected).norm() <= epsilon::<T>());
    }
}

pub fn run_every_kernel<T: Scalar>(device: Device) {
    check::<T>(device, 3);
    check_level::<T>(device);
}

#[test]
fn blocks_of_two_are_mirrored_too() {
    for device in devices().into_iter().skip(1) {
        check::<f64>(device, 2);
    }
}

#[test]
fn one_incomplete_block_rules_it_out() {
    for device in devices().into_iter().skip(1) {
        let mut entries = mesh::<f64>(2, 3, enough_nodes());
        // The row keeps its length, and its last entry moves to the next block.
        let last = entries.list.iter().rposition(|entry| entry.0 == 1000).unwrap();
        entries.list[last].1 += 1;
        let a = entries.on(device).prepare().unwrap();
        assert!(!has_mirrors(&a));
        assert_products(&a, &entries, 1);
    }
}
