//! Small inputs that other libraries have got wrong, on every device and with every method.

use warpla::{
    Controls, Device, Error, Ilu, IluOptions, Method, Operator, Ordering, Precision,
    Preconditioner, Reason, SolveOptions, Solver, SparseMatrix, gallery,
};

use crate::machine::devices;
use crate::reference::{Entries, Random, assert_close, assert_fails, on};

const ONE: Option<f64> = Some(1.0);

pub fn textbook() -> IluOptions {
    IluOptions::new().ordering(Ordering::Natural).precision(Precision::Full).safeguards(false)
}

fn generate(name: &str, device: Device) -> SparseMatrix<f64> {
    gallery::generate(name).unwrap().to_device(device).unwrap()
}

fn all_options() -> impl Iterator<Item = SolveOptions<f64>> {
    [Method::Auto, Method::Cg, Method::BiCgStab, Method::Gmres].into_iter().flat_map(|method| {
        let options = move |name: &str| {
            SolveOptions::new()
                .method(method)
                .preconditioner(name.parse::<Preconditioner<_>>().unwrap())
        };
        ["none", "jacobi", "ilu", "ilut", "auto"].map(options)
    })
}

fn all_solvers(a: impl Fn(Device) -> SparseMatrix<f64>) -> impl Iterator<Item = Solver<f64>> {
    let matrices: Vec<_> = devices().into_iter().map(a).collect();
    matrices
        .into_iter()
        .flat_map(|a| all_options().map(move |options| Solver::new(&a, &options).unwrap()))
}

/// The solution for the 10 x 10 second difference and a right-hand side of ones.
fn parabola() -> Vec<f64> {
    (1..=10).map(|i| f64::from(i * (11 - i)) / 2.0).collect()
}

#[test]
fn a_missing_diagonal_is_added() {
    for device in devices() {
        let a = Entries::from_rows(&[[ONE, ONE], [ONE, None]]).on(device);
        let solution = warpla::solve(&a, &vec![3., 1.]).unwrap();
        assert_close(&solution.x.to_vec().unwrap(), &[1., 2.], 1e-12);
        let summary = Ilu::new(&a, textbook()).unwrap().summary();
        assert_eq!((summary.nnz, summary.added_diagonals), (4, 1));
    }
}

#[test]
fn a_zero_pivot_is_shifted_or_named() {
    let swap = Entries::from_rows(&[[None, ONE], [ONE, None]]);
    let cancelling = Entries::from_rows(&[[ONE, ONE, None], [ONE, ONE, ONE], [None, ONE, ONE]]);
    let cases = [
        (swap, vec![1., 0.], vec![0., 1.], 0),
        (cancelling, vec![2., 3., 2.], vec![1., 1., 1.], 1),
    ];
    for (device, (entries, b, x, pivot_row)) in
        devices().into_iter().flat_map(|device| cases.clone().map(|case| (device, case)))
    {
        let a = entries.on(device);
        for ordering in [Ordering::Auto, Ordering::Natural, Ordering::Multicolor] {
            let options = SolveOptions::new()
                .preconditioner(Preconditioner::ilu(IluOptions::new().ordering(ordering)));
            let solution = Solver::new(&a, &options).unwrap().solve(&b).unwrap();
            assert_close(&solution.x.to_vec().unwrap(), &x, 1e-7);
            assert!(solution.report.ilu.is_some_and(|ilu| ilu.shifted_pivots + ilu.matched_rows
                > 0
                || ilu.diagonal_shift > 0.0));
        }
        assert!(
            matches!(Ilu::new(&a, textbook()), Err(Error::ZeroPivot { row, .. }) if row == pivot_row)
        );
    }
}

#[test]
fn backward_rows_with_duplicates_give_the_same_factors() {
    let (mut offsets, mut columns, mut values) = (vec![0], Vec::new(), Vec::new());
    for row in 0..10 {
        for (column, value) in [(row + 1, -1.), (row, 1.), (row, 1.), (row - 1, -1.)] {
            if (0..10).contains(&column) {
                columns.push(column);
                values.push(value);
            }
        }
        offsets.push(columns.len() as i32);
    }
    for device in devices() {
        let messy = SparseMatrix::from_csr(
            (10, 10),
            offsets.clone(),
            columns.clone(),
            on(device, values.clone()),
        )
        .unwrap();
        let [ilu, clean] =
            [&messy, &generate("poisson1d:10", device)].map(|a| Ilu::new(a, textbook()).unwrap());
        let arrays = |ilu: &Ilu<f64>| {
            ilu.factors().map(|f| [f.lower, f.upper].map(|half| half.to_csr().unwrap())).unwrap()
        };
        assert_eq!(arrays(&ilu), arrays(&clean));
        let solution = Solver::new(&messy, &SolveOptions::new().preconditioner(ilu))
            .unwrap()
            .solve(&vec![1.; 10])
            .unwrap();
        assert_eq!(solution.report.iterations, 1);
        assert_close(&solution.x.to_vec().unwrap(), &parabola(), 1e-14);
    }
}

#[test]
fn single_precision_cannot_fake_a_tight_tolerance() {
    for device in devices() {
        let (a, b) = (
            gallery::generate::<f32>("poisson2d:64").unwrap().to_device(device).unwrap(),
            vec![1.; 4096],
        );
        let solution = Solver::new(&a, &SolveOptions::new())
            .unwrap()
            .attempt(&b, Controls::new().rtol(1e-6))
            .unwrap();
        let residual = Entries::of(&a).residual(&solution.x.to_vec().unwrap(), &b);
        assert!((1e-5..1e-4).contains(&residual));
        assert_close(&[solution.report.residual], &[residual], 1e-5);
        assert_fails(solution.checked(), &["stagnation", "rounding"]);
    }
}

#[test]
fn a_cyclic_shift_needs_the_full_restart() {
    let shift =
        Entries { shape: (25, 25), list: (0..25).map(|i| ((i + 1) % 25, i, 1.0)).collect() };
    let unit = |at| (0..25).map(|i| f64::from(i == at)).collect::<Vec<_>>();
    for device in devices() {
        let attempt = |restart| {
            let options = SolveOptions::new()
                .method(Method::Gmres)
                .preconditioner(Preconditioner::none())
                .restart(restart);
            Solver::new(&shift.on(device), &options)
                .unwrap()
                .attempt(&unit(0), Controls::new())
                .unwrap()
        };
        assert_eq!(attempt(20).report.reason, Reason::Stagnation);
        assert_close(&attempt(25).checked().unwrap().x.to_vec().unwrap(), &unit(24), 1e-14);
    }
}

#[test]
fn the_identity_needs_one_step() {
    for mut solver in
        all_solvers(|device| Entries::from_rows(&[[ONE, None], [None, ONE]]).on(device))
    {
        let solution =
            solver.attempt(&vec![3., -7.], Controls::new().maxiter(1)).unwrap().checked().unwrap();
        assert_close(&solution.x.to_vec().unwrap(), &[3., -7.], 1e-15);
        assert!(solution.report.history.iter().all(|estimate| estimate.is_finite()));
    }
}

#[test]
fn the_answer_scales_with_b() {
    for mut solver in all_solvers(|device| generate("poisson1d:10", device)) {
        for scale in [1e-20, 1e-170, 1e170, 1e-300, 1e300] {
            let expected: Vec<_> = parabola().iter().map(|x| scale * x).collect();
            assert_close(
                &solver.solve(&vec![scale; 10]).unwrap().x.to_vec().unwrap(),
                &expected,
                1e-7,
            );
        }
    }
}

#[test]
fn nothing_to_do_takes_no_step() {
    for mut solver in all_solvers(|device| generate("poisson1d:10", device)) {
        for (b, x) in [(vec![0.; 10], vec![0.; 10]), (vec![1.; 10], parabola())] {
            let solution =
                solver.attempt(&b, Controls::new().x0(&parabola())).unwrap().checked().unwrap();
            assert_eq!((solution.report.iterations, solution.report.residual), (0, 0.0));
            assert_eq!(solution.x.to_vec().unwrap(), x);
        }
    }
}

#[test]
fn an_inconsistent_system_fails_with_a_finite_iterate() {
    for mut solver in
        all_solvers(|device| Entries::from_rows(&[[ONE, Some(-1.)], [Some(-1.), ONE]]).on(device))
    {
        let solution = solver.attempt(&vec![1., 0.], Controls::new()).unwrap();
        assert!(!solution.report.converged() && solution.report.reason != Reason::MaxIterations);
        assert!((0.7..=1.0).contains(&solution.report.residual));
        assert!(solution.x.to_vec().unwrap().iter().all(|x| x.is_finite()));
    }
}

#[test]
fn rounding_noise_in_the_residual_is_not_convergence() {
    // The last row is the sum of the others and b's is not, so no residual is below 1/√3.
    let random = &mut Random(1);
    for _ in 0..150 {
        let [first, second, mut b] =
            [(); 3].map(|()| [(); 3].map(|()| random.below(7) as f64 - 3.0));
        b[2] = b[0] + b[1] + 1.0;
        let rows = [first, second, [0, 1, 2].map(|column| first[column] + second[column])];
        for device in devices() {
            let a = Entries::<f64>::from_rows(&rows.map(|row| row.map(Some))).on(device);
            let mut solver = Solver::new(&a, &SolveOptions::new()).unwrap();
            let report = solver.attempt(&b[..], Controls::new().maxiter(12)).unwrap().report;
            assert!(
                report.residual * b.iter().map(|b| b * b).sum::<f64>().sqrt() > 0.577,
                "{rows:?}"
            );
        }
    }
}

#[test]
fn a_tiny_positive_diagonal_does_not_make_a_matrix_definite() {
    for device in devices() {
        let a = Entries::<f64>::from_rows(&[[Some(1e-6), ONE], [ONE, Some(1e-6)]]).on(device);
        let options = SolveOptions::new().preconditioner(Preconditioner::ilu(IluOptions::new()));
        let report = Solver::new(&a, &options).unwrap().solve(&vec![1., 2.]).unwrap().report;
        assert_eq!((report.method, report.ilu.unwrap().diagonal_shift), (Method::BiCgStab, 0.0));
    }
}

#[test]
fn the_answer_scales_with_the_matrix() {
    for scale in [1e-170, 1e170] {
        let mut entries = Entries::of(&generate("poisson1d:10", Device::CPU));
        entries.list.iter_mut().for_each(|entry| entry.2 *= scale);
        for mut solver in all_solvers(|device| entries.on(device)) {
            assert_close(
                &solver.solve(&vec![scale; 10]).unwrap().x.to_vec().unwrap(),
                &parabola(),
                1e-7,
            );
        }
    }
}

#[test]
fn non_finite_values_are_multiplied_but_not_solved_with() {
    for (device, bad) in
        devices().into_iter().flat_map(|device| [(device, f64::NAN), (device, f64::INFINITY)])
    {
        let a = Entries::from_rows(&[[ONE, None, None], [None, ONE, None], [None, Some(bad), ONE]])
            .on(device);
        let y = a.prepare().unwrap().multiply(&vec![1.; 3]).unwrap().to_vec().unwrap();
        assert!(y[..2] == [1., 1.] && !f64::is_finite(y[2]));
        assert_fails(warpla::solve(&a, &vec![1.; 3]), &["the matrix", "row 2, column 1"]);
        assert_fails(Ilu::new(&a, IluOptions::new()), &["the matrix", "row 2, column 1"]);
        assert_fails(
            warpla::solve(&generate("poisson1d:3", device), &vec![1., bad, 1.]),
            &["b holds", "row 1"],
        );
    }
}

#[test]
fn an_empty_row_overwrites_nan_with_zero() {
    for device in devices() {
        let plain = Entries::from_rows(&[[ONE, ONE], [None, None], [None, Some(2.)]]).on(device);
        for a in [plain.prepare().unwrap(), plain] {
            let mut y = on(device, vec![f64::NAN; 3]);
            a.apply([1., 2.][..].into(), y.view_mut()).unwrap();
            assert_eq!(y.to_vec().unwrap(), [3., 0., 4.]);
        }
    }
}

#[test]
fn a_huge_column_is_kept_or_refused_but_never_wrapped() {
    for device in devices() {
        let one_entry = |columns: usize, column: i64| {
            SparseMatrix::from_coo((1, columns), vec![0], vec![column], on(device, vec![1.]))
        };
        assert_fails(one_entry((1 << 31) + 6, (1 << 31) + 5), &["too large"]);
        assert_fails(one_entry(10, (1 << 32) + 5), &["4294967301", "out of range"]);
        let widest = one_entry(i32::MAX as usize, i32::MAX as i64 - 1).unwrap().prepare().unwrap();
        assert_eq!(widest.to_csr().unwrap().columns, [i32::MAX as u32 - 1]);
    }
}

#[test]
fn the_five_point_grid_has_the_known_fill() {
    for device in devices() {
        let entries = |levels| {
            Ilu::new(&generate("poisson2d:10", device), textbook().levels(levels))
                .unwrap()
                .summary()
                .nnz
        };
        assert_eq!([0, 1, 2, 3, 4].map(entries), [460, 622, 766, 1036, 1270]);
    }
}
