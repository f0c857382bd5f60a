//! Batches, against matrices whose inverses and determinants are known from how they are made.

use warpla::batched::{Batch, NOT_FINITE};
use warpla::{Array, Complex64, Device, Jacobi, Operator, Scalar};

use crate::machine::{devices, has_real_gpu};
use crate::reference::{Entries, Random, assert_fails, epsilon, on, real, wide};

/// A = P H D with a permutation P, a reflection H and a diagonal D. So A⁻¹ = D⁻¹ H Pᵀ.
struct Known<T> {
    a: Vec<T>,
    inverse: Vec<Complex64>,
    determinant: Complex64,
}

fn known<T: Scalar>(random: &mut Random, n: usize) -> Known<T> {
    let v: Vec<_> = random.vector::<T>(n).into_iter().map(wide).collect();
    let away_from_zero = |d: T| wide(d) / wide(d).norm() * (0.75 + 0.5 * wide(d).re.abs());
    let d: Vec<_> = random.vector::<T>(n).into_iter().map(away_from_zero).collect();
    let squared: f64 = v.iter().map(|v| v.norm_sqr()).sum();
    let h = |i: usize, j: usize| f64::from(i == j) - 2.0 * v[i] * v[j].conj() / squared;
    let mut p: Vec<_> = (0..n).collect();
    random.shuffle(&mut p);
    let inversions = (0..n).flat_map(|i| (0..i).map(move |j| (i, j))).filter(|&(i, j)| p[j] > p[i]);
    let sign = if inversions.count() % 2 == 0 { -1.0 } else { 1.0 };
    let places = || (0..n * n).map(|number| (number / n, number % n));
    Known {
        a: places().map(|(i, j)| h(p[i], j) * d[j]).map(|a| T::from_parts(a.re, a.im)).collect(),
        inverse: places().map(|(i, j)| h(i, p[j]) / d[i]).collect(),
        determinant: sign * d.iter().product::<Complex64>(),
    }
}

fn norm(n: usize, element: impl Fn(usize) -> Complex64) -> f64 {
    (0..n).map(|j| (0..n).map(|i| element(i * n + j).norm()).sum()).fold(0.0, f64::max)
}

/// Member 1 has a row of zeros, and member 2 an infinity. Every other must be right.
fn check<T: Scalar>(device: Device, count: usize, n: usize, columns: usize) {
    let random = &mut Random(n as u64);
    let mut members: Vec<_> = (0..count).map(|_| known::<T>(random, n)).collect();
    members[1].a[n / 2 * n..][..n].fill(real(0.0));
    members[2].a[n * n - 1] = real(f64::INFINITY);
    let (batch, b) = (Batch::<T>::new(count, n), random.vector::<T>(count * n * columns));
    let a = on(device, members.iter().flat_map(|member| member.a.clone()).collect());

    let zeros = |each: usize| Array::<T>::zeros(device, count * each).unwrap();
    let (mut inverses, mut x, mut determinants, mut signs) =
        (zeros(n * n), zeros(n * columns), zeros(1), zeros(1));
    let [mut logarithms, mut conditions] = [(); 2].map(|()| Array::zeros(device, count).unwrap());
    let mut statuses = [(); 3].map(|()| on(device, vec![99; count]));
    let mut in_place = a.view().to_device(device).unwrap();
    batch.invert(a.view(), inverses.view_mut(), statuses[0].view_mut()).unwrap();
    batch.invert_in_place(in_place.view_mut(), statuses[1].view_mut()).unwrap();
    let right = on(device, b.clone());
    batch.solve(a.view(), columns, right.view(), x.view_mut(), statuses[2].view_mut()).unwrap();
    batch.determinants(a.view(), determinants.view_mut()).unwrap();
    batch.log_determinants(a.view(), signs.view_mut(), logarithms.view_mut()).unwrap();
    batch.reciprocal_conditions(a.view(), conditions.view_mut()).unwrap();

    for statuses in statuses {
        let kinds: Vec<_> = statuses.to_vec().unwrap().into_iter().map(i32::signum).collect();
        assert!(
            kinds[..3] == [0, 1, NOT_FINITE] && kinds[3..].iter().all(|&kind| kind == 0),
            "{n} on {device}: {kinds:?}"
        );
    }
    let [inverses, in_place, x, determinants, signs] = [inverses, in_place, x, determinants, signs]
        .map(|array| array.to_vec().unwrap().into_iter().map(wide).collect::<Vec<_>>());
    let [logarithms, conditions] = [logarithms, conditions]
        .map(|array| array.to_vec().unwrap().into_iter().map(|x| x.re()).collect::<Vec<_>>());
    assert_eq!(
        (determinants[1].norm(), signs[1].norm(), logarithms[1], conditions[1]),
        (0.0, 0.0, f64::NEG_INFINITY, 0.0)
    );
    assert!(
        [determinants[2].re, signs[2].re, logarithms[2], conditions[2]].iter().all(|x| x.is_nan())
    );

    for (index, member) in members.iter().enumerate() {
        let (x, b) = (&x[index * n * columns..][..n * columns], &b[index * n * columns..]);
        let found = [&inverses, &in_place].map(|all| &all[index * n * n..][..n * n]);
        if index == 1 || index == 2 {
            assert!(found.into_iter().flatten().chain(x).all(|x| x.is_nan()));
            continue;
        }
        let size = norm(n, |k| member.inverse[k]);
        let condition = size * norm(n, |k| wide(member.a[k]));
        let bound = 4.0 * n as f64 * epsilon::<T>() * condition;
        let place = format!("matrix {index} of {n} x {n} {} on {device}", T::NAME);
        for found in found {
            assert!(
                norm(n, |k| found[k] - member.inverse[k]) <= bound * size
                    && found.iter().all(|x| x.is_finite()),
                "{place}"
            );
        }
        for (k, x) in x.iter().enumerate() {
            let terms = (0..n)
                .map(|j| member.inverse[k / columns * n + j] * wide(b[j * columns + k % columns]));
            assert!((x - terms.sum::<Complex64>()).norm() <= bound * size, "{place}");
        }
        for found in [determinants[index], signs[index] * logarithms[index].exp()] {
            assert!((found / member.determinant - 1.0).norm() <= 2.0 * bound, "{place}");
        }
        assert!((conditions[index] * condition - 1.0).abs() <= 2.0 * bound, "{place}");
    }
}

fn check_block_jacobi<T: Scalar>(device: Device, n: usize, size: usize) {
    let random = &mut Random(1);
    let mut entries = Entries::<T>::dominant(random, n, 30, 0, false);
    let (jacobi, r) =
        (Jacobi::with_blocks(&entries.on(device), size).unwrap(), random.vector::<T>(n));
    let mut z = vec![real::<T>(f64::NAN); n];
    jacobi.apply((&r).into(), z[..].as_mut().into()).unwrap();
    entries.list.retain(|&(row, column, _)| row / size == column / size);
    assert!(entries.residual(&z, &r) <= 20.0 * epsilon::<T>());
}

pub fn run_every_kernel<T: Scalar>(device: Device) {
    check::<T>(device, 37, 3, 2);
    check::<T>(device, 5, 13, 1);
    check::<T>(device, 4, 67, 3);
    check_block_jacobi::<T>(device, 50, 3);
}

#[test]
fn every_layout_and_its_edges() {
    for device in devices() {
        // The shim compiles each size anew, which takes a second.
        if device == Device::CPU || has_real_gpu() {
            for n in (1..=34).chain([47, 48, 49, 64, 65, 90, 91, 96, 97, 127, 128, 129, 200]) {
                for_each_scalar!(check(device, if n < 35 { 131 } else { 5 }, n, 1 + n % 5 * 9));
            }
        } else {
            [1, 2, 8, 9, 25, 33].into_iter().for_each(|n| check::<f64>(device, 35, n, 1 + n % 3));
            [8, 32].into_iter().for_each(|n| check::<f32>(device, 9, n, 34));
            check::<Complex64>(device, 3, 91, 1);
        }
    }
}

#[test]
fn block_jacobi_inverts_the_diagonal_blocks() {
    for device in devices() {
        for (n, size) in [(60, 2), (61, 8), (5, 9), (40_000, 3)] {
            check_block_jacobi::<f64>(
                device,
                if device == Device::CPU { n } else { n.min(300) },
                size,
            );
        }
        let a = Entries::<f64>::from_rows(&[
            [Some(0.), Some(1.), None],
            [Some(1.), None, None],
            [None, Some(1.), None],
        ]);
        assert_fails(Jacobi::with_blocks(&a.on(device), 2), &["row 2", "singular"]);
        assert_fails(Jacobi::with_blocks(&a.on(device), 0), &["block_size", "not 0"]);
    }
}

#[test]
fn wrong_arrays_are_refused() {
    let (a, mut out, mut statuses) = (vec![1.0; 8], [0.0; 8], [0; 2]);
    let mut invert = |count, n| Batch::new(count, n).invert(&a, &mut out[..], &mut statuses[..]);
    assert!(invert(2, 2).is_ok());
    assert_fails(invert(3, 2), &["a has 8 elements", "3 matrices of 2 x 2"]);
    assert_fails(invert(8, 1), &["statuses has 2"]);
    assert_fails(invert(1, usize::MAX), &["the limit"]);
}
