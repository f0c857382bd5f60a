//! Assembly, transposes and properties.

use proptest::prelude::*;
use warpla::{Array, Device, Scalar, SparseMatrix, gallery};

use crate::machine::{devices, seeded};
use crate::products::assert_products;
use crate::reference::{Entries, Random, assert_fails, on};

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

pub fn check_formats<T: Scalar>(device: Device, seed: u64, shape: (usize, usize)) {
    let random = &mut Random(seed);
    let entries = mixed::<T>(random, shape);
    let merged = entries.merged();
    let mut renewed = entries.clone();
    renewed.list.iter_mut().for_each(|entry| entry.2 = random.scalar());

    // Each gives a matrix, and its values in the order that it was given them.
    let csr = |entries: &Entries<T>| {
        let (offsets, columns, values) = compress(shape.0, entries.list.clone());
        (SparseMatrix::from_csr(shape, offsets, columns, on(device, values.clone())), values)
    };
    let csc = |entries: &Entries<T>| {
        let mirrored = entries.list.iter().map(|&(i, j, value)| (j, i, value));
        let (offsets, rows, values) = compress(shape.1, mirrored.collect());
        (SparseMatrix::from_csc(shape, offsets, rows, on(device, values.clone())), values)
    };
    let coo = |entries: &Entries<T>| {
        (Ok(entries.on(device)), entries.list.iter().map(|entry| entry.2).collect())
    };
    for build in [&csr as &dyn Fn(_) -> _, &csc, &coo] {
        let (a, new_values) = (build(&entries).0.unwrap(), build(&renewed).1);
        assert!(a.device() == device && Entries::of(&a).list == merged);
        for mut a in [a.prepare().unwrap(), a.to_device(Device::CPU).unwrap(), a] {
            a.update_values(new_values.clone()).unwrap();
            assert!(Entries::of(&a).list == renewed.merged());
        }
    }

    let plain = entries.on(device);
    let prepared = plain.prepare().unwrap();
    let on_cpu = prepared.to_device(Device::CPU).unwrap();
    for a in [plain, prepared, on_cpu] {
        assert!(a.nnz() == merged.len() && Entries::of(&a).list == merged);
        assert_products(&a, &entries, 1);
    }
}

pub fn check_transposes<T: Scalar>(device: Device, seed: u64, shape: (usize, usize)) {
    let entries = Entries { shape, list: mixed::<T>(&mut Random(seed), shape).merged() };
    let mirrored = |re: f64, im: f64| {
        let mirror =
            |&(i, j, value): &(_, _, T)| (j, i, T::from_parts(re * value.re(), im * value.im()));
        Entries { shape: (shape.1, shape.0), list: entries.list.iter().map(mirror).collect() }
    };
    for mut a in [entries.on(device), entries.on(device).prepare().unwrap()] {
        let (transpose, adjoint) = (a.transpose().unwrap(), a.adjoint().unwrap());
        a.update_values(entries.list.iter().map(|entry| entry.2 + entry.2).collect::<Vec<_>>())
            .unwrap();
        assert_products(&a.transpose().unwrap(), &mirrored(2.0, 2.0), 1);
        assert_products(&transpose, &mirrored(1.0, 1.0), 1);
        assert_products(&adjoint, &mirrored(1.0, -1.0), 1);
    }
}

#[test]
fn transposes_follow_new_values_but_old_copies_do_not() {
    for device in devices() {
        for (seed, shape) in [(1, (150, 700)), (2, (300, 20)), (3, (0, 4)), (4, (4, 0))] {
            for_each_scalar!(check_transposes(device, seed, shape));
        }
    }
}

pub fn check_blocks(device: Device) {
    let bsr = |shape, columns: [i32; 2]| {
        let values = on(device, (1..=12).map(f64::from).collect());
        SparseMatrix::from_bsr(shape, (2, 3), vec![0, 0, 2], columns.to_vec(), values)
    };
    let mut a = bsr((4, 6), [1, 0]).unwrap();
    let rows = [7., 8., 9., 1., 2., 3., 10., 11., 12., 4., 5., 6.];
    let csr = a.to_csr().unwrap();
    assert_eq!((csr.offsets, csr.values), (vec![0, 0, 0, 6, 12], rows.to_vec()));
    a.update_values((1..=12).map(|value| f64::from(-value)).collect::<Vec<_>>()).unwrap();
    assert_eq!(a.to_csr().unwrap().values, rows.map(|value| -value));
    assert_fails(bsr((4, 6), [2, 0]), &["block column index 2", "block row 1"]);
    assert_fails(bsr((4, 7), [1, 0]), &["4 x 7", "blocks of 2 x 3"]);
}

#[test]
fn blocks_are_given_row_by_row() {
    devices().into_iter().for_each(check_blocks);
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
    let constant = gallery::generate::<f64>("poisson3d:40").unwrap().prepare().unwrap();
    for a in [constant.transpose().unwrap(), constant.transpose().unwrap(), constant] {
        assert!(a.bytes() < a.nnz(), "{} bytes", a.bytes());
    }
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
