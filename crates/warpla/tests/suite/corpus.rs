//! Real matrices and files, against PETSc's and SciPy's results.

use std::collections::HashMap;
use std::path::Path;

use warpla::io::Reader;
use warpla::{
    Complex64, Controls, Device, Method, Preconditioner, Scalar, SolveOptions, Solver, SparseMatrix,
};

use crate::cases::textbook;
use crate::machine::{corpus, devices, has_real_gpu, skip};
use crate::reference::{Entries, assert_close, real, wide};

type Row = HashMap<String, String>;

/// The shim gets through about this many entries times iterations in a few seconds.
const SHIM_WORK: usize = 700_000;

fn table(path: &Path) -> Vec<Row> {
    let text = std::fs::read_to_string(path).unwrap();
    let mut lines = text.lines().map(|line| line.split('\t').map(String::from));
    let names = lines.next().unwrap();
    lines.map(|cells| names.clone().zip(cells).collect()).collect()
}

/// Returns whether the solve was left out on the shim.
fn check_matrix<T: Scalar>(on_host: SparseMatrix<T>, reference: &Row) -> bool {
    let (name, n) = (&reference["name"], on_host.shape().0);
    for device in devices() {
        let a = on_host.to_device(device).unwrap();
        let x: Vec<T> = (0..n).map(|i| real(1.0 + (i % 7) as f64 / 8.0)).collect();
        for a in [&a, &a.prepare().unwrap()] {
            let squares =
                a.multiply(&x).unwrap().to_vec().unwrap().into_iter().map(|y| wide(y).norm_sqr());
            assert_close(
                &[squares.sum::<f64>().sqrt()],
                &[reference["norm_Ax"].parse().unwrap()],
                1e-12,
            );
        }

        let Ok(petsc_steps) = reference["ilu0_its"].parse::<usize>() else { continue };
        if device != Device::CPU && !has_real_gpu() && petsc_steps * a.nnz() > SHIM_WORK {
            return true;
        }
        let b = a.multiply(&vec![real::<T>(1.0); n]).unwrap().to_vec().unwrap();
        let options = SolveOptions::new()
            .method(Method::Gmres)
            .preconditioner(Preconditioner::ilu(textbook()));
        let solution =
            Solver::new(&a, &options).unwrap().attempt(&b, Controls::new().maxiter(3000)).unwrap();
        let (report, steps) = (&solution.report, solution.report.iterations);
        println!("{name} on {device}: {steps} iterations, PETSc {petsc_steps}");
        assert_eq!(
            report.ilu.unwrap().nnz.to_string(),
            reference["ilu0_nnz"],
            "{name} on {device}"
        );
        assert!(
            report.converged() && steps <= petsc_steps + petsc_steps / 10 + 2,
            "{name} on {device}: {solution:?}"
        );
        assert!(
            Entries::of(&on_host).residual(&solution.x.to_vec().unwrap(), &b) <= 1.001e-8,
            "{name} on {device}"
        );
    }
    false
}

#[test]
fn products_match_scipy_and_textbook_ilu_matches_petsc() {
    let Some(folder) = corpus("matrices") else { return };
    let references = table(&folder.join("reference.tsv"));
    assert!(!references.is_empty());
    let left_out = references.iter().filter(|reference| {
        match Reader::open(folder.join(format!("{}.mtx.gz", reference["name"]))).unwrap() {
            reader if reader.is_complex() => {
                check_matrix::<Complex64>(reader.matrix().unwrap(), reference)
            }
            reader => check_matrix::<f64>(reader.matrix().unwrap(), reference),
        }
    });
    if let count @ 1.. = left_out.count() {
        skip(&format!("the GPU solves of {count} matrices, which are too long for the shim"));
    }
}

#[test]
fn matrix_market_files_have_their_expected_contents() {
    let Some(folder) = corpus("formats") else { return };
    let files = table(&folder.join("expected.tsv"));
    assert!(!files.is_empty());
    for expected in files {
        let name = &expected["file"];
        let read = warpla::io::read_matrix::<Complex64>(folder.join(name));
        if expected["status"] == "invalid" || !name.ends_with(".mtx") {
            assert!(matches!(read, Err(warpla::Error::Parse { line: Some(_), .. })), "{name}");
            continue;
        }
        let a = read.unwrap();
        let sizes = [a.shape().0, a.shape().1, a.nnz()].map(|size| size.to_string());
        assert_eq!(
            sizes,
            ["rows", "cols", "entries"].map(|column| expected[column].clone()),
            "{name}"
        );
        let values = a.to_csr().unwrap().values;
        let (sum, size) = (
            values.iter().sum::<Complex64>(),
            values.iter().map(|value| value.norm()).sum::<f64>(),
        );
        for (found, column) in [(sum.re, "sum_real"), (sum.im, "sum_imag"), (size, "sum_abs")] {
            let wanted: f64 = expected[column].parse().unwrap();
            assert!(
                found == wanted
                    || (found - wanted).abs() <= 1e-13 * size
                    || found.is_nan() && wanted.is_nan(),
                "{name}: {column}"
            );
        }
    }
}
