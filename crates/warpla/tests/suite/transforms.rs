//! Spectral transforms against their definitions, at every size.

use std::f64::consts::TAU;

use warpla::spectral::{
    Encoding, Engine, Functions, Kind, Norm, Order, Sign, Table, Transform, Value, ValueType,
};
use warpla::{Array, Complex, Complex32, Complex64, Device, DeviceChoice, Error, View};

use crate::machine::{devices, has_real_gpu};
use crate::reference::Random;

/// The basic matrix along every variable of every function, as the definition has it.
pub fn kronecker<T: Copy>(
    values: &[T],
    (radix, len): (usize, usize),
    sum: impl Fn(usize, &[T]) -> T,
) -> Vec<T> {
    let (mut values, mut stride, mut column) = (values.to_vec(), 1, Vec::new());
    while stride < len {
        for first in (0..values.len()).filter(|at| at / stride % radix == 0) {
            column.clear();
            column.extend((0..radix).map(|j| values[first + j * stride]));
            (0..radix).for_each(|i| values[first + i * stride] = sum(i, &column));
        }
        stride *= radix;
    }
    values
}

pub fn digits(seed: u64, radix: usize, len: usize) -> Vec<u8> {
    let mut random = Random(seed);
    (0..len).map(|_| random.below(radix) as u8).collect()
}

fn is_shim(device: Device) -> bool {
    device != Device::CPU && !has_real_gpu()
}

/// Each length up to several passes. The shim stops earlier, because each size is another kernel.
fn lengths(
    device: Device,
    radix: usize,
    [on_shim, elsewhere]: [u32; 2],
) -> impl Iterator<Item = usize> {
    let most = 1usize << if is_shim(device) { on_shim } else { elsewhere };
    (0..=most.ilog(radix)).map(move |variables| radix.pow(variables))
}

fn radices(device: Device, all: &[usize]) -> Vec<usize> {
    all.iter().copied().filter(|radix| !is_shim(device) || [2, 3, 4, 11].contains(radix)).collect()
}

fn engines(device: Device, kind: Kind, radix: usize) -> Vec<Engine> {
    let applies = device != Device::CPU && radix == 4 && kind != Kind::GfReedMuller;
    [Engine::Butterfly].into_iter().chain(applies.then_some(Engine::TensorCores)).collect()
}

/// A random function, and the constant that narrow types overflow on first.
fn two_functions(radix: usize, len: usize) -> Vec<u8> {
    [digits(len as u64, radix, len), vec![radix as u8 - 1; len]].concat()
}

fn try_on<T: Value>(
    device: Device,
    transform: &Transform,
    values: &[T],
    len: usize,
) -> warpla::Result<Table> {
    transform.apply(Functions::from(&View::from(values).to_device(device)?).each_of(len))
}

fn apply<T: Value>(device: Device, transform: &Transform, values: &[T], len: usize) -> Table {
    try_on(device, transform, values, len)
        .unwrap_or_else(|error| panic!("{transform}, {len} on {device}: {error}"))
}

fn undo(transform: &Transform, spectrum: &Table) -> Table {
    transform
        .clone()
        .inverse(true)
        .apply(spectrum)
        .unwrap_or_else(|error| panic!("{transform}, {spectrum:?}: {error}"))
}

#[track_caller]
fn assert_holds<T: Value + PartialEq>(table: &Table, expected: &[T], transform: &Transform) {
    let found = table.view::<T>().unwrap().to_vec().unwrap();
    let wrong = (0..expected.len()).find(|&at| found[at] != expected[at]);
    assert!(
        wrong.is_none(),
        "{transform:?}, {table:?}: {:?}",
        wrong.map(|at| (at, found[at], expected[at]))
    );
}

#[track_caller]
fn assert_near(table: &Table, expected: &[Complex64], tolerance: f64, transform: &Transform) {
    let (found, scale) = (
        table.to_vec::<Complex64>().unwrap(),
        expected.iter().fold(1e-300, |most, z| z.norm().max(most)),
    );
    let wrong = (0..expected.len())
        .find(|&at| (found[at] - expected[at]).norm().total_cmp(&(tolerance * scale)).is_gt());
    assert!(
        wrong.is_none(),
        "{transform:?}, {table:?}: {:?}",
        wrong.map(|at| (at, found[at], expected[at]))
    );
}

fn pascal(values: &[u8], (radix, len): (usize, usize)) -> Vec<u8> {
    let signed_binomial = |i: i64, j: i64| (0..j).fold(1, |so_far, k| -so_far * (i - k) / (k + 1));
    let matrix: Vec<_> = (0..radix * radix)
        .map(|at| signed_binomial((at / radix) as i64, (at % radix) as i64))
        .collect();
    kronecker(values, (radix, len), |i, x| {
        x.iter()
            .zip(&matrix[i * radix..])
            .map(|(&x, m)| m * i64::from(x))
            .sum::<i64>()
            .rem_euclid(radix as i64) as u8
    })
}

/// The values of polynomials with these coefficients, by Horner's rule.
fn evaluated(coefficients: &[u8], (radix, len): (usize, usize)) -> Vec<u8> {
    const GF4: [[usize; 4]; 4] = [[0, 0, 0, 0], [0, 1, 2, 3], [0, 2, 3, 1], [0, 3, 1, 2]];
    let step = |sum: usize, x: usize, c: usize| {
        if radix == 4 { GF4[sum][x] ^ c } else { (sum * x + c) % radix }
    };
    kronecker(coefficients, (radix, len), |x, c| {
        c.iter().rfold(0, |sum, &c| step(sum, x, c.into())) as u8
    })
}

/// g(y) = f(y - c)
fn shifted(values: &[u8], radix: usize, polarity: &[u8], is_gf4: bool) -> Vec<u8> {
    let source = |y: usize| {
        polarity.iter().rev().zip(0..).fold(y, |x, (&c, place)| {
            let (unit, c) = (radix.pow(place), usize::from(c));
            let digit = y / unit % radix;
            x - digit * unit + unit * if is_gf4 { digit ^ c } else { (digit + radix - c) % radix }
        })
    };
    (0..values.len()).map(|y| values[source(y)]).collect()
}

pub fn fourier(values: &[Complex64], (radix, len): (usize, usize), sign: f64) -> Vec<Complex64> {
    let roots = roots_of(&(0..radix as u8).collect::<Vec<_>>(), radix, sign);
    kronecker(values, (radix, len), |w, v| (0..radix).map(|x| v[x] * roots[w * x % radix]).sum())
}

/// Exact in radix 2 and 4.
pub fn roots_of(digits: &[u8], radix: usize, sign: f64) -> Vec<Complex64> {
    let root = |&f: &u8| Complex64::cis(sign * TAU * f64::from(f) / radix as f64);
    digits
        .iter()
        .map(root)
        .map(|z| if 4 % radix == 0 { Complex::new(z.re.round(), z.im.round()) } else { z })
        .collect()
}

fn encoded(digits: &[u8], radix: usize, encoding: Encoding) -> Vec<Complex64> {
    match encoding {
        Encoding::Root => roots_of(digits, radix, 1.0),
        _ => digits.iter().map(|&f| f64::from(f).into()).collect(),
    }
}

fn pairs(values: &[Complex64]) -> Vec<Complex<i32>> {
    values.iter().map(|z| Complex::new(z.re as i32, z.im as i32)).collect()
}

#[test]
fn reed_muller_fourier_is_pascals_matrix_at_every_size() {
    for device in devices() {
        for radix in radices(device, &[2, 3, 4, 5, 6, 7, 8]) {
            for len in lengths(device, radix, if 4 % radix == 0 { [18, 22] } else { [13, 20] }) {
                let f = two_functions(radix, len);
                let expected = pascal(&f, (radix, len));
                for engine in engines(device, Kind::ReedMullerFourier, radix) {
                    let transform = Transform::reed_muller_fourier(radix).engine(engine);
                    let spectrum = apply(device, &transform, &f, len);
                    assert_holds(&spectrum, &expected, &transform);
                    assert_holds(&undo(&transform, &spectrum), &f, &transform);
                }
            }
        }
    }
}

#[test]
fn polynomials_take_the_functions_values_at_every_size() {
    for device in devices() {
        for radix in radices(device, &[2, 3, 4, 5, 7, 11, 13, 17, 251]) {
            for len in lengths(device, radix, if radix == 4 { [12, 22] } else { [12, 19] }) {
                let (f, transform) = (two_functions(radix, len), Transform::gf_reed_muller(radix));
                let coefficients = apply(device, &transform, &f, len);
                assert!(
                    evaluated(&coefficients.to_vec().unwrap(), (radix, len)) == f,
                    "{radix}, {len}"
                );
                assert_holds(&undo(&transform, &coefficients), &f, &transform);
            }
        }
    }
}

#[test]
fn signs_and_polarities_follow_their_definitions() {
    for device in devices() {
        for radix in radices(device, &[2, 3, 4, 6, 7]) {
            let all: Vec<_> = lengths(
                device,
                radix,
                [if radix == 4 { 18 } else { 12 }, 22 - radix as u32 % 2 * 4],
            )
            .collect();
            for &len in all.iter().take(4).chain(all.last()) {
                let (f, variables) = (digits(3, radix, len), len.ilog(radix));
                let polarity: Vec<_> =
                    (1..=variables as usize).map(|k| ((k + k / 3) % radix) as u8).collect();
                let plain = pascal(&shifted(&f, radix, &polarity, false), (radix, len));
                let negated: Vec<_> =
                    plain.iter().map(|&x| (radix as u8 - x) % radix as u8).collect();
                let of_gibbs = if variables % 2 == 1 { &negated } else { &plain };
                for engine in engines(device, Kind::ReedMullerFourier, radix) {
                    for (sign, expected) in
                        [(Sign::Pascal, &plain), (Sign::Gibbs, of_gibbs), (Sign::Negated, &negated)]
                    {
                        let transform = Transform::reed_muller_fourier(radix)
                            .sign(sign)
                            .polarity(&polarity)
                            .engine(engine);
                        let spectrum = apply(device, &transform, &f, len);
                        assert_holds(&spectrum, expected, &transform);
                        assert_holds(&undo(&transform, &spectrum), &f, &transform);
                    }
                }
                if radix != 6 && (len < 1000 || !is_shim(device)) {
                    let transform = Transform::gf_reed_muller(radix).polarity(&polarity);
                    let spectrum = apply(device, &transform, &f, len);
                    let g = evaluated(&spectrum.to_vec().unwrap(), (radix, len));
                    assert!(g == shifted(&f, radix, &polarity, radix == 4), "{transform}");
                    assert_holds(&undo(&transform, &spectrum), &f, &transform);
                }
            }
        }
    }
}

#[test]
fn the_exact_vilenkin_chrestenson_transform_holds_at_every_size() {
    for device in devices() {
        for (len, encoding) in lengths(device, 4, [16, 22])
            .flat_map(|len| [(len, Encoding::Value), (len, Encoding::Root)])
        {
            let f = two_functions(4, len);
            let values = encoded(&f, 4, encoding);
            let expected = pairs(&fourier(&values, (4, len), -1.0));
            for engine in engines(device, Kind::VilenkinChrestenson, 4) {
                let transform =
                    Transform::vilenkin_chrestenson(4, encoding).exact(true).engine(engine);
                let spectrum = apply(device, &transform, &f, len);
                assert_holds(&spectrum, &expected, &transform);
                match encoding {
                    _ if is_shim(device) && len > 4096 => {}
                    Encoding::Root => assert_holds(&undo(&transform, &spectrum), &f, &transform),
                    _ => assert_holds(&undo(&transform, &spectrum), &pairs(&values), &transform),
                }
            }
        }
    }
}

/// A product of functions of few variables has the product of their spectra, which checks sizes
/// beyond the definition's reach. Zeros and threes are the two extremes of the narrow types.
#[test]
fn long_functions_keep_their_extremes_in_narrow_types() {
    for device in devices() {
        let sizes: &[u32] = if is_shim(device) {
            &[22]
        } else if device == Device::CPU {
            &[24]
        } else {
            &[22, 24, 26]
        };
        for (radix, bits) in sizes.iter().flat_map(|&bits| [(2, bits), (4, bits)]) {
            let (len, low) = (1usize << bits, 1usize << 12);
            let all: [&dyn Fn(usize) -> u8; 3] =
                [&|_| 0, &|_| 3, &|x| 3 * (x.count_ones() as u8 % 2)];
            for high in &all[if is_shim(device) { 2 } else { 0 }..] {
                let (a, b): (Vec<_>, _) = ((0..len / low).map(high).collect(), digits(5, 2, low));
                let f: Vec<_> = (0..len).map(|x| a[x / low] * b[x % low]).collect();
                let [of_a, of_b] = [&a, &b].map(|f| {
                    pairs(&fourier(&encoded(f, radix, Encoding::Value), (radix, f.len()), -1.0))
                });
                let expected: Vec<_> = (0..len).map(|w| of_a[w / low] * of_b[w % low]).collect();
                if radix == 2 {
                    let (transform, real): (_, Vec<_>) = (
                        Transform::walsh_hadamard(Encoding::Value),
                        expected.iter().map(|z| z.re).collect(),
                    );
                    assert_holds(&apply(device, &transform, &f, len), &real, &transform);
                    continue;
                }
                for engine in engines(device, Kind::VilenkinChrestenson, 4)
                    .into_iter()
                    .take(if is_shim(device) { 1 } else { 2 })
                {
                    let transform = Transform::vilenkin_chrestenson(4, Encoding::Value)
                        .exact(true)
                        .engine(engine);
                    assert_holds(&apply(device, &transform, &f, len), &expected, &transform);
                }
            }
        }
    }
}

#[test]
fn complex_spectra_hold_in_every_radix() {
    for device in devices() {
        for radix in radices(device, &[2, 3, 4, 5, 6, 7, 8]) {
            for len in lengths(device, radix, [if radix == 3 { 12 } else { 10 }, 17]) {
                let (f, sign) = (
                    two_functions(radix, len),
                    if len % 3 == 1 || is_shim(device) { -1 } else { 1 },
                );
                let transform =
                    Transform::vilenkin_chrestenson(radix, Encoding::Root).exponent_sign(sign);
                let spectrum = apply(device, &transform, &f, len);
                assert_near(
                    &spectrum,
                    &fourier(&roots_of(&f, radix, 1.0), (radix, len), sign.into()),
                    1e-13,
                    &transform,
                );
                assert_holds(&undo(&transform, &spectrum), &f, &transform);

                let (z, transform) = (
                    Random(1).vector::<Complex32>(len),
                    transform.encoding(Encoding::Value).norm(Norm::Ortho),
                );
                let wide: Vec<_> =
                    z.iter().map(|z| Complex64::new(z.re.into(), z.im.into())).collect();
                let expected: Vec<_> = fourier(&wide, (radix, len), sign.into())
                    .iter()
                    .map(|z| z / (len as f64).sqrt())
                    .collect();
                let spectrum = apply(device, &transform, &z, len);
                assert_eq!(spectrum.value_type(), ValueType::Complex32);
                assert_near(&spectrum, &expected, 1e-5, &transform);
                assert_near(&undo(&transform, &spectrum), &wide, 1e-5, &transform);
            }
        }
    }
}

#[test]
fn the_binary_transforms_hold_at_every_size() {
    for device in devices() {
        for len in lengths(device, 2, [14, 21]) {
            let (f, shape) = (two_functions(2, len), (2, len));
            let numbers: Vec<_> = f.iter().map(|&f| i32::from(f)).collect();
            let walsh = |values: &[i32]| {
                kronecker(values, shape, |w, v| if w == 0 { v[0] + v[1] } else { v[0] - v[1] })
            };
            let signs: Vec<_> = numbers.iter().map(|f| 1 - 2 * f).collect();

            let transform = Transform::walsh_hadamard(Encoding::Root);
            let spectrum = apply(device, &transform, &f, len);
            assert_holds(&spectrum, &walsh(&signs), &transform);
            assert_holds(&undo(&transform, &spectrum), &f, &transform);

            let transform = Transform::walsh_hadamard(Encoding::Value);
            let spectrum = apply(device, &transform, &f, len);
            assert_holds(&spectrum, &walsh(&numbers), &transform);
            assert_holds(
                &undo(&transform, &spectrum),
                &f.iter().map(|&f| f64::from(f)).collect::<Vec<_>>(),
                &transform,
            );

            let transform = Transform::arithmetic();
            let spectrum = apply(device, &transform, &f, len);
            assert_holds(
                &spectrum,
                &kronecker(&numbers, shape, |k, v| v[k] - k as i32 * v[0]),
                &transform,
            );
            assert_holds(&undo(&transform, &spectrum), &numbers, &transform);
        }
    }
}

#[test]
fn orders_are_permutations_of_the_natural_one() {
    for device in devices() {
        for (radix, order) in
            [(2, Order::Paley), (2, Order::Sequency), (3, Order::Paley), (4, Order::Paley)]
        {
            for len in lengths(device, radix, [if radix == 2 { 12 } else { 10 }, 17]) {
                let (f, variables) = (two_functions(radix, len), len.ilog(radix));
                let natural = fourier(&encoded(&f, radix, Encoding::Root), (radix, len), -1.0);
                let source = |k: usize| {
                    let code = if order == Order::Sequency { k ^ k >> 1 } else { k };
                    (0..variables).fold(0, |w, place| w * radix + code / radix.pow(place) % radix)
                };
                let expected: Vec<_> =
                    (0..2 * len).map(|at| natural[at / len * len + source(at % len)]).collect();
                let transform = Transform::vilenkin_chrestenson(radix, Encoding::Root).order(order);
                let spectrum = apply(device, &transform, &f, len);
                assert_near(&spectrum, &expected, 1e-13, &transform);
                assert_holds(&undo(&transform, &spectrum), &f, &transform);
            }
        }
        let units: Vec<_> = (0..64 * 64).map(|at| i32::from(at % 65 == 0)).collect();
        let columns = apply(
            device,
            &Transform::walsh_hadamard(Encoding::Value).order(Order::Sequency),
            &units,
            64,
        )
        .to_vec::<i32>()
        .unwrap();
        assert!(
            (0..64).all(|k| (1..64)
                .filter(|x| columns[x * 64 + k] != columns[x * 64 - 64 + k])
                .count()
                == k)
        );
    }
}

#[test]
fn large_integers_are_widened_or_refused() {
    for device in devices() {
        let transform = Transform::walsh_hadamard(Encoding::Value);
        let first = |value: i64| {
            try_on(device, &transform, &[value; 16], 16)
                .map(|table| (table.value_type(), table.to_vec::<i64>().unwrap()[0]))
        };
        assert_eq!(first((1 << 27) - 1).unwrap(), (ValueType::I32, (1 << 31) - 16));
        assert_eq!(first(1 << 27).unwrap(), (ValueType::I64, 1 << 31));
        assert_eq!(first(1 - (1 << 59)).unwrap(), (ValueType::I64, i64::MIN + 16));
        assert!(
            [1 << 59, i64::MIN]
                .iter()
                .all(|&value| matches!(first(value), Err(Error::Overflow(_))))
        );
        let mut narrow = Array::<i32>::zeros(device, 16).unwrap();
        assert!(matches!(
            transform.apply_into(&vec![1i64 << 27; 16], narrow.view_mut()),
            Err(Error::Overflow(_))
        ));

        // Bytes that are not small, in a function long enough to try them as if they were.
        for (value, len) in [(4u8, 1 << 14), (255, 1 << 14)] {
            let spectrum =
                apply(device, &transform, &vec![value; len], len).to_vec::<i64>().unwrap();
            assert!(
                spectrum[0] == len as i64 * i64::from(value)
                    && spectrum[1..].iter().all(|&x| x == 0)
            );
        }

        let mut random = Random(4);
        let mut part = || random.below(1 << 39) as i64 - (1 << 38);
        let z: Vec<_> = (0..256).map(|_| Complex::new(part(), part())).collect();
        let wide: Vec<_> = z.iter().map(|z| Complex64::new(z.re as f64, z.im as f64)).collect();
        let expected: Vec<_> = fourier(&wide, (4, 256), 1.0)
            .iter()
            .map(|z| Complex::new(z.re as i64, z.im as i64))
            .collect();
        for engine in engines(device, Kind::VilenkinChrestenson, 4) {
            let transform = Transform::vilenkin_chrestenson(4, Encoding::Value)
                .exponent_sign(1)
                .exact(true)
                .engine(engine);
            let spectrum = apply(device, &transform, &z, 256);
            assert_holds(&spectrum, &expected, &transform);
            assert_holds(&undo(&transform, &spectrum), &z, &transform);
        }
    }
}

#[test]
fn a_batch_may_end_anywhere_in_a_tile() {
    for device in devices() {
        for (len, count) in [(1, 70_001), (4, 16_385), (64, 1025)] {
            let f = digits(9, 4, len * count);
            let transform = Transform::reed_muller_fourier(4);
            assert_holds(&apply(device, &transform, &f, len), &pascal(&f, (4, len)), &transform);
            let transform = Transform::vilenkin_chrestenson(4, Encoding::Root).exact(true);
            let expected = pairs(&fourier(&roots_of(&f, 4, 1.0), (4, len), -1.0));
            assert_holds(&apply(device, &transform, &f, len), &expected, &transform);
        }
        assert_eq!(apply::<u8>(device, &Transform::reed_muller(), &[], 8).shape(), (0, 8));
    }
}

fn refusal<T: Value>(device: Device, transform: Transform, values: &[T], len: usize) -> String {
    try_on(device, &transform, values, len).unwrap_err().to_string()
}

#[test]
fn bad_values_are_found() {
    for device in devices() {
        let mut f = vec![0u8; 1 << 17];
        (f[70_000], f[100_000]) = (4, 9);
        for transform in [
            Transform::reed_muller_fourier(4),
            Transform::vilenkin_chrestenson(4, Encoding::Root).exact(true),
        ] {
            let message = refusal(device, transform, &f, 1 << 16);
            assert!(
                message.starts_with("position 4464 of function 1 (counting from 0) holds 4,"),
                "{message}"
            );
        }
        for bad in [0.5, -1.0, f64::NAN] {
            assert!(
                refusal(device, Transform::reed_muller(), &[0.0, 1.0, bad, 0.0], 4)
                    .starts_with("position 2 ")
            );
        }
        let inverse =
            |encoding| Transform::vilenkin_chrestenson(4, encoding).exact(true).inverse(true);
        let spectrum = [Complex::new(1, 0), Complex::ZERO, Complex::ZERO, Complex::ZERO];
        assert!(
            refusal(device, inverse(Encoding::Value), &spectrum, 4).contains("not all integers")
        );
        assert!(
            refusal(device, inverse(Encoding::Root), &spectrum, 4)
                .contains("not all roots of unity")
        );
    }
}

#[test]
fn bad_lengths_and_options_are_refused() {
    let tensor =
        |transform: Transform| transform.engine(Engine::TensorCores).device(DeviceChoice::Cpu);
    for (transform, len, expected) in [
        (Transform::reed_muller_fourier(4), 20, "nearest valid lengths are 16 and 64"),
        (Transform::reed_muller(), 0, "at least one value"),
        (Transform::reed_muller_fourier(9), 9, "from 2 to 8"),
        (Transform::gf_reed_muller(6), 6, "4 or a prime"),
        (Transform::reed_muller().polarity(&[1]), 4, "must be 2 values"),
        (Transform::reed_muller().polarity(&[2]), 2, "from 0 to 1"),
        (Transform::arithmetic().norm(Norm::Ortho), 2, "option 'norm'"),
        (Transform::new(Kind::WalshHadamard, 2), 2, "needs an encoding"),
        (Transform::vilenkin_chrestenson(3, Encoding::Root).exact(true), 3, "needs radix 4"),
        (
            Transform::vilenkin_chrestenson(3, Encoding::Root).order(Order::Sequency),
            3,
            "needs radix 2",
        ),
        (tensor(Transform::reed_muller_fourier(4)), 4, "need a GPU"),
        (tensor(Transform::gf_reed_muller(4)), 4, "apply only to"),
        (tensor(Transform::reed_muller_fourier(3)), 3, "apply only to"),
    ] {
        let message = refusal(Device::CPU, transform, &vec![0u8; len], len);
        assert!(message.contains(expected), "{message}");
    }
    let floats = tensor(Transform::vilenkin_chrestenson(4, Encoding::Value));
    assert!(refusal(Device::CPU, floats, &[0.5; 4], 4).contains("work on integers"));
}
