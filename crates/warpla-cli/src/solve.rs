//! `warpla solve`

use serde_json::json;
use warpla::io::{self, Reader};
use warpla::{
    Complex64, Controls, Device, DeviceChoice, Method, Report, Result, Scalar, SolveOptions,
    Solver, SparseMatrix,
};

use crate::arguments::Solve;
use crate::output::{Output, counted, seconds};
use crate::preconditioner::{self, Wanted, describe_repairs};
use crate::progress::Progress;
use crate::source::{Source, describe};

/// The files of one solve, with their headers read.
struct Inputs<'a> {
    matrix: Source<'a>,
    rhs: Option<Reader<'a>>,
    x0: Option<Reader<'a>>,
}

pub fn run(arguments: &Solve, device: DeviceChoice) -> Result<Output> {
    arguments.output.iter().try_for_each(io::check_vector_path)?;
    let inputs = Inputs {
        matrix: Source::open(&arguments.matrix, device)?,
        rhs: arguments.rhs.as_ref().map(Reader::open).transpose()?,
        x0: arguments.x0.as_ref().map(Reader::open).transpose()?,
    };
    match inputs.matrix.is_complex() || inputs.rhs.iter().chain(&inputs.x0).any(Reader::is_complex)
    {
        true => solve::<Complex64>(arguments, inputs, device),
        false => solve::<f64>(arguments, inputs, device),
    }
}

fn solve<T: Scalar>(arguments: &Solve, inputs: Inputs, device: DeviceChoice) -> Result<Output> {
    let wanted = Wanted::new(arguments)?;
    let a = inputs.matrix.load::<T>()?;
    let b = match inputs.rhs {
        Some(reader) => reader.vector()?,
        None => a.multiply(&vec![T::from_parts(1.0, 0.0); a.shape().1])?.to_vec()?,
    };
    let x0: Option<Vec<T>> = inputs.x0.map(Reader::vector).transpose()?;

    let mut solver = Progress::show("setting up", |_| {
        let a = a.to_device(device.resolve(Device::CPU, a.nnz())?)?;
        let options =
            SolveOptions::new().method(arguments.method).preconditioner(wanted.for_matrix(&a)?);
        Solver::new(&a, &options.restart(arguments.restart).memory_budget(arguments.memory_budget))
    })?;
    let solution = Progress::show("solving", |progress| {
        let digits_wanted = arguments.rtol.unwrap_or(1e-8).max(f64::EPSILON).log10();
        let mut controls =
            Controls::new().rtol(arguments.rtol).atol(arguments.atol).maxiter(arguments.maxiter);
        if let Some(x0) = &x0 {
            controls = controls.x0(x0);
        }
        solver.attempt(
            &b,
            controls.callback(|iteration, estimate| {
                progress.advance_to(estimate.log10() / digits_wanted, || {
                    format!("iteration {iteration}, residual {estimate:.1e}")
                });
                false
            }),
        )
    })?;

    let mut output = report(arguments, &a, &solution.report);
    if let Some(path) =
        arguments.output.as_ref().filter(|_| solution.report.converged() || arguments.no_check)
    {
        Progress::show("writing", |_| io::write_vector(path, &solution.x))?;
        output.json["output"] = path.to_string_lossy().into();
        output.line("output", path.display());
    }
    Ok(output)
}

fn report<T: Scalar>(arguments: &Solve, a: &SparseMatrix<T>, report: &Report) -> Output {
    let Report {
        reason,
        iterations,
        residual,
        tolerance,
        method,
        device,
        setup_seconds,
        solve_seconds,
        ..
    } = report;
    let rhs = arguments
        .rhs
        .as_ref()
        .map_or("A times a vector of ones".into(), |path| path.to_string_lossy());
    let mut output = Output::new(json!({
        "converged": report.converged(),
        "reason": reason.to_string(),
        "iterations": iterations,
        "residual": residual,
        "tolerance": tolerance,
        "method": method.to_string(),
        "preconditioner": report.preconditioner,
        "ilu": report.ilu.map(preconditioner::as_json),
        "path": report.path.iter().map(|attempt| json!({
            "method": attempt.method.to_string(),
            "preconditioner": attempt.preconditioner,
            "ilu": attempt.ilu.map(preconditioner::as_json),
            "iterations": attempt.iterations,
            "residual": attempt.residual,
            "reason": attempt.reason.to_string(),
        })).collect::<Vec<_>>(),
        "device": device.to_string(),
        "setup_seconds": setup_seconds,
        "solve_seconds": solve_seconds,
        "matrix": arguments.matrix.to_string_lossy(),
        "rows": a.shape().0,
        "nnz": a.nnz(),
        "dtype": T::NAME,
        "rhs": rhs,
        "output": null,
    }));
    output.failure = report.failure();

    output.line("matrix", describe(&arguments.matrix, a));
    output.line("b", rhs);
    output.line("device", device);
    for attempt in &report.path[..report.path.len() - 1] {
        output.line("tried", attempt);
    }
    match method {
        Method::Gmres => output.line("method", format!("gmres({})", arguments.restart)),
        _ => output.line("method", method),
    }
    output.line(
        "preconditioner",
        report.ilu.map_or(report.preconditioner.into(), preconditioner::describe),
    );
    if let Some(repairs) = report.ilu.and_then(describe_repairs) {
        output.line("safeguards", repairs);
    }
    let verdict =
        if report.converged() { "converged".into() } else { format!("NOT CONVERGED ({reason})") };
    output.line(
        "result",
        format!(
            "{verdict} after {}, true residual {residual:.2e}",
            counted(*iterations, "iteration")
        ),
    );
    output.line(
        "time",
        format!("{} set-up, {} solve", seconds(*setup_seconds), seconds(*solve_seconds)),
    );
    output
}
