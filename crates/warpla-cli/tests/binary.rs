//! The native binary starts and solves. `python/tests/test_command.py` tests the command in depth.

use std::process::Command;

#[test]
fn the_binary_solves_and_reports_failure_by_status() {
    let run = |arguments: &str| {
        let output =
            Command::new(env!("CARGO_BIN_EXE_warpla")).args(arguments.split(' ')).output().unwrap();
        (output.status.code(), serde_json::from_slice::<serde_json::Value>(&output.stdout).unwrap())
    };
    let (status, report) = run("solve gallery:poisson3d:10 --json");
    assert!(status == Some(0) && report["residual"].as_f64().unwrap() <= 1e-8);
    assert_eq!(run("solve gallery:poisson3d:10 --json --maxiter 1").0, Some(1));
    assert_eq!(run("solve gallery:nothing:10 --json").0, Some(2));
}
