//! ILU(0) against its definition: L U equals A on A's pattern.

use proptest::prelude::*;
use warpla::{
    Complex64, Device, Ilu, IluOptions, Jacobi, Operator, Ordering, Precision, Scalar, gallery,
};

use crate::machine::{devices, seeded};
use crate::reference::{Entries, Random, assert_close, assert_fails, epsilon, real, wide};

fn apply<T: Scalar>(operator: &dyn Operator<T>, r: &[T]) -> Vec<T> {
    let mut z = vec![real(f64::NAN); r.len()];
    operator.apply(r.into(), z[..].as_mut().into()).unwrap();
    z
}

pub fn check_factors<T: Scalar>(
    device: Device,
    a: &Entries<T>,
    ordering: Ordering,
    precision: Precision,
) -> Ilu<T> {
    let ilu =
        Ilu::new(&a.on(device), IluOptions::new().ordering(ordering).precision(precision)).unwrap();
    let tolerance =
        200.0 * if precision == Precision::Single { epsilon::<f32>() } else { epsilon::<T>() };
    let (factors, n) = (ilu.factors().unwrap(), a.shape.0);
    let (lower, upper) = (Entries::of(&factors.lower), Entries::of(&factors.upper));
    assert!(lower.list.iter().all(|&(i, j, value)| j < i || j == i && value == real(1.0)));
    assert!(upper.list.iter().all(|&(i, j, _)| j >= i));
    assert_eq!(lower.list.len() + upper.list.len() - n, a.merged().len());
    assert_eq!(ilu.summary().nnz, a.merged().len());
    assert!(ordering != Ordering::Natural || factors.order.is_sorted());

    let mut place = vec![0; n];
    factors.order.iter().enumerate().for_each(|(new, &old)| place[old as usize] = new);
    let upper_at: std::collections::HashMap<_, _> =
        upper.list.iter().map(|&(i, j, u)| ((i, j), wide(u))).collect();
    for (row, column, value) in a.merged() {
        let (i, j) = (place[row], place[column]);
        let of_row = lower.list[lower.list.partition_point(|entry| entry.0 < i)..]
            .iter()
            .take_while(|entry| entry.0 == i);
        let terms: Vec<Complex64> =
            of_row.filter_map(|&(_, k, l)| Some(wide(l) * upper_at.get(&(k, j))?)).collect();
        let size: f64 = terms.iter().map(|term| term.norm()).sum();
        assert!(
            (terms.iter().sum::<Complex64>() - wide(value)).norm() <= tolerance * size,
            "entry ({row}, {column})"
        );
    }

    let r = Random(7).vector::<T>(n);
    let renumbered = |x: &[T]| factors.order.iter().map(|&old| x[old as usize]).collect::<Vec<_>>();
    let between = upper.multiply(&renumbered(&apply(&ilu, &r)));
    let between: Vec<T> = between.iter().map(|(y, _)| T::from_parts(y.re, y.im)).collect();
    assert!(lower.residual(&between, &renumbered(&r)) <= 200.0 * epsilon::<T>());
    ilu
}

pub fn check_random_factors<T: Scalar>(
    device: Device,
    seed: u64,
    n: usize,
    degree: usize,
    dense: usize,
) {
    let a = Entries::<T>::dominant(&mut Random(seed), n, degree, dense, seed.is_multiple_of(2));
    check_factors(device, &a, Ordering::Natural, Precision::Full);
    check_factors(device, &a, Ordering::Multicolor, Precision::Full);
    check_factors(device, &a, Ordering::Multicolor, Precision::Single);
}

proptest! {
    #![proptest_config(seeded(8))]

    #[test]
    fn factors_match_the_matrix_on_its_pattern(
        seed: u64, n in 1..500usize, degree in 0..6usize, dense in 0..2usize,
    ) {
        for device in devices() {
            for_each_scalar!(check_random_factors(device, seed, n, degree, dense));
        }
    }
}

#[test]
fn colours_too_large_for_one_block_or_task() {
    for device in devices() {
        check_random_factors::<f64>(device, 5, 3000, 2, 0);
    }
    check_random_factors::<f64>(Device::CPU, 6, 40_000, 2, 0);
}

#[test]
fn several_dense_rows() {
    for device in devices() {
        check_random_factors::<f64>(device, 8, 700, 1, 3);
    }
}

#[test]
fn grids_get_their_regular_colourings() {
    for device in devices() {
        for (name, ordering, colours) in [
            ("diffusion2d:33", Ordering::Multicolor, 2),
            ("diffusion3d:10", Ordering::Multicolor, 2),
            ("diffusion27:9", Ordering::Multicolor, 8),
            ("poisson1d:3000", Ordering::Multicolor, 2),
        ] {
            let a = Entries::<f64>::of(&gallery::generate(name).unwrap());
            assert_eq!(
                check_factors(device, &a, ordering, Precision::Full).summary().colors,
                Some(colours),
                "{name}"
            );
        }
    }
}

#[test]
fn a_narrow_band_is_coloured_in_runs() {
    let near = |row: usize| row.saturating_sub(2)..(row + 3).min(3000);
    let entry = |row, column| (row, column, if row == column { 5.0 } else { -1.0 });
    let list = (0..3000).flat_map(|row| near(row).map(move |column| entry(row, column))).collect();
    let band = Entries { shape: (3000, 3000), list };
    for device in devices() {
        let ilu = check_factors(device, &band, Ordering::Multicolor, Precision::Full);
        assert!(ilu.summary().colors.is_some_and(|colours| colours <= 5));
    }
}

#[test]
fn both_devices_colour_alike_even_beyond_64_colours() {
    for a in [
        Entries::<f64>::dominant(&mut Random(1), 150, 600, 0, false),
        Entries::dominant(&mut Random(2), 900, 3, 0, false),
    ] {
        let order = |device| {
            check_factors(device, &a, Ordering::Multicolor, Precision::Full)
                .factors()
                .unwrap()
                .order
        };
        assert!(devices().into_iter().all(|device| order(device) == order(Device::CPU)));
    }
}

#[test]
fn single_precision_survives_scaling_and_yields_to_range() {
    let options = IluOptions::new().precision(Precision::Single);
    for device in devices() {
        let scaled =
            Entries::<f64>::from_rows(&[[Some(2e200), Some(1e200)], [Some(1e200), Some(2e200)]]);
        let ilu = Ilu::new(&scaled.on(device), options).unwrap();
        assert_eq!(ilu.summary().precision, Precision::Single);
        assert_close(&apply(&ilu, &[3e200, 3e200]), &[1.0, 1.0], 1e-6);

        let uneven = Entries::<f64>::from_rows(&[[Some(2e100), Some(1e100)], [Some(1.), Some(2.)]]);
        let ilu = Ilu::new(&uneven.on(device), options).unwrap();
        assert_eq!(ilu.summary().precision, Precision::Full);
        assert_close(&apply(&ilu, &[3e100, 3.0]), &[1.0, 1.0], 1e-14);
    }
}

#[test]
fn a_negative_pivot_shifts_the_diagonal_of_a_definite_matrix() {
    // Kershaw's matrix is positive definite, yet its last incomplete pivot is -5.
    let (three, minus, plus) = (Some(3.), Some(-2.), Some(2.));
    let a = Entries::<f64>::from_rows(&[
        [three, minus, None, plus],
        [minus, three, minus, None],
        [None, minus, three, minus],
        [plus, None, minus, three],
    ]);
    for device in devices() {
        let factor = |safeguards| {
            let ilu = Ilu::new(
                &a.on(device),
                IluOptions::new().ordering(Ordering::Natural).safeguards(safeguards),
            )
            .unwrap();
            (
                ilu.summary().diagonal_shift,
                ilu.factors().unwrap().upper.to_csr().unwrap().values.pop().unwrap(),
            )
        };
        assert_close(&<[f64; 2]>::from(factor(false)), &[0.0, -5.0], 1e-14);
        assert!(matches!(factor(true), (shift, pivot) if shift > 0.0 && pivot > 0.0));
    }
}

#[test]
fn jacobi_divides_by_the_diagonal_or_names_its_zero() {
    for device in devices() {
        let jacobi = |last| {
            Jacobi::new(
                &Entries::<f64>::from_rows(&[[Some(4.), Some(1.)], [Some(1.), last]]).on(device),
            )
        };
        assert_eq!(apply(&jacobi(Some(-2.)).unwrap(), &[2.0, 2.0]), [0.5, -1.0]);
        assert_fails(jacobi(None), &["Jacobi", "row 1"]);
        assert_fails(jacobi(Some(0.)), &["Jacobi", "row 1"]);
    }
}
