//! Plain loops in double-precision complex arithmetic, which the library is compared with.

use std::collections::BTreeMap;

use warpla::{Array, Complex64, Device, Element, Scalar, SparseMatrix};

/// Calls a generic function with each of the four scalar types.
macro_rules! for_each_scalar {
    ($function:ident($($argument:expr),*)) => {{
        $function::<f32>($($argument),*);
        $function::<f64>($($argument),*);
        $function::<warpla::Complex32>($($argument),*);
        $function::<warpla::Complex64>($($argument),*);
    }};
}

pub fn wide<T: Scalar>(value: T) -> Complex64 {
    Complex64::new(value.re(), value.im())
}

pub fn real<T: Scalar>(value: f64) -> T {
    T::from_parts(value, 0.0)
}

pub fn epsilon<T: Scalar>() -> f64 {
    if ["float32", "complex64"].contains(&T::NAME) { f32::EPSILON.into() } else { f64::EPSILON }
}

pub fn on<E: Element>(device: Device, elements: Vec<E>) -> Array<E> {
    Array::from(elements).into_device(device).unwrap()
}

/// The SplitMix64 generator.
pub struct Random(pub u64);

impl Random {
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let bits = (self.0 ^ self.0 >> 30).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let bits = (bits ^ bits >> 27).wrapping_mul(0x94d0_49bb_1331_11eb);
        (bits ^ bits >> 31) as usize % limit
    }

    pub fn scalar<T: Scalar>(&mut self) -> T {
        let mut part = || self.below(1 << 40) as f64 / 2f64.powi(39) - 1.0;
        T::from_parts(part(), part())
    }

    pub fn vector<T: Scalar>(&mut self, len: usize) -> Vec<T> {
        (0..len).map(|_| self.scalar()).collect()
    }

    pub fn shuffle<E>(&mut self, items: &mut [E]) {
        (1..items.len()).for_each(|last| items.swap(last, self.below(last + 1)));
    }
}

/// A matrix as a list of entries, in any order and perhaps with duplicates.
#[derive(Clone)]
pub struct Entries<T> {
    pub shape: (usize, usize),
    pub list: Vec<(usize, usize, T)>,
}

impl<T: Scalar> Entries<T> {
    /// From rows of numbers, in which `None` is not stored.
    pub fn from_rows<const N: usize>(rows: &[[Option<f64>; N]]) -> Self {
        let places = (0..rows.len()).flat_map(|row| (0..N).map(move |column| (row, column)));
        let list = places.filter_map(|(row, column)| Some((row, column, real(rows[row][column]?))));
        Self { shape: (rows.len(), N), list: list.collect() }
    }

    pub fn of(a: &SparseMatrix<T>) -> Self {
        let csr = a.to_csr().unwrap();
        let rows = csr
            .offsets
            .windows(2)
            .enumerate()
            .flat_map(|(row, span)| (span[0]..span[1]).map(move |_| row));
        let list = rows
            .zip(csr.columns)
            .zip(csr.values)
            .map(|((row, column), value)| (row, column as usize, value));
        Self { shape: a.shape(), list: list.collect() }
    }

    /// Random couplings, a few dense rows and columns if asked, and a dominant diagonal.
    pub fn dominant(
        random: &mut Random,
        n: usize,
        degree: usize,
        dense: usize,
        hermitian: bool,
    ) -> Self {
        let mut places: Vec<_> =
            (0..n * degree).map(|_| (random.below(n), random.below(n))).collect();
        for hub in (0..dense).map(|_| random.below(n)) {
            places.extend((0..n).flat_map(|other| [(hub, other), (other, hub)]));
        }
        let (mut list, mut weights) = (Vec::new(), vec![0.0; n]);
        for (row, column) in places.into_iter().filter(|(row, column)| row != column) {
            let value: T = random.scalar();
            list.push((row, column, value));
            if hermitian {
                list.push((column, row, T::from_parts(value.re(), -value.im())));
            }
            weights[row] += wide(value).norm();
            weights[column] += wide(value).norm();
        }
        list.extend(
            weights.iter().enumerate().map(|(row, weight)| (row, row, real(0.1 + 1.05 * weight))),
        );
        Self { shape: (n, n), list }
    }

    /// Assembled on the device, from coordinates.
    pub fn on(&self, device: Device) -> SparseMatrix<T> {
        let rows = self.list.iter().map(|entry| entry.0 as i64).collect();
        let columns = self.list.iter().map(|entry| entry.1 as i64).collect();
        let values = self.list.iter().map(|entry| entry.2).collect();
        SparseMatrix::from_coo(
            self.shape,
            on(device, rows),
            on(device, columns),
            on(device, values),
        )
        .unwrap()
    }

    /// In order of row and column, with duplicates summed in the order given.
    pub fn merged(&self) -> Vec<(usize, usize, T)> {
        let mut merged = BTreeMap::new();
        for &(row, column, value) in &self.list {
            merged.entry((row, column)).and_modify(|sum| *sum += value).or_insert(value);
        }
        merged.into_iter().map(|((row, column), value)| (row, column, value)).collect()
    }

    /// A x, and for each row the sum of its terms' magnitudes.
    pub fn multiply(&self, x: &[T]) -> Vec<(Complex64, f64)> {
        let mut y = vec![(Complex64::ZERO, 0.0); self.shape.0];
        let is_merged = self.list.is_sorted_by(|a, b| (a.0, a.1) < (b.0, b.1));
        for (row, column, value) in if is_merged { self.list.clone() } else { self.merged() } {
            let term = wide(value) * wide(x[column]);
            y[row] = (y[row].0 + term, y[row].1 + term.norm());
        }
        y
    }

    /// ‖b − A x‖ / ‖b‖
    pub fn residual(&self, x: &[T], b: &[T]) -> f64 {
        let misses =
            self.multiply(x).into_iter().zip(b).map(|((y, _), &b)| (wide(b) - y).norm_sqr());
        (misses.sum::<f64>() / b.iter().map(|&b| wide(b).norm_sqr()).sum::<f64>()).sqrt()
    }
}

#[track_caller]
pub fn assert_close<T: Scalar>(actual: &[T], expected: &[f64], tolerance: f64) {
    assert_eq!(actual.len(), expected.len());
    for (&actual, &expected) in actual.iter().zip(expected) {
        let bound = tolerance * if expected == 0.0 { 1.0 } else { expected.abs() };
        assert!((wide(actual) - expected).norm() <= bound, "{actual:?} is not {expected:e}");
    }
}

/// Asserts an error whose text holds each of the phrases.
#[track_caller]
pub fn assert_fails<V>(result: warpla::Result<V>, phrases: &[&str]) {
    let message = result.err().expect("an error").to_string();
    assert!(phrases.iter().all(|phrase| message.contains(phrase)), "'{message}' lacks {phrases:?}");
}
