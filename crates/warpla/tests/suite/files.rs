//! Reading and writing files.

use proptest::prelude::*;
use warpla::io::{self, Field, Layout, Symmetry, WriteOptions};
use warpla::{Complex64, Device, Result, Scalar, SparseMatrix, gallery};

use crate::machine::seeded;
use crate::reference::{Entries, Random, assert_fails};

const REAL: &str = "%%MatrixMarket matrix coordinate real general\n";

fn read(contents: impl AsRef<[u8]>) -> Result<Vec<(usize, usize, f64)>> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, contents).unwrap();
    io::read_matrix(&file).map(|a| Entries::of(&a).list)
}

#[test]
fn numbers_as_people_write_them() {
    let value = |text| read(format!("{REAL}1 1 1\n1 1 {text}")).map(|list| list[0].2);
    for (text, expected) in [
        ("1.5D+02", 150.),
        ("+3", 3.),
        ("-.5d0", -0.5),
        ("7.", 7.),
        ("1.5-300", 1.5e-300),
        ("Inf", f64::INFINITY),
    ] {
        assert_eq!(value(text).unwrap(), expected);
    }
    assert!(value("NaN").unwrap().is_nan());
    assert_fails(value("1,5"), &["line 3", "'1,5'", "decimal comma"]);
    for text in ["1.5e", "0x10", "1.2.3", "1-2", "1_000", "1/2"] {
        assert_fails(value(text), &["line 3", "expected a number"]);
    }
}

#[test]
fn layout_of_the_text_does_not_matter() {
    let text = "\u{feff}%%matrixmarket MATRIX Coordinate Real General\r\n\
                % note\r\n\r\n 2\t2 2 \r\n\r\n\t2  1\t5 \r\n%\r\n+1 002 4";
    assert_eq!(read(text).unwrap(), [(0, 1, 4.), (1, 0, 5.)]);
}

#[test]
fn faults_are_named_with_their_line() {
    let symmetric = REAL.replace("general", "symmetric");
    for (text, phrases) in [
        (String::new(), &["empty"][..]),
        ("1 1 1\n1 1 1\n".into(), &["line 1", "banner"]),
        (format!("{REAL}2000000000 2 1\n1 1 1\n"), &["rows are too many"]),
        (REAL.into(), &["cut off"]),
        (format!("{REAL}2 2\n"), &["line 2", "rows columns entries"]),
        (format!("{REAL}2 2 2\n1 1 1\n"), &["cut off", "1 of the 2"]),
        (format!("{REAL}2 2 1000000000000\n1 1 1\n"), &["line 2", "limit"]),
        (format!("{REAL}2 2 2\n1 1 1\n2 2"), &["line 4", "value is missing"]),
        (format!("{REAL}2 2 1\n1 1 1\n\n2 2 1\n"), &["line 5", "more entries than the 1"]),
        (format!("{REAL}2 2 1\n0 1 1\n"), &["line 3", "row index 0"]),
        (format!("{REAL}2 2 1\n1 4294967297 1\n"), &["line 3", "column index 4294967297"]),
        (format!("{REAL}2 2 1\n1 1.5 1\n"), &["line 3", "expected a column index"]),
        (format!("{REAL}2 2 1\n1 1 1 2\n"), &["line 3", "unexpected '2'"]),
        (format!("{REAL}1 2147483654 1\n1 2147483654 1\n"), &["line 2", "too large"]),
        (format!("{REAL}1 1 1\n1 1 {}", "1".repeat(9 << 20)), &["line 3", "longer than"]),
        (
            format!("{REAL}1 1 4\n{}1 1 1.250e-1", "1 1 -1.250e-10\n".repeat(3)),
            &["line 6", "cut off"],
        ),
        (format!("{symmetric}2 3 0\n"), &["square"]),
        (format!("{symmetric}2 2 2\n1 2 1\n2 1 1\n"), &["both (2, 1) and (1, 2)"]),
        (format!("{}1 1 1\n1 1 1 1\n", REAL.replace("real", "complex")), &["complex", "float64"]),
    ] {
        assert_fails(read(text), phrases);
    }
    assert_fails(io::read_matrix::<f64>("no/such.mtx"), &["no/such.mtx"]);
}

#[test]
fn a_file_of_many_batches_reads_back_and_its_faults_are_placed() {
    let (folder, a) =
        (tempfile::tempdir().unwrap(), gallery::generate::<f64>("diffusion3d:40").unwrap());
    for name in ["a.mtx.gz", "a.mtx"] {
        let path = folder.path().join(name);
        io::write_matrix(&path, &a, WriteOptions::new()).unwrap();
        assert!(io::read_matrix(&path).unwrap().to_csr().unwrap() == a.to_csr().unwrap());
        let bytes = std::fs::read(&path).unwrap();
        assert_fails(read(&bytes[..bytes.len() - 40]), &["cut off"]);
    }
    let text = std::fs::read_to_string(folder.path().join("a.mtx")).unwrap();
    assert!(read(text.replace("5\n", "5\n\n")).unwrap() == Entries::of(&a).list);
    let mut lines: Vec<_> = text.lines().collect();
    lines[399_999] = "1 1 x";
    assert_fails(read(lines.join("\n")), &["line 400000", "'x'"]);
}

fn check_round_trip<T: Scalar>(
    seed: u64,
    n: usize,
    symmetry: Symmetry,
    layout: Layout,
    name: &str,
) {
    let (random, mut list) = (&mut Random(seed), Vec::new());
    for (row, column) in (0..n).flat_map(|row| (0..row).map(move |column| (row, column))) {
        let scale = 10f64.powi(random.below(60) as i32 - 30);
        let value = random.scalar::<T>() * T::from_parts(scale, 0.0);
        let mirror = match symmetry {
            Symmetry::Symmetric => value,
            Symmetry::SkewSymmetric => -value,
            Symmetry::Hermitian => T::from_parts(value.re(), -value.im()),
            _ => random.scalar(),
        };
        if random.below(3) == 0 {
            list.extend([(row, column, value), (column, row, mirror)]);
        }
    }
    let (entries, folder) = (Entries { shape: (n, n), list }, tempfile::tempdir().unwrap());
    let path = folder.path().join(name);
    io::write_matrix(
        &path,
        &entries.on(Device::CPU),
        WriteOptions::new().symmetry(symmetry).layout(layout),
    )
    .unwrap();
    let mut found = Entries::<T>::of(&io::read_matrix(&path).unwrap()).list;
    found.retain(|entry| entry.2 != T::from_parts(0.0, 0.0));
    assert_eq!(found, entries.merged());

    let x = random.vector::<T>(n);
    for name in [name, "x.npy", "x.csv"].into_iter().filter(|&name| n > 0 || name != "x.csv") {
        io::write_vector(folder.path().join(name), &x).unwrap();
        assert_eq!(io::read_vector::<T>(folder.path().join(name)).unwrap(), x);
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn every_variant_reads_back_exactly(
        seed: u64,
        n in 0..20usize,
        symmetry in prop::sample::select(&[Symmetry::General, Symmetry::Symmetric, Symmetry::SkewSymmetric, Symmetry::Hermitian][..]),
        layout in prop::sample::select(&[Layout::Coordinate, Layout::Array][..]),
        name in prop::sample::select(&["a.mtx", "a.mtx.gz"][..]),
    ) {
        for_each_scalar!(check_round_trip(seed, n, symmetry, layout, name));
    }

    #[test]
    fn a_damaged_file_gives_a_matrix_or_an_error_with_a_cause(seed: u64) {
        let random = &mut Random(seed);
        let mut bytes = b"%%MatrixMarket matrix coordinate real symmetric\n3 3 3\n1 1 2.5\n3 2 -1e3\n3 3 4\n".to_vec();
        for _ in 0..3 {
            let at = 40 + random.below(bytes.len() - 40);
            bytes[at] = b"0129 \n\r%-.e\0\xff"[random.below(13)];
        }
        assert!(matches!(read(bytes), Ok(_) | Err(warpla::Error::Parse { .. })));
    }
}

#[test]
fn a_failed_write_leaves_the_old_file_and_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("a.mtx");
    std::fs::write(&path, "old").unwrap();
    let a =
        SparseMatrix::from_coo((2, 2), vec![0], vec![1], vec![Complex64::new(0.5, 1.0)]).unwrap();
    let write = |options| io::write_matrix(&path, &a, options);
    assert_fails(
        write(WriteOptions::new().symmetry(Symmetry::Symmetric)),
        &["not symmetric", "row 0, column 1"],
    );
    assert_fails(write(WriteOptions::new().field(Field::Real)), &["not real"]);
    assert_fails(write(WriteOptions::new().field(Field::Integer)), &["not integer"]);
    assert_fails(warpla::interruptible(|| true, || write(WriteOptions::new())), &["interrupted"]);
    assert_fails(warpla::internal::check_vectors_path(&folder.path().join("x.dat"), 1), &[".npy"]);
    assert_fails(
        warpla::internal::check_vectors_path(&folder.path().join("missing/x.npy"), 1),
        &["missing/x.npy"],
    );
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "old");
    assert_eq!(folder.path().read_dir().unwrap().count(), 1);

    write(WriteOptions::new().field(Field::Pattern)).unwrap();
    assert_eq!(
        std::fs::read_to_string(&path).unwrap(),
        "%%MatrixMarket matrix coordinate pattern general\n2 2 1\n1 2\n"
    );
}
