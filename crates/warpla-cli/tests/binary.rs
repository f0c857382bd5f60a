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

#[test]
fn several_ranks_give_one_report_or_one_refusal() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_warpla"));
    if cfg!(feature = "mpi") {
        command = Command::new("mpirun");
        command.args(["-n", "2", env!("CARGO_BIN_EXE_warpla")]);
        command.envs(
            [
                "OMPI_ALLOW_RUN_AS_ROOT",
                "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
                "OMPI_MCA_rmaps_base_oversubscribe",
            ]
            .map(|name| (name, "1")),
        );
    } else {
        command.envs([("PMI_SIZE", "2"), ("PMI_RANK", "0")]);
    }
    let output = command.args(["solve", "gallery:poisson3d:10", "--json"]).output().unwrap();
    let report: serde_json::Value = serde_json::from_slice(&output.stdout).unwrap();
    match cfg!(feature = "mpi") {
        true => assert!(report["ranks"] == 2 && report["converged"] == true),
        false => assert!(report["error"].as_str().unwrap().contains("no MPI support")),
    }
}
