//! No kernel goes untested: each runs here, for each scalar type that it is a template of.
//!
//! The shim has the real NVRTC compile whatever it runs, if `WARPLA_TEST_NVRTC` names one.

use std::ffi::{CStr, c_char};
use std::path::{Path, PathBuf};

use warpla::{Complex32, Complex64, Device, Scalar, SolveOptions, Solver, SparseMatrix};

use crate::machine::{SHIM, devices, skip};
use crate::reference::{Entries, Random};
use crate::{
    batched, chain_queries, coupled, ilu, ilut, matrices, multigrid, nesting, products, ranks,
    right_hand_sides, solvers, spectral_analyses, symmetric,
};

fn run_everything<T: Scalar>(device: Device) {
    matrices::check_formats::<T>(device, 1, (300, 1 << 17));
    matrices::check_transposes::<T>(device, 1, (40, 50));
    matrices::check_blocks(device);
    products::run_every_product::<T>(device);
    symmetric::run_every_kernel::<T>(device);
    batched::run_every_kernel::<T>(device);
    ilu::check_random_factors::<T>(device, 1, 600, 2, 1);
    ilu::check_variants::<T>(device);
    ilut::check_random::<T>(device, 1, 30);
    multigrid::check_products::<T>(device);
    multigrid::check_solutions::<T>(device);
    multigrid::check_sliced_level::<T>(device);
    nesting::check_solutions::<T>(device);
    coupled::check_solutions::<T>(device);
    ranks::solves::check_kernels::<T>(device);
    right_hand_sides::check_solutions::<T>(device);
    solvers::check_two_colours::<T>(device, 7);
    solvers::check_two_colours_of_blocks::<T>(device, 7);
    solvers::check_solves::<T>(device, 1, 300, 1);
    solvers::check_scaled_rows::<T>(device, 1, 60);
    let a: SparseMatrix<T> = Entries::dominant(&mut Random(1), 9, 2, 0, false).on(device);
    let solution =
        Solver::from_operator(a, &SolveOptions::new()).unwrap().solve(&Random(2).vector::<T>(9));
    assert!(solution.is_ok());
}

fn kernel_files(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    let files = paths.flat_map(|path| if path.is_dir() { kernel_files(&path) } else { vec![path] });
    files.filter(|path| path.extension().is_some_and(|extension| extension == "cu")).collect()
}

#[test]
fn every_kernel_runs_for_every_scalar_type() {
    for device in devices().into_iter().skip(1) {
        // Most of the time goes to compiling, which threads can share.
        let parts: [fn(Device); 6] = [
            run_everything::<f32>,
            run_everything::<f64>,
            run_everything::<Complex32>,
            run_everything::<Complex64>,
            chain_queries::run_every_kernel,
            spectral_analyses::run_every_kernel,
        ];
        std::thread::scope(|scope| {
            for part in parts {
                scope.spawn(move || part(device));
            }
        });
    }
    let Some(shim) = &*SHIM else {
        return skip("the census of kernels, which only the shim takes");
    };
    if std::env::var_os("WARPLA_TEST_NVRTC").is_none() {
        skip("compiling with the real NVRTC, which scripts/test --lint does");
    }
    // SAFETY: the shim defines this function, and nothing else calls it.
    let loaded = unsafe {
        let list = shim.get::<extern "C" fn() -> *const c_char>("shim_loaded_kernels").unwrap();
        CStr::from_ptr(list()).to_string_lossy().into_owned()
    };

    let (mut kernels, mut missing) = (0, Vec::new());
    for path in kernel_files(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src")) {
        let (file, text) =
            (path.file_name().unwrap().to_string_lossy(), std::fs::read_to_string(&path).unwrap());
        for (at, _) in text.match_indices("__global__") {
            let name = text[at..].split_once("void").unwrap().1.split('(').next().unwrap().trim();
            let template = text[..at].lines().last().unwrap();
            // By convention T and S are any scalar, and W a double-precision one.
            let types: &[&str] = match template.split_once("typename ").map(|(_, rest)| &rest[..2])
            {
                Some("T>" | "T," | "S>" | "S,") => {
                    &["float", "double", "Complex<float>", "Complex<double>"]
                }
                Some("W>") => &["double", "Complex<double>"],
                _ => &[""],
            };
            let is_instance =
                |line: &str| ["<", ")"].iter().any(|end| line.contains(&format!("(&{name}{end}")));
            let instances =
                loaded.lines().filter(|line| line.starts_with(&*file) && is_instance(line));
            let ran = |wanted: &str| {
                instances.clone().any(|line| wanted.is_empty() || narrowest(types, line) == wanted)
            };
            missing.extend(
                types
                    .iter()
                    .filter(|wanted| !ran(wanted))
                    .map(|wanted| format!("{file}: {name}<{wanted}>")),
            );
            kernels += 1;
        }
    }
    assert!(kernels > 0 && missing.is_empty(), "never ran: {missing:#?}");
}

/// Sums are wide and plain numbers are `double`, so the narrowest type tells the instance.
fn narrowest(types: &[&str], signature: &str) -> &'static str {
    ["Complex<float>", "Complex<double>", "float", "double"]
        .into_iter()
        .find(|name| types.contains(name) && signature.contains(name))
        .unwrap_or("")
}
