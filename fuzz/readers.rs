//! Every reader must give a result or an error, whatever the file holds.
//!
//! `READER` picks `matrix`, `vector`, `model` or `functions`. Each tells its formats by content.

#![no_main]

use std::sync::LazyLock;

use warpla::io::{self, Content, FunctionOptions, MatrixFile};
use warpla::markov::Kind;
use warpla::{Complex64, DeviceChoice};

/// Larger shapes are legal, but only slow the search down.
const MOST_ROWS: usize = 1 << 14;

static FOLDER: LazyLock<tempfile::TempDir> = LazyLock::new(|| tempfile::tempdir().unwrap());
static READER: LazyLock<String> = LazyLock::new(|| std::env::var("READER").expect("set READER"));

fn read(bytes: &[u8]) -> warpla::Result<()> {
    let path = FOLDER.path().join("input");
    std::fs::write(&path, bytes).unwrap();
    // The length picks the options, so that any sample file is a seed as it is.
    let choice = bytes.len();
    match &**READER {
        "matrix" => {
            let file = MatrixFile::open(path)?;
            let rows = file.shape().0.min(MOST_ROWS);
            let _ = file.rhs(0).and_then(|b| b.rows(0..rows).read::<Complex64>());
            file.rows(choice % 2 * rows / 2..rows).read::<Complex64>().map(drop)
        }
        "vector" => {
            let file = io::VectorFile::open(path)?;
            let rows = file.size().min(MOST_ROWS);
            file.rows(0..rows).read::<f64>().map(drop)
        }
        "model" => {
            match io::read_model(path, [None, Some(Kind::Ctmc), Some(Kind::Dtmc)][choice % 3])? {
                builder if builder.local_states().len() > MOST_ROWS => Ok(()),
                builder => builder.build(DeviceChoice::Cpu).map(drop),
            }
        }
        "functions" => {
            let contents = [
                Content::Digits,
                Content::Numbers { radix: 4 },
                Content::SBox { output_bits: None },
            ];
            let options =
                FunctionOptions::new().content(contents[choice % 3]).batch(choice % 4 == 0);
            io::read_functions(path, options).map(drop)
        }
        other => panic!("unknown reader {other}"),
    }
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    let _ = read(bytes);
});
