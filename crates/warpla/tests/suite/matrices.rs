//! Assembly, formats and products.

use proptest::prelude::*;
use warpla::{Array, Device, Operator, Scalar, SparseMatrix, gallery};

use crate::machine::{devices, seeded};
use crate::reference::{Entries, Random, assert_fails, epsilon, on, wide};

/// Bands, local and distant scatter, empty rows and long rows: each picks another encoding.
fn mixed<T: Scalar>(random: &mut Random, (rows, columns): (usize, usize)) -> Entries<T> {
    let (mut list, mut style) = (Vec::new(), 0);
    for row in (0..rows).filter(|_| columns > 0) {
        if random.below(40) == 0 {
            style = random.below(5);
        }
        let length = match random.below(60) {
            0 => [30, 256, 257, 1024, 2500][random.below(5)],
            _ => [7, 3 + random.below(9), random.below(12), 0, 70][style],
        };
        for k in 0..length {
            let column = match style {
                0 | 4 => row + 3 * k,
                1 => row + random.below(3000),
                _ => random.below(columns),
            };
            if random.below(20) > 0 {
                list.push((row, column % columns, random.scalar()));
            }
        }
    }
    random.shuffle(&mut list);
    Entries { shape: (rows, columns), list }
}

/// Offsets, indices and values grouped by row, but unsorted and with their duplicates.
fn compress<T: Scalar>(
    segments: usize,
    mut list: Vec<(usize, usize, T)>,
) -> (Vec<i64>, Vec<i32>, Vec<T>) {
    list.sort_by_key(|entry| entry.0);
    let offsets =
        (0..=segments).map(|segment| list.partition_point(|entry| entry.0 < segment) as i64);
    (
        offsets.collect(),
        list.iter().map(|entry| entry.1 as i32).collect(),
        list.iter().map(|entry| entry.2).collect(),
    )
}

#[track_caller]
fn assert_product<T: Scalar>(a: &SparseMatrix<T>, entries: &Entries<T>, x: &[T]) {
    let poison = T::from_parts(f64::NAN, 0.0);
    let mut y = on(a.device(), vec![poison; entries.shape.0]);
    a.apply(x.into(), y.view_mut()).unwrap();
    for (row, (y, (expected, size))) in
        y.to_vec().unwrap().into_iter().zip(entries.multiply(x)).enumerate()
    {
        let agrees = (wide(y) - expected).norm() <= 64.0 * epsilon::<T>() * size;
        assert!(
            agrees || expected.is_nan() && wide(y).is_nan(),
            "row {row} of {a:?}: {y:?} is not {expected}"
        );
    }
}

pub fn check_formats<T: Scalar>(device: Device, seed: u64, shape: (usize, usize)) {
    let random = &mut Random(seed);
    let entries = mixed::<T>(random, shape);
    let (merged, mut x) = (entries.merged(), random.vector::<T>(shape.1));
    if shape.1 > 100 {
        x[random.below(100)] = T::from_parts(f64::NAN, 0.0);
    }

    let csr = |list| {
        let (offsets, columns, values) = compress(shape.0, list);
        SparseMatrix::from_csr(shape, offsets, columns, on(device, values)).unwrap()
    };
    let (offsets, rows, values) =
        compress(shape.1, entries.list.iter().map(|&(i, j, value)| (j, i, value)).collect());
    let csc = SparseMatrix::from_csc(shape, offsets, rows, on(device, values)).unwrap();
    for a in [entries.on(device), csr(entries.list.clone()), csr(merged.clone()), csc] {
        assert!(a.device() == device && Entries::of(&a).list == merged);
    }

    let plain = csr(merged.clone());
    let prepared = plain.prepare().unwrap();
    let prepared_elsewhere =
        plain.to_device(Device::CPU).unwrap().prepare().unwrap().to_device(device).unwrap();
    assert_eq!(
        prepared.bytes(),
        prepared_elsewhere.bytes(),
        "the devices chose different encodings"
    );
    for a in [plain, prepared.to_device(Device::CPU).unwrap(), prepared, prepared_elsewhere] {
        assert!(a.nnz() == merged.len() && Entries::of(&a).list == merged);
        assert_product(&a, &entries, &x);
        assert_eq!(
            a.encodings().unwrap().iter().map(|(_, entries)| entries).sum::<usize>(),
            a.nnz()
        );
    }
}

pub fn check_transposes_and_blends<T: Scalar>(device: Device, seed: u64, shape: (usize, usize)) {
    let random = &mut Random(seed);
    let entries = mixed::<T>(random, shape);
    let mirrored = |sign: f64| {
        let mirror =
            |(i, j, value): (_, _, T)| (j, i, T::from_parts(value.re(), sign * value.im()));
        Entries {
            shape: (shape.1, shape.0),
            list: entries.merged().into_iter().map(mirror).collect(),
        }
    };
    let (x, before) = (random.vector::<T>(shape.1), random.vector::<T>(shape.0));
    let (alpha, beta) = (random.scalar::<T>(), random.scalar::<T>());
    for a in [entries.on(device), entries.on(device).prepare().unwrap()] {
        assert_product(&a.transpose().unwrap(), &mirrored(1.0), &before);
        assert_product(&a.adjoint().unwrap(), &mirrored(-1.0), &before);
        for home in [Device::CPU, device] {
            let mut y = on(home, before.clone());
            a.multiply_add(alpha, (&x).into(), beta, y.view_mut()).unwrap();
            for ((y, &before), (product, size)) in
                y.to_vec().unwrap().into_iter().zip(&before).zip(entries.multiply(&x))
            {
                let expected = wide(alpha) * product + wide(beta) * wide(before);
                assert!((wide(y) - expected).norm() <= 64.0 * epsilon::<T>() * (size + 1.0));
            }
        }
    }
}

#[test]
fn transposes_and_scaled_products() {
    for device in devices() {
        for (seed, shape) in [(1, (150, 700)), (2, (300, 20)), (3, (0, 4)), (4, (4, 0))] {
            for_each_scalar!(check_transposes_and_blends(device, seed, shape));
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn every_format_holds_the_same_matrix(seed: u64, rows in 1..400usize, scale in 0..18u32) {
        for device in devices() {
            for_each_scalar!(check_formats(device, seed, (rows, 1 << scale)));
        }
    }
}

#[test]
fn sizes_around_slices_and_blocks() {
    for device in devices() {
        for n in [0, 1, 31, 32, 33, 255, 256, 257, 1025] {
            check_formats::<f64>(device, n as u64, (n, n));
        }
        check_formats::<f64>(device, 1, (0, 5));
        check_formats::<f64>(device, 2, (5, 0));
    }
}

#[test]
fn many_rows_are_shared_among_threads() {
    check_formats::<f64>(Device::CPU, 3, (12_000, 100_000));
}

#[test]
fn a_stencil_stores_almost_no_indices() {
    let a = gallery::generate::<f64>("diffusion3d:40").unwrap().prepare().unwrap();
    assert!((a.bytes() as f64) < 8.5 * a.nnz() as f64, "{} bytes", a.bytes());
    assert_eq!(a.encodings().unwrap(), [("diagonal", a.nnz())]);
}

#[test]
fn bad_arrays_are_refused_with_the_place() {
    for device in devices() {
        let csr = |offsets: &[i32], columns: &[i64]| {
            SparseMatrix::from_csr(
                (2, 3),
                offsets.to_vec(),
                columns.to_vec(),
                on(device, vec![1.0; 3]),
            )
        };
        assert!(csr(&[0, 1, 3], &[2, 0, 1]).is_ok());
        assert_fails(csr(&[0, 1, 3], &[2, 0, 3]), &["column index 3", "entry 2, in row 1"]);
        assert_fails(csr(&[0, 1, 3], &[-1, 0, 1]), &["column index -1", "in row 0"]);
        assert_fails(csr(&[0, 1, 3], &[1 << 32, 0, 1]), &["column index 4294967296"]);
        assert_fails(csr(&[1, 1, 3], &[2, 0, 1]), &["offset 0", "is 1"]);
        assert_fails(csr(&[0, 4, 3], &[2, 0, 1]), &["offset 1", "is 4"]);
        assert_fails(csr(&[0, -1, 3], &[2, 0, 1]), &["offset 1", "is -1"]);
        assert_fails(csr(&[0, 1, 2], &[2, 0, 1]), &["offset 2", "is 2"]);
        assert_fails(csr(&[0, 3], &[2, 0, 1]), &["2 rows need 3 offsets"]);
        assert_fails(csr(&[0, 1, 3], &[2, 0]), &["3 values but 2"]);
        let coo =
            SparseMatrix::from_coo((2, 2), vec![0u32, 2], vec![0, 0], on(device, vec![1.0; 2]));
        assert_fails(coo, &["row index 2", "entry 1"]);

        let a = csr(&[0, 1, 3], &[2, 0, 1]).unwrap();
        assert_fails(a.multiply(&vec![1.0; 2]), &["x has 2 elements", "2 x 3"]);
        assert_fails(Array::<f64>::zeros(device, 1 << 50), &["out of memory", "9007199254740992"]);
    }
}

#[test]
fn properties_tell_symmetry_and_the_diagonal() {
    for device in devices() {
        let of = |rows: [[Option<f64>; 2]; 2]| {
            let found = Entries::<f64>::from_rows(&rows).on(device).properties().unwrap();
            [
                found.symmetric_pattern,
                found.hermitian,
                found.full_diagonal,
                found.positive_diagonal,
                found.finite,
            ]
            .map(u8::from)
        };
        assert_eq!(of([[Some(1.), Some(2.)], [Some(2.), Some(3.)]]), [1, 1, 1, 1, 1]);
        assert_eq!(of([[Some(1.), Some(2.)], [Some(2.001), Some(-3.)]]), [1, 0, 1, 0, 1]);
        assert_eq!(of([[Some(1.), Some(0.)], [None, None]]), [0, 1, 0, 0, 1]);
        assert_eq!(of([[Some(1.), Some(f64::INFINITY)], [None, Some(1.)]]), [0, 0, 1, 1, 0]);

        let i = warpla::Complex64::I;
        let complex =
            |mirror| Entries { shape: (2, 2), list: vec![(0, 1, i), (1, 0, mirror)] }.on(device);
        assert!(
            complex(-i).properties().unwrap().hermitian
                && !complex(i).properties().unwrap().hermitian
        );
    }
}

#[test]
fn the_gallery_matches_its_definitions() {
    // Products of sines are the Laplacian's eigenvectors.
    let (side, angle) = (6usize, std::f64::consts::PI / 7.0);
    let mode = |cell: usize| {
        [1, side, side * side].map(|step| ((cell / step % side + 1) as f64 * angle).sin())
    };
    let x: Vec<f64> = (0..side.pow(3)).map(|cell| mode(cell).iter().product()).collect();
    let y = gallery::generate("poisson3d:6").unwrap().multiply(&x).unwrap().to_vec().unwrap();
    let expected: Vec<_> = x.iter().map(|x| 6.0 * (1.0 - angle.cos()) * x).collect();
    crate::reference::assert_close(&y, &expected, 1e-13);

    let facts = |name| {
        let a = gallery::generate::<f64>(name).unwrap();
        (a.nnz(), a.properties().unwrap().hermitian)
    };
    assert_eq!(facts("diffusion27:4:2"), (1000, true));
    assert_eq!(facts("convection2d:10"), (460, false));
    for (name, cause) in
        [("poisson3d", "cells"), ("poisson3d:2000", "rows"), ("heat:3", "choose from")]
    {
        assert_fails(gallery::generate::<f64>(name), &[cause]);
    }
}
