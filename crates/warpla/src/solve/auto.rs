//! What `auto` means: the strategy that should be the cheapest, and stronger ones to fall back on.
//!
//! This is the whole policy. [`Referee`](super::referee::Referee) supplies the predicted times. It rests only on what all
//! ranks know alike.

use super::options::Source;
use super::referee::{Referee, is_quick_to_order};
use super::strategy::{Effort, Strategy};
use crate::precond::Sample;
use crate::sparse::{CheckedMatrix, Fields};
use crate::{
    AmgOptions, CprOptions, Device, DirectOptions, FieldSplitOptions, IluOptions, Method,
    Precision, PreconditionerConfig, Result, Scalar,
};

/// Below this size any strategy takes milliseconds, and multigrid is the least robust.
const LEAST_ROWS_FOR_MULTIGRID: usize = 20_000;
/// Up to this size, ordering a matrix for the direct solver takes hundredths of a second.
const MOST_ROWS_TO_ORDER_AT_ONCE: usize = 100_000;
/// The most unknowns in a cell that block ILU takes.
const LARGEST_CELL: usize = 16;
/// The steps that ILU(0) is taken to need on a hard matrix.
const STEPS_IF_HARD: f64 = 300.0;

/// The multiplications that one ILUT may take: some seconds, and more for a large matrix.
const WORK: usize = 6_000_000_000;
const WORK_PER_ENTRY: usize = 500;

/// The strategies to try in turn. The first is chosen for one right-hand side and these values.
pub(super) fn strategies<T: Scalar>(
    a: &CheckedMatrix<T>,
    method: Method,
    referee: &mut Referee,
) -> Result<Vec<Strategy<T>>> {
    let step = |config: PreconditionerConfig, effort, why| Strategy {
        method: Method::Auto,
        preconditioner: Source::Config(config),
        effort,
        why,
    };
    let direct = |why| step(DirectOptions::new().into(), Effort::Direct, why);
    let ilu = |why| step(IluOptions::new().into(), Effort::Plain, why);
    let last = direct("it is predicted to be quicker than going on, or nothing else is left");
    let mut all = vec![ilu(BY_DEFAULT), threshold_ilu(a), last];

    let csr = a.csr()?;
    let sample = Sample::of(a, csr.share())?;
    let is_large = a.size() >= LEAST_ROWS_FOR_MULTIGRID;
    let is_weak = a.whole.weak_diagonal || !a.whole.full_diagonal;
    let block = if a.has_block_size() { a.block_size() } else { sample.block_size() };
    let has_cells = (2..=LARGEST_CELL).contains(&block) && a.modes().is_none();
    let is_reservoir = has_cells && !a.whole.hermitian && sample.pressure(block).1;
    let saddle_point = || -> Result<bool> {
        let fields = if is_weak { Fields::of_saddle_point(&csr, &a.group)? } else { None };
        Ok(fields.is_some_and(|fields| fields.size_of(1) <= fields.size_of(0)))
    };

    let special = if is_large && is_reservoir {
        let why = "one unknown of each cell behaves like a pressure";
        Some(step(CprOptions::new().block_size(block).into(), Effort::Multigrid, why))
    } else if is_large && (a.fields().is_some() || saddle_point()?) {
        let why = "the matrix has fields, or is a saddle point";
        Some(step(FieldSplitOptions::new().into(), Effort::Multigrid, why))
    } else if a.whole.dense_row && !is_weak && (a.slowest_device != Device::CPU || a.suits_cg) {
        let why = "some rows are so dense that they would hold up an ILU";
        Some(step(PreconditionerConfig::named("jacobi"), Effort::Plain, why))
    } else if let Some((options, is_first)) = multigrid(a, &sample, is_large && !is_weak)? {
        let why = "the matrix is elliptic, and ILU(0) would take too many steps";
        let multigrid = step(options.into(), Effort::Multigrid, why);
        if !is_first {
            all.insert(1, multigrid.clone());
        }
        is_first.then_some(multigrid)
    } else {
        None
    };

    let is_hard = is_weak || sample.is_far_from_dominant(a.suits_cg);
    // On a GPU, or beside multigrid, ordering a large matrix would be much of a solve.
    let is_on_cpu = a.slowest_device == Device::CPU;
    let may_order = is_quick_to_order(a)
        || match &special {
            None => is_on_cpu || is_weak && a.size() <= MOST_ROWS_TO_ORDER_AT_ONCE,
            Some(_) => {
                is_on_cpu && is_weak && !is_reservoir && a.size() <= MOST_ROWS_TO_ORDER_AT_ONCE
            }
        };
    if let Some(special) = special {
        all[0] = ilu("the earlier choice has failed");
        all.insert(0, special);
    }
    if is_hard && may_order && method == Method::Auto && referee.direct_beats(a, STEPS_IF_HARD)? {
        all.pop();
        all.insert(0, direct("the matrix is hard to iterate on, and its factors are cheap"));
    }
    Ok(all)
}

const BY_DEFAULT: &str = "it is the cheapest choice that is likely to work";

/// Multigrid's options if the matrix suits it, and whether it comes before ILU(0). It must be a
/// mesh on which a constant is nearly a null vector.
fn multigrid<T: Scalar>(
    a: &CheckedMatrix<T>,
    sample: &Sample<T>,
    is_candidate: bool,
) -> Result<Option<(AmgOptions, bool)>> {
    // A mass term bounds the steps, whatever the size. Row sums only show it if a constant is a null
    // vector without it, which rotations and a caller's own near-null space put in doubt.
    let is_constant_null = a.modes().is_none_or(|modes| modes.holds_constant(a.block_size()));
    let most_steps = if is_constant_null { 5.0 / sample.excess().sqrt() } else { f64::INFINITY };
    let break_even = break_even_steps(a);
    if !is_candidate || most_steps <= break_even {
        return Ok(None);
    }
    let Some(dimension) = sample.dimension()? else { return Ok(None) };
    let options = AmgOptions::new().decided(a, sample)?;
    let nodes = (a.size() / options.node_size()) as f64;
    // ILU(0) takes 1.7 steps for each cell along the side of an even grid. The factor for uneven
    // couplings is fitted to log-normal rock, for which it is 1.5 and 3.7.
    // Layers and inclusions show only in the few rows at their borders, and count for half as much.
    let unevenness = sample.spread().max(sample.widest_spread().sqrt());
    let steps = 1.7 * nodes.powf(1.0 / dimension as f64) * unevenness.powf(1.0 / 6.0);
    // On a line, ILU(0) in the natural order is exact. Central differences of a strong flow give
    // positive couplings, which no simple smoother damps.
    let is_line = dimension == 1 && a.slowest_device == Device::CPU;
    let is_central = !a.whole.hermitian && sample.has_positive_couplings();
    Ok(Some((options, steps > break_even && !is_line && !is_central)))
}

/// The steps with ILU(0) that take as long as multigrid's set-up and solve, as measured.
fn break_even_steps<T: Scalar>(a: &CheckedMatrix<T>) -> f64 {
    // On 5- and 7-point grids ILU(0) has two colours, and a step then costs less than a product.
    let is_coloured = IluOptions::new().is_plain_and_coloured(a.nnz(), a.slowest_device);
    let has_two_colours = is_coloured && a.nnz() <= 7 * a.size();
    let definite = match (a.slowest_device == Device::CPU, has_two_colours) {
        (true, true) => 200.0,
        (true, false) => 60.0,
        (false, true) => 300.0,
        (false, false) => 120.0,
    };
    // Convection speeds ILU up, and makes the coarse levels denser.
    if a.whole.hermitian { definite } else { 2.0 * definite }
}

/// ILUT with moderate fill.
fn threshold_ilu<T: Scalar>(a: &CheckedMatrix<T>) -> Strategy<T> {
    let options = IluOptions::ilut()
        .precision(Precision::Full)
        .most_work(WORK + WORK_PER_ENTRY * a.nnz())
        .fill(20 + 4 * a.nnz().div_ceil(a.size().max(1)))
        .drop_tol(1e-4);
    Strategy {
        method: if a.suits_cg { Method::Auto } else { Method::Gmres },
        preconditioner: Source::Config(options.into()),
        effort: Effort::Threshold,
        why: "the earlier choices have stalled, and a direct solve is out of reach",
    }
}
