//! Multigrid, CPR, field splits and the direct solver take the steps of one rank.

use serde_json::Value;
use warpla::{Controls, Device, Method, Preconditioner, SolveOptions, Solver, Transpose};

use super::systems::System;
use super::{FAR, evenly, on_ranks, on_watched_ranks, says};
use crate::machine::devices;
use crate::reference::Random;

const CLASSICAL: &str = r#"{"type": "amg", "coarsening": "classical"}"#;
const AGGREGATION: &str = r#"{"type": "amg", "coarsening": "aggregation"}"#;

fn named(config: &str) -> SolveOptions<f64> {
    SolveOptions::new().preconditioner(config.parse::<Preconditioner<f64>>().unwrap())
}

fn assert_near(found: &[f64], expected: &[f64]) {
    let gap = found.iter().zip(expected).map(|(a, b)| (a - b).abs()).fold(0.0, f64::max);
    assert!(found.len() == expected.len() && gap < 1e-4, "off by {gap}");
}

/// Solves for a known solution with A, with its transpose, and for two at once after a refactoring. Gives
/// the steps of the first solve, and the preconditioner's summary.
fn solved(
    system: &System,
    options: &SolveOptions<f64>,
    (first_row, ends): (usize, &[usize]),
    devices: &[Device],
) -> (usize, Value) {
    let x = Random(1).vector::<f64>(system.rows());
    let mut found = on_watched_ranks(first_row, ends, |ranks, rows, _| {
        let a =
            system.spread(ranks, (first_row, rows.clone()), devices[ranks.rank() % devices.len()]);
        let x = &x[rows];
        let controls = || Controls::new().rtol(1e-10);
        let mut solver = Solver::new(&a, options).unwrap();
        let solution = solver.attempt(&a.multiply(x).unwrap(), controls()).unwrap();
        assert_near(&solution.x.to_vec().unwrap(), x);
        let summary = solver.summary().to_json()["preconditioner"].clone();
        if devices == [Device::CPU] {
            let b = a.transpose().unwrap().multiply(x).unwrap();
            let transposed = solver.attempt(&b, controls().trans(Transpose::Plain)).unwrap();
            assert_near(&transposed.x.to_vec().unwrap(), x);
            let pair: Vec<_> = x.iter().flat_map(|&x| [x, 1.0 - x]).collect();
            let mut b = vec![0.0; pair.len()];
            a.multiply_add_many(2, 1.0, &pair, 0.0, &mut b).unwrap();
            solver.update(&a, true).unwrap();
            assert_near(
                &solver.attempt_many(2, &b, controls()).unwrap().x.to_vec().unwrap(),
                &pair,
            );
        }
        (solution.report.iterations, summary)
    });
    assert!(found.iter().all(|own| own.0 == found[0].0));
    found.swap_remove(0)
}

fn on_one_rank(system: &System, options: &SolveOptions<f64>) -> (usize, Value) {
    solved(system, options, (0, &[0, system.rows()]), &[Device::CPU])
}

#[test]
fn ranks_find_the_levels_of_one_process() {
    let cases = [
        (System::generated("diffusion2d:128"), named(CLASSICAL)),
        // Rounding breaks ties on the coarser levels, which would move BiCGStab's steps by a fifth.
        (System::generated("convection2d:100").shuffled(1), named(CLASSICAL).method(Method::Gmres)),
        (System::generated("poisson2d:200"), named(AGGREGATION)),
        (System::sheet(150), named("amg")),
        (System::sheet(60).shuffled(2), named("amg")),
    ];
    for (system, options) in cases {
        let (steps, levels) = on_one_rank(&system, &options);
        let n = system.rows();
        let uneven = [0, 0, n / 10 * 2, n / 10 * 2, n - 2, n];
        for ends in [&evenly(n / 2, 5).iter().map(|end| 2 * end).collect::<Vec<_>>()[..], &uneven] {
            let (spread_steps, spread) = solved(&system, &options, (0, ends), &[Device::CPU]);
            assert!(spread_steps.abs_diff(steps) <= 1 + steps / 8, "{spread_steps} for {steps}");
            assert_eq!(spread["level_rows"][1], levels["level_rows"][1]);
            assert_eq!(spread["level_ranks"].as_array().unwrap().last().unwrap(), 1);
        }
    }
}

#[test]
fn coupled_systems_take_the_steps_of_one_rank_wherever_they_are_cut() {
    let without_coordinates = System { coordinates: None, ..System::sheet(50) };
    let cases = [
        (System::reservoir(70), "cpr"),
        (System::saddle_point(70), "field-split"),
        (without_coordinates, "amg"),
        (System::saddle_point(20), "direct"),
        (System::reservoir(110), "auto"),
        (System::saddle_point(130), "auto"),
    ];
    for (system, config) in cases {
        let (steps, alone) = on_one_rank(&system, &named(config));
        let n = system.rows();
        let (spread_steps, spread) = solved(
            &system,
            &named(config),
            (0, &[0, (n / 3) | 1, n - 9, n - 9, n]),
            &[Device::CPU],
        );
        assert!(config == "auto" || spread["type"] == alone["type"]);
        assert!(
            spread["type"] != alone["type"] || spread_steps <= 2 + steps * 13 / 10,
            "{config}: {spread_steps} for {steps}"
        );
    }
}

#[test]
fn ranks_may_differ_in_device() {
    let cases = [
        (System::generated("diffusion2d:64"), CLASSICAL),
        (System::sheet(46), "amg"),
        (System::reservoir(12), "cpr"),
        (System::saddle_point(12), "field-split"),
        (System::saddle_point(6), "direct"),
    ];
    for (system, config) in cases {
        let (steps, _) = on_one_rank(&system, &named(config));
        let n = system.rows();
        // The ranks on a GPU get few rows, or none.
        let ends = [0, n / 4 * 2, n / 4 * 2 + n / 20 * 2, n, n];
        assert!(
            solved(&system, &named(config), (0, &ends), &devices()).0 <= 3 + steps * 3 / 2,
            "{config}"
        );
    }
}

#[test]
fn rows_may_be_numbered_beyond_32_bits() {
    let overlapping = r#"{"type": "ilu", "overlap": 1}"#;
    let cases = [
        (System::generated("diffusion2d:128"), CLASSICAL),
        (System::generated("diffusion2d:30"), overlapping),
        (System::generated("diffusion2d:30"), r#"{"type": "ilu", "ordering": "multicolor"}"#),
        (System::sheet(60), "amg"),
        (System::reservoir(110), "auto"),
        (System::saddle_point(70), "field-split"),
        (System::saddle_point(20), "direct"),
    ];
    for (system, config) in cases {
        let n = system.rows();
        let ends = [0, n / 6 * 2, n / 3 * 2, n];
        let [near, far] =
            [0, FAR].map(|first| solved(&system, &named(config), (first, &ends), &[Device::CPU]));
        assert_eq!(near.1["type"], far.1["type"]);
        assert!(near.0.abs_diff(far.0) <= 2 + near.0 / 5, "{config}: {} and {}", near.0, far.0);
    }
}

#[test]
fn the_direct_solver_gathers_what_fits() {
    let system = System::saddle_point(20);
    on_ranks(&evenly(system.rows(), 3), |ranks, rows| {
        let a = system.spread(ranks, (0, rows.clone()), Device::CPU);
        let solution = warpla::solve(&a, &vec![1.0; rows.len()]).unwrap();
        assert_eq!(solution.report.method, Method::Direct);
        let tight = SolveOptions::new().method(Method::Direct).memory_budget(10_000);
        says(Solver::new(&a, &tight).err(), "budget of 10000");
    });
}

#[test]
fn repartitioning_shrinks_the_halos_and_keeps_the_answer() {
    let system = System::sheet(60).shuffled(2);
    let x = Random(1).vector::<f64>(system.rows());
    let (steps, _) = on_one_rank(&system, &named("amg"));
    on_watched_ranks(FAR, &[0, 1000, 1000, 5000, 7200], |ranks, rows, traffic| {
        let given = system.spread(ranks, (FAR, rows.clone()), Device::CPU);
        let b = given.multiply(&x[rows.clone()]).unwrap();
        let (a, renumbering) = given.repartitioned(2).unwrap();
        assert_eq!(a.local_rows().len(), 1800);
        let b = renumbering.forward(1, &b).unwrap();
        let before = traffic.bytes();
        a.multiply(&b).unwrap();
        // No cut through the sheet has more than two diagonals' worth of nodes, twice over.
        assert!(traffic.bytes() - before <= 8 * 2 * 240);
        let solution =
            Solver::new(&a, &named("amg")).unwrap().attempt(&b, Controls::new().rtol(1e-10));
        let solution = solution.unwrap();
        assert!(solution.report.iterations <= 2 + steps * 13 / 10);
        assert_near(&renumbering.back(1, &solution.x).unwrap().to_vec().unwrap(), &x[rows]);
    });
}
