//! Reading and writing truth tables.

use warpla::Complex64;
use warpla::io::{
    Content, FunctionFile, FunctionFormat, FunctionOptions, read_functions, write_table,
};
use warpla::spectral::{Encoding, Functions, Norm, Transform};

fn read(text: impl AsRef<[u8]>, options: FunctionOptions) -> warpla::Result<FunctionFile> {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, text).unwrap();
    read_functions(&file, options)
}

fn values(text: impl AsRef<[u8]>, options: FunctionOptions) -> Vec<f64> {
    read(text, options).unwrap().table.to_vec().unwrap()
}

#[test]
fn one_function_reads_the_same_in_every_spelling() {
    let (expected, options) = ([1., 1., 0., 1., 0., 0., 0., 1.], FunctionOptions::new());
    for text in [
        "11010001",
        "\u{feff}# a comment\r\n1101\r\n\r\n0001\r\n",
        "1101 0001",
        "1101_0001",
        "[1, 1, 0, 1,\n 0, 0, 0, 1]",
        "1;1;0;1;0;0;0;1",
        "1\t1\t0\t1\r0\t0\t0\t1",
        "1.0e+00\n1.\n0\n1\n0\n0\n0\n\"1\"\n",
        "Majority, almost\n\nf\n1\n1\n0\n1\n0\n0\n0\n1\n",
        "\"\",\"x\"\n1,TRUE\n2,TRUE\n3,FALSE\n4,TRUE\n5,FALSE\n6,FALSE\n7,FALSE\n8,TRUE\n",
        "a,b,c,f\n0,0,0,1\n1,0,0,0\n0,1,0,0\n1,1,0,0\n0,0,1,1\n1,0,1,0\n0,1,1,1\n1,1,1,1\n",
        ",1\n,1\n,0\n,1\n,0\n,0\n,0\n,1\n",
        "1,\"ok, checked\"\n1,\n0,see above\n1,\n0,\n0,\n0,\n1,\n",
        "A title\n.i 3\n.o 1\n00- 1\n-11 1\n",
        "0x8B",
        "8b",
        ".i 3\n.o 1\n.p 3\n00- 1\n011 1\n111 | 1\n.e\n",
        ".I 3\n.O 1\n.type r\n010 0\n10- 0\n11\n0 0\n",
        ".i 3\n.o 1\n.type esop\n00- 1\n-1- 1\n-10 1\n",
    ] {
        assert_eq!(values(text, options), expected, "{text}");
    }
    let utf16: Vec<_> = "\u{feff}11010001\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(values(utf16, options), expected);
}

#[test]
fn lists_keep_their_numbers() {
    let options = FunctionOptions::new().content(Content::Numbers { radix: 2 });
    assert_eq!(values("12\n7\n1300\n-4", options), [12., 7., 1300., -4.]);
    assert_eq!(values("0,5;1,5", options), [0.5, 1.5]);
    assert_eq!(values("1001 1250", options), [1001., 1250.]);
    assert_eq!(values("1001 0110", options).len(), 8);
    assert!(read("1001 1110", options).unwrap_err().to_string().contains("digits or list"));
    assert!(read("1e16 2e10", options).unwrap_err().to_string().contains("hex or list"));
    assert_eq!(values("1e16 2e10", options.format(FunctionFormat::List)), [1e16, 2e10]);
    assert_eq!(values("0b00, 0b11", options), [0., 3.]);
    for wrapped in ["c 5 b 1", "c 5 b\n1", "c\n5\nb\n1", "{0xC,\n0x5, 0xB, 0x1}"] {
        assert_eq!(values(wrapped, options), [12., 5., 11., 1.], "{wrapped}");
    }
    assert_eq!(values("f e d 9\n7 6 5 4", options).len(), 8);
    assert_eq!(values("0 1 1 0\n####\n1 0 0 1", options).len(), 8);
    assert_eq!(values("{0x63, 0x7c};", options), [99., 124.]);
    assert_eq!(values("63 7c 77\n7b", options), [99., 124., 119., 123.]);
    assert_eq!(values("0001", options.format(FunctionFormat::Hex))[..2], [1., 0.]);
    let complex =
        read("(1+2j) -i 1e-1-1e+1i 3", options).unwrap().table.to_vec::<Complex64>().unwrap();
    assert_eq!(
        complex,
        [(1., 2.), (0., -1.), (0.1, -10.), (3., 0.)].map(|(re, im)| Complex64::new(re, im))
    );
    let batch = read("0x1\n0x8\n", options.batch(true)).unwrap();
    assert_eq!(
        (batch.shape, batch.table.to_vec::<u8>().unwrap()),
        (vec![2, 4], vec![1, 0, 0, 0, 0, 0, 0, 1])
    );
}

#[test]
fn columns_of_inputs_under_the_header_of_pandas() {
    let options = FunctionOptions::new();
    for text in ["0,1,2\n0,0,1\n0,1,1\n1,0,0\n1,1,1", "0 1 2\n0 0 0 1\n1 0 1 1\n2 1 0 0\n3 1 1 1"] {
        assert!(read(text, options).unwrap_err().to_string().contains("table or list"), "{text}");
        assert_eq!(values(text, options.format(FunctionFormat::Table)), [1., 1., 0., 1.]);
    }
}

#[test]
fn an_sbox_reads_as_it_is_printed() {
    let of_bits = |bits| FunctionOptions::new().content(Content::SBox { output_bits: Some(bits) });
    for text in ["C50B", "0xc50b", "1100 0101 0000 1011", "12 5 0 11", "C\n5\n0\nB"] {
        assert_eq!(values(text, of_bits(4)), [12., 5., 0., 11.], "{text}");
    }
    assert_eq!(values("637c", of_bits(8)), [99., 124.]);
    assert_eq!(values("0b3f 12a0", of_bits(16)), [2879., 4768.]);
}

#[test]
fn a_pla_file_gives_each_output_and_counts_what_it_leaves_open() {
    let file =
        read(".i 2\n.o 2\n.ilb a b\n.ob sum carry\n01 10\n10 1-\n11 ~1\n", FunctionOptions::new())
            .unwrap();
    assert_eq!(file.table.to_vec::<u8>().unwrap(), [0, 1, 1, 0, 0, 0, 0, 1]);
    assert_eq!((file.shape, file.dont_cares), (vec![2, 4], 1));
    assert_eq!([file.input_names, file.output_names], [["a", "b"], ["sum", "carry"]]);
    let file = read(".i 1\n.o 2\n.ob first\n1 01\n", FunctionOptions::new()).unwrap();
    assert_eq!((file.shape, file.output_names), (vec![2, 2], vec!["first".into()]));
    assert_eq!(
        read(".i 2\n.o 1\n.type fr\n00 1\n01 0\n", FunctionOptions::new()).unwrap().dont_cares,
        2
    );
}

#[test]
fn a_bad_text_is_refused_with_its_line() {
    for (text, expected) in [
        ("# nothing\n", "empty"),
        ("0\n0\n1\n1\n0\n", "pandas"),
        ("0,1\n1,,0\n", "line 2: a value is missing"),
        (",1,1", "line 1: a value is missing"),
        ("0,1,x\n1,0,x", "line 1: expected a number"),
        ("1,5 2,5", "decimal comma"),
        ("1\n0,1\n0\n1", "decimal comma"),
        ("01x0\n0110", "may be a value"),
        ("0,5\n1,5", "decimal commas"),
        ("1,5\n2,5\n3\n4\n5\n6", "decimal commas"),
        ("0 1 2 3 4 5 6 7 8 9 A B C D E F\nC 5 6 B 9 0 A D 3 E F 8 4 7 1 2", "table with inputs"),
        ("0,1,2,3\n0,1,1,0", "table with inputs"),
        ("00 01 10 11\n11 00 01 10", "table with inputs"),
        ("000 001 011 110 111 100 101 010", "binary-list"),
        ("00 0\n01 1\n10 1\n11 0", "table with inputs"),
        ("0,0,1,1\n0,1,0,1\n1,0,0,0\n1,1,1,0", "table with inputs"),
        ("a,b,c,f\n0,0,1,1\n0,1,1,1\n", "some of which are missing"),
        ("0 0 0 1\n1 0 0 0\n0 1 0 0\n1 1 0 0\n0 0 1 1\n1 0 1 0\n0 1 1 1\n1 1 1 1", "table or list"),
        ("[[0,1,1,0],[0,0,0,1]]", "list of lists"),
        ("0b01101001", "either end"),
        ("4'b0110", "no line holds numbers"),
        ("0,1,1,0,#N/A,0", "#N/A"),
        ("0,1,\"\",1,0", "a value is missing"),
        ("0\t1\t\t1\t0", "a value is missing"),
        ("1 nan", "not \"nan\""),
        ("1 99999999999999999999", "within int64"),
        ("\x01\0\x01\0", "neither"),
        (".i 2\n.o 1\n0 1\n11 1\n", "line 3: a cube must have 2 inputs"),
        (".i 2\n.o 1\n.p 2\n01 1\n", "cut off"),
        (".i 2\n.o 1\n03 1\n", "line 3: an input must be"),
        (".i 1\n.o 1\n.type fr\n- 1\n0 0\n", "both 0 and 1"),
        (".i 60\n.o 1\n", "limit"),
        (".mv 2 1 3\n", ".mv"),
        (".o 1\n0 1\n", ".i and .o"),
    ] {
        let message = read(text, FunctionOptions::new()).unwrap_err().to_string();
        assert!(message.contains(expected), "{text}: {message}");
    }
    let message = read("0110\n011\n", FunctionOptions::new().batch(true)).unwrap_err().to_string();
    assert!(message.contains("line 2: this function has 3 values"), "{message}");
}

#[test]
fn written_spectra_read_back_exactly() {
    let (folder, f) = (tempfile::tempdir().unwrap(), crate::transforms::digits(1, 2, 2 * 64));
    let fourier = |radix| Transform::vilenkin_chrestenson(radix, Encoding::Root);
    let scaled = Transform::walsh_hadamard(Encoding::Value).norm(Norm::Forward);
    for transform in [
        Transform::reed_muller(),
        Transform::arithmetic(),
        scaled,
        fourier(8),
        fourier(4).exact(true),
    ] {
        let table = transform.apply(Functions::from(&f).each_of(64)).unwrap();
        for (name, shape) in [("s.txt", &[2, 64][..]), ("s.csv", &[2, 64]), ("s.txt", &[128])] {
            write_table(folder.path().join(name), &table, shape).unwrap();
            let file = read_functions(
                folder.path().join(name),
                FunctionOptions::new()
                    .content(Content::Numbers { radix: 2 })
                    .batch(shape.len() > 1),
            )
            .unwrap();
            assert_eq!(file.shape, shape);
            assert_eq!(
                file.table.to_vec::<Complex64>().unwrap(),
                table.to_vec::<Complex64>().unwrap(),
                "{transform}"
            );
        }
    }
}
