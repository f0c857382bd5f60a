//! Cases above 1 GB, which `scripts/test-gpu` runs.

use warpla::{
    Controls, Device, Method, Preconditioner, SolveOptions, Solver, SparseMatrix, gallery,
};

use crate::machine::{devices, has_real_gpu};
use crate::reference::on;

/// Each row has 40 on the diagonal and −1 in the 16 columns on each side, wrapping around.
const REACH: usize = 16;
const WIDTH: usize = 2 * REACH + 1;

fn ring(n: usize) -> SparseMatrix<f32> {
    let (mut columns, mut values) = (vec![0i32; n * WIDTH], vec![0f32; n * WIDTH]);
    let rows_per_thread = n.div_ceil(16);
    let parts =
        columns.chunks_mut(rows_per_thread * WIDTH).zip(values.chunks_mut(rows_per_thread * WIDTH));
    std::thread::scope(|scope| {
        for (part, (columns, values)) in parts.enumerate() {
            scope.spawn(move || {
                let rows = columns.chunks_mut(WIDTH).zip(values.chunks_mut(WIDTH));
                for (row, (columns, values)) in (part * rows_per_thread..).zip(rows) {
                    (0..WIDTH).for_each(|k| columns[k] = ((row + n + k - REACH) % n) as i32);
                    columns.sort_unstable();
                    (0..WIDTH).for_each(|k| {
                        values[k] = if columns[k] as usize == row { 40.0 } else { -1.0 }
                    });
                }
            });
        }
    });
    let offsets: Vec<i64> = (0..=n).map(|row| (row * WIDTH) as i64).collect();
    SparseMatrix::from_csr((n, n), offsets, columns, values).unwrap()
}

#[test]
#[ignore = "needs a GPU with 64 GB, and as much host memory"]
fn more_than_two_to_the_31_entries() {
    assert!(has_real_gpu(), "WARPLA_TEST_GPU is not set");
    // A pattern of period 3 sums to 33 over any 33 neighbours, so A x = 41 x − 33.
    let n = 66_000_000;
    let x: Vec<f32> = (0..n).map(|i| (i % 3) as f32).collect();
    let b: Vec<f32> = x.iter().map(|x| 41.0 * x - 33.0).collect();
    let on_host = ring(n);
    assert!(on_host.nnz() > 1 << 31);

    for device in devices() {
        let a = on_host.to_device(device).unwrap();
        assert!(a.multiply(&x).unwrap().to_vec().unwrap() == b);
        let mut prepared = a.prepare().unwrap();
        assert!(prepared.multiply(&x).unwrap().to_vec().unwrap() == b);
        // With every other row doubled no stencils are left, so the format stores all values.
        let mut values = on_host.to_csr().unwrap().values;
        values.chunks_mut(WIDTH).step_by(2).flatten().for_each(|value| *value *= 2.0);
        prepared.update_values(values).unwrap();
        assert!(prepared.bytes() > 4 * a.nnz());
        let y = prepared.multiply(&x).unwrap().to_vec().unwrap();
        assert!((0..n).all(|row| y[row] == b[row] * [2.0, 1.0][row % 2]));
        drop(prepared);
        let preconditioner =
            if device == Device::CPU { Preconditioner::jacobi() } else { Preconditioner::auto() };
        let mut solver =
            Solver::new(&a, &SolveOptions::new().preconditioner(preconditioner)).unwrap();
        let solution = solver.attempt(&b, Controls::new().rtol(1e-6)).unwrap().checked().unwrap();
        assert!(
            solution.x.to_vec().unwrap().iter().zip(&x).all(|(found, x)| (found - x).abs() < 1e-2)
        );
        drop((a, solver));
        device.release_memory().unwrap();
    }
}

#[test]
#[ignore = "needs a GPU with 16 GB"]
fn a_basis_of_more_than_two_to_the_31_bytes() {
    assert!(has_real_gpu(), "WARPLA_TEST_GPU is not set");
    let (device, on_host) = (devices()[1], gallery::generate::<f64>("convection3d:240").unwrap());
    let b = on_host.multiply(&vec![1.0; on_host.shape().0]).unwrap().to_vec().unwrap();
    let (a, b) = (on_host.to_device(device).unwrap(), on(device, b));
    for method in [Method::Gmres, Method::BiCgStab] {
        let solution =
            Solver::new(&a, &SolveOptions::new().method(method)).unwrap().solve(&b).unwrap();
        assert!(solution.x.to_vec().unwrap().iter().all(|x| (x - 1.0).abs() < 1e-4), "{method}");
    }
}

#[test]
#[ignore = "needs a GPU with 64 GB, and as much host memory"]
fn more_than_two_to_the_31_entries_in_tiles() {
    assert!(has_real_gpu(), "WARPLA_TEST_GPU is not set");
    // Full rows, each with its own value. Every sum is a small integer, and so exact.
    let (rows, width) = (2100, 1 << 20);
    let offsets: Vec<i64> = (0..=rows).map(|row| (row * width) as i64).collect();
    let columns = (0..width as i32).collect::<Vec<_>>().repeat(rows);
    let mut values = Vec::with_capacity(rows * width);
    (0..rows).for_each(|row| values.resize((row + 1) * width, (row % 7) as f32));
    let x: Vec<f32> = (0..width).map(|column| (column % 2) as f32).collect();
    let expected: Vec<f32> = (0..rows).map(|row| (row % 7 * width / 2) as f32).collect();

    let a =
        SparseMatrix::from_csr((rows, width), offsets, columns, on(devices()[1], values)).unwrap();
    assert!(a.nnz() > 1 << 31 && a.multiply(&x).unwrap().to_vec().unwrap() == expected);
    assert!(a.prepare().unwrap().multiply(&x).unwrap().to_vec().unwrap() == expected);
}
