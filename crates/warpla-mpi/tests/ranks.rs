//! Starts itself under `mpirun`. What does not depend on MPI is tested in the library's suite.

use std::process::Command;

use warpla::distributed::Matrix;
use warpla::markov::Measure;
use warpla::{DeviceChoice, Error, IluOptions, Preconditioner, SolveOptions, Solver, gallery};

fn on_each_rank() -> warpla::Result<()> {
    let ranks = warpla_mpi::start()?;
    assert!(warpla_mpi::start().is_err());
    let whole = gallery::generate::<f64>("convection2d:40")?;
    // Uneven, and from three ranks on the first has no rows.
    let start = |rank: usize| 1600 * (rank * rank / 2) / (ranks.size().pow(2) / 2).max(1);
    let rows =
        if ranks.size() == 1 { 0..1600 } else { start(ranks.rank())..start(ranks.rank() + 1) };
    let a = Matrix::new(&ranks, &gallery::generate_rows("convection2d:40", |_| rows.clone())?)?;

    let x: Vec<_> = (0..1600).map(|i| f64::from(i).sin()).collect();
    let mut b = whole.multiply(&x)?.to_vec()?[rows.clone()].to_vec();
    let is_near = |found: Vec<f64>, expected: &[f64], gap| {
        found.iter().zip(expected).all(|(a, b)| (a - b).abs() < gap)
    };
    assert!(is_near(a.multiply(&x[rows.clone()])?.to_vec()?, &b, 1e-12));
    let options =
        SolveOptions::new().preconditioner(Preconditioner::ilu(IluOptions::new().overlap(1)));
    let mut solver = Solver::distributed(&a, &options)?;
    assert!(is_near(solver.solve(&b)?.x.to_vec()?, &x[rows.clone()], 1e-5));

    if rows.contains(&1599) {
        b[rows.len() - 1] = f64::NAN;
    }
    assert!(matches!(solver.solve(&b), Err(Error::NotFinite { row: 1599, .. })));

    let [alone, spread] = [gallery::chain("ncd:30"), gallery::distributed_chain(&ranks, "ncd:30")]
        .map(|chain| {
            let chain = chain.unwrap().build(DeviceChoice::Cpu).unwrap();
            chain.query().transient(&[10.0], Measure::reward("jobs")).unwrap()[0].value
        });
    assert!((alone - spread).abs() < 1e-9 * alone);
    Ok(())
}

fn main() {
    if std::env::args().any(|argument| argument == "--rank") {
        return on_each_rank().unwrap();
    }
    for ranks in 1..=4 {
        let mut mpirun = Command::new("mpirun");
        mpirun.args(["-n", &ranks.to_string()]).arg(std::env::current_exe().unwrap()).arg("--rank");
        // Open MPI refuses root and more ranks than cores. Others ignore these.
        let allowed = [
            "OMPI_ALLOW_RUN_AS_ROOT",
            "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM",
            "OMPI_MCA_rmaps_base_oversubscribe",
        ];
        mpirun
            .envs(allowed.map(|name| (name, "1")))
            .env("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe");
        assert!(
            mpirun.env("MPIEXEC_TIMEOUT", "120").status().unwrap().success(),
            "on {ranks} ranks"
        );
        println!("test on {ranks} ranks ... ok");
    }
}
