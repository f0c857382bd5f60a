//! The ILU family against its definitions: L U equals A on the factors' pattern, which for ILU(k)
//! is the textbook's.

use std::collections::{BTreeMap, HashMap};

use proptest::prelude::*;
use warpla::{
    Complex64, Device, Factors, Ilu, IluOptions, Jacobi, Operator, Ordering, Precision, Scalar,
    gallery,
};

use crate::machine::{devices, seeded};
use crate::reference::{Entries, Random, assert_close, assert_fails, epsilon, real, wide};

pub const ORDERINGS: [Ordering; 5] = [
    Ordering::Natural,
    Ordering::ReverseCuthillMcKee,
    Ordering::MinimumDegree,
    Ordering::Multicolor,
    Ordering::Tiles,
];

pub fn apply<T: Scalar>(operator: &dyn Operator<T>, r: &[T]) -> Vec<T> {
    let mut z = vec![real(f64::NAN); r.len()];
    operator.apply(r.into(), z[..].as_mut().into()).unwrap();
    z
}

/// The matrix as the factors see it.
pub fn as_factored<T: Scalar>(
    a: &Entries<T>,
    factors: &Factors<T>,
) -> HashMap<(usize, usize), Complex64> {
    let [rows, columns] = [&factors.row_order, &factors.column_order].map(|order| {
        let mut places = vec![usize::MAX; order.len()];
        order.iter().enumerate().for_each(|(new, &old)| places[old as usize] = new);
        places
    });
    let moved = |(i, j, value): (usize, usize, T)| {
        ((rows[i], columns[j]), wide(value) * factors.row_scale[i] * factors.column_scale[j])
    };
    a.merged().into_iter().map(moved).collect()
}

/// L U, with the sum of the terms' magnitudes beside each entry.
pub fn product<T: Scalar>(factors: &Factors<T>) -> HashMap<(usize, usize), (Complex64, f64)> {
    let (upper, mut product) =
        (factors.upper.to_csr().unwrap(), HashMap::<_, (Complex64, f64)>::new());
    for (i, k, l) in Entries::of(&factors.lower).list {
        for entry in upper.offsets[k] as usize..upper.offsets[k + 1] as usize {
            let (term, sums) = (
                wide(l) * wide(upper.values[entry]),
                product.entry((i, upper.columns[entry] as usize)).or_default(),
            );
            *sums = (sums.0 + term, sums.1 + term.norm());
        }
    }
    product
}

/// Applying it must be solving with the factors that it shows.
pub fn check_application<T: Scalar>(ilu: &Ilu<T>, factors: &Factors<T>) {
    let r = Random(7).vector::<T>(ilu.shape().0);
    let (z, narrow) = (apply(ilu, &r), |x: Complex64| T::from_parts(x.re, x.im));
    let right: Vec<T> = factors
        .row_order
        .iter()
        .map(|&i| narrow(wide(r[i as usize]) * factors.row_scale[i as usize]))
        .collect();
    let z: Vec<T> = factors
        .column_order
        .iter()
        .map(|&j| narrow(wide(z[j as usize]) / factors.column_scale[j as usize]))
        .collect();
    let between: Vec<T> =
        Entries::of(&factors.upper).multiply(&z).into_iter().map(|(y, _)| narrow(y)).collect();
    assert!(
        Entries::of(&factors.lower).residual(&between, &right) <= 200.0 * epsilon::<T>(),
        "{}",
        ilu.summary()
    );
}

/// Saad's rule, on blocks.
fn textbook_pattern(
    entries: impl Iterator<Item = (usize, usize)>,
    nodes: usize,
    most: usize,
) -> Vec<(usize, usize)> {
    let mut rows: Vec<BTreeMap<usize, usize>> = (0..nodes).map(|i| [(i, 0)].into()).collect();
    entries.for_each(|(i, j)| rows[i].extend([(j, 0)]));
    for i in 0..nodes {
        let mut next = 0;
        while let Some((&p, &first)) = rows[i].range(next..i).next() {
            for (j, second) in rows[p].clone().split_off(&(p + 1)) {
                if first + second < most {
                    let level = rows[i].entry(j).or_insert(usize::MAX);
                    *level = (first + second + 1).min(*level);
                }
            }
            next = p + 1;
        }
    }
    rows.iter().enumerate().flat_map(|(i, row)| row.keys().map(move |&j| (i, j))).collect()
}

pub fn check_levels<T: Scalar>(a: &Entries<T>, ilu: &Ilu<T>) {
    let (summary, factors, n) = (ilu.summary(), ilu.factors().unwrap(), a.shape.0);
    let (size, given, product) = (summary.block_size, as_factored(a, &factors), product(&factors));
    let (lower, upper) = (Entries::of(&factors.lower).list, Entries::of(&factors.upper).list);
    assert!(lower.iter().all(|&(i, j, value)| j / size < i / size || j == i && value == real(1.0)));
    assert!(upper.iter().all(|&(i, j, _)| j / size >= i / size));
    assert_eq!(lower.len() + upper.len() - n, summary.nnz);

    let tolerance = 200.0
        * if summary.precision == Precision::Single { epsilon::<f32>() } else { epsilon::<T>() };
    let mut blocks = Vec::new();
    for &(i, j, _) in lower.iter().chain(&upper) {
        let ((found, terms), wanted) =
            (product[&(i, j)], given.get(&(i, j)).copied().unwrap_or_default());
        // A block's entries are only as exact as the block.
        let terms = if size > 1 { terms + product[&(i, i)].1 } else { terms };
        assert!((found - wanted).norm() <= tolerance * terms, "{summary}: entry ({i}, {j})");
        blocks.push((i / size, j / size));
    }
    if summary.subdomains.is_none() {
        blocks.sort_unstable();
        blocks.dedup();
        let given = given.keys().map(|&(i, j)| (i / size, j / size));
        assert!(blocks == textbook_pattern(given, n / size, summary.levels.unwrap()), "{summary}");
        assert!(summary.ordering != Ordering::Natural || factors.column_order.is_sorted());
    }
    check_application(ilu, &factors);
}

/// Checks the factors, and those that the same object makes for other values.
pub fn check_options<T: Scalar>(device: Device, a: &Entries<T>, options: IluOptions) -> Ilu<T> {
    let ilu = Ilu::new(&a.on(device), options).unwrap();
    check_levels(a, &ilu);
    let (mut later, mut refactored) = (a.clone(), ilu.clone());
    later
        .list
        .iter_mut()
        .filter(|(i, j, _)| i == j)
        .for_each(|(i, _, value)| *value *= real(1.0 + (*i % 5) as f64));
    refactored.refactor(&later.on(device)).unwrap();
    check_levels(&later, &refactored);
    ilu
}

fn check_factors<T: Scalar>(
    device: Device,
    a: &Entries<T>,
    ordering: Ordering,
    precision: Precision,
) -> Ilu<T> {
    check_options(device, a, IluOptions::new().ordering(ordering).precision(precision))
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

/// One of each kind of pattern, order and solver.
pub fn check_variants<T: Scalar>(device: Device) {
    let a = Entries::<T>::dominant(&mut Random(2), 90, 2, 0, false);
    for ordering in [Ordering::Natural, Ordering::Multicolor] {
        check_options(device, &a, IluOptions::new().block_size(3).ordering(ordering));
    }
    check_options(device, &a, IluOptions::new().levels(1).subdomains(3));
    let grid = Entries::<T>::of(&gallery::generate("convection2d:6").unwrap());
    check_options(device, &grid, IluOptions::new().ordering(Ordering::Multicolor));
    let wide = gallery::generate::<T>("poisson3d:16").unwrap().to_device(device).unwrap();
    let ilu = Ilu::new(&wide, IluOptions::new().ordering(Ordering::Natural)).unwrap();
    check_application(&ilu, &ilu.factors().unwrap());
    let clique = Entries::<T>::dominant(&mut Random(3), 40, 100, 0, true);
    check_options(device, &clique, IluOptions::new().ordering(Ordering::Multicolor));
}

#[test]
fn every_order_works_with_every_level_and_block_size() {
    let grid = Entries::<f64>::of(&gallery::generate("convection2d:12").unwrap());
    let random = Entries::<f64>::dominant(&mut Random(4), 144, 1, 0, false);
    for (device, ordering) in
        devices().into_iter().flat_map(|device| ORDERINGS.map(|ordering| (device, ordering)))
    {
        for (levels, size, subdomains) in [
            (1, 1, None),
            (3, 1, None),
            (0, 2, None),
            (1, 3, Some(4)),
            (0, 8, None),
            (2, 1, Some(5)),
        ] {
            let options = IluOptions::new()
                .ordering(ordering)
                .levels(levels)
                .block_size(size)
                .subdomains(subdomains);
            check_options(device, &grid, options);
            check_options(device, &random, options);
        }
    }
}

#[test]
fn levels_beyond_any_fill_give_the_complete_factors() {
    let a = Entries::<f64>::dominant(&mut Random(5), 64, 2, 0, false);
    for (device, size) in devices().into_iter().flat_map(|device| [(device, 1), (device, 16)]) {
        let ilu =
            Ilu::new(&a.on(device), IluOptions::new().levels(usize::MAX).block_size(size)).unwrap();
        let b = Random(6).vector(64);
        assert!(a.residual(&apply(&ilu, &b), &b) < 1e-13);
    }
}

#[test]
fn many_tiles_and_wide_levels() {
    for device in devices() {
        let (side, cube) = if device == Device::CPU { (150, 48) } else { (60, 22) };
        let plane = Entries::<f64>::of(&gallery::generate(&format!("diffusion2d:{side}")).unwrap());
        for (levels, size) in [(0, 1), (1, 2)] {
            let options =
                IluOptions::new().ordering(Ordering::Tiles).levels(levels).block_size(size);
            let stages = check_options(device, &plane, options).summary().stages;
            assert!((2..20).contains(&stages) || device != Device::CPU);
        }
        let space =
            Entries::<f64>::of(&gallery::generate(&format!("convection3d:{cube}")).unwrap());
        assert_eq!(
            check_factors(device, &space, Ordering::Natural, Precision::Full).summary().stages,
            3 * cube - 2
        );
    }
}

#[test]
fn blocks_pivot_within_themselves() {
    let swap = Entries::<f64>::from_rows(&[[None, Some(2.)], [Some(4.), Some(1e-30)]]);
    let singular = Entries::<f64>::from_rows(&[[Some(1.), Some(2.)], [Some(-2.), Some(-4.)]]);
    for device in devices() {
        let options = IluOptions::new().block_size(2);
        assert_close(
            &apply(&Ilu::new(&swap.on(device), options.safeguards(false)).unwrap(), &[2., 8.]),
            &[2., 1.],
            1e-15,
        );
        assert_fails(Ilu::new(&singular.on(device), options.safeguards(false)), &["zero pivot"]);
        assert_eq!(Ilu::new(&singular.on(device), options).unwrap().summary().shifted_pivots, 1);
    }
}

#[test]
fn a_nan_with_every_bit_set_does_not_stall_a_solve_that_waits() {
    for (device, name) in devices()
        .into_iter()
        .flat_map(|device| [(device, "poisson1d:99"), (device, "poisson3d:21")])
    {
        let a = gallery::generate::<f64>(name).unwrap().to_device(device).unwrap();
        let ilu = Ilu::new(&a, IluOptions::new().ordering(Ordering::Natural)).unwrap();
        assert!(
            apply(&ilu, &vec![f64::from_bits(u64::MAX); a.shape().0]).iter().all(|z| z.is_nan())
        );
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
                check_factors(device, &a, ordering, Precision::Full).summary().stages,
                colours,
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
        assert!(ilu.summary().stages <= 5);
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
                .row_order
        };
        assert!(devices().into_iter().all(|device| order(device) == order(Device::CPU)));
    }
}

#[test]
fn single_precision_survives_scaling_and_yields_to_range() {
    let options = IluOptions::new().precision(Precision::Single).safeguards(false);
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
