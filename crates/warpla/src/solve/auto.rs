//! What `auto` means: the cheapest strategy that should work, and ever stronger ones to fall back on.

use super::options::{SolveOptions, Source};
use super::problem::Problem;
use crate::precond::Sample;
use crate::sparse::CheckedMatrix;
use crate::{
    AmgOptions, Device, Error, IluOptions, Method, Ordering, Precision, PreconditionerConfig,
    Result, Scalar,
};

/// The multiplications that one ILUT may take: some seconds, and more for a large matrix.
const WORK: usize = 6_000_000_000;
const WORK_PER_ENTRY: usize = 500;

/// Below this size any strategy takes milliseconds, and the ILUs are the more robust.
const LEAST_ROWS_FOR_MULTIGRID: usize = 20_000;

/// A method with its preconditioner.
#[derive(Clone)]
pub(super) struct Strategy<T: Scalar> {
    /// `Auto` waits for the preconditioner: see [`method_for`].
    pub method: Method,
    pub preconditioner: Source<T>,
    pub effort: Effort,
}

/// What it takes to set a strategy up.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Effort {
    /// ILU(0), or whatever the caller has named.
    Plain,
    Multigrid,
    Threshold,
    /// Factors with no limit on their fill.
    NearlyComplete,
}

/// Multigrid's part among the strategies. It is decided once, and holds for new values too.
#[derive(Clone)]
pub(super) struct Multigrid {
    options: AmgOptions,
    /// Whether it comes before ILU(0), or only once that has stalled.
    is_first: bool,
}

/// Multigrid's part, if the choice is left to `auto` and the matrix is of a kind that it suits: a
/// mesh on which a constant is nearly a null vector.
pub(super) fn multigrid<T: Scalar>(
    options: &SolveOptions<T>,
    problem: &Problem<T>,
) -> Result<Option<Multigrid>> {
    let is_candidate = |a: &&CheckedMatrix<T>| {
        let is_large = a.group.is_alone() && a.size() >= LEAST_ROWS_FOR_MULTIGRID;
        is_large && a.properties.full_diagonal && !a.properties.weak_diagonal
    };
    let Some(a) =
        problem.matrix().filter(is_candidate).filter(|_| options.preconditioner.0.is_auto())
    else {
        return Ok(None);
    };
    let csr = a.csr()?;
    let sample = Sample::of(&csr)?;
    // A mass term bounds the steps, whatever the size. Row sums only show it if a constant is a null
    // vector without it, which rotations and a caller's own near-null space put in doubt.
    let is_constant_null = a.modes().is_none_or(|modes| modes.holds_constant(a.block_size()));
    let most_steps = if is_constant_null { 5.0 / sample.excess().sqrt() } else { f64::INFINITY };
    let break_even = break_even_steps(a);
    let Some(dimension) =
        (most_steps > break_even).then(|| sample.dimension(&csr)).transpose()?.flatten()
    else {
        return Ok(None);
    };
    let options = AmgOptions::new().decided(a, &sample)?;
    let nodes = (a.size() / options.node_size()) as f64;
    // ILU(0) takes 1.7 steps for each cell along the side of an even grid. The factor for uneven
    // couplings is fitted to log-normal rock, for which it is 1.5 and 3.7.
    let steps = 1.7 * nodes.powf(1.0 / dimension as f64) * sample.spread().powf(1.0 / 6.0);
    // On a line, ILU(0) in the natural order is exact. Central differences of a strong flow give
    // positive couplings, which no simple smoother damps.
    let is_line = dimension == 1 && a.device() == Device::CPU;
    let is_central = !a.properties.hermitian && sample.has_positive_couplings();
    Ok(Some(Multigrid { options, is_first: steps > break_even && !is_line && !is_central }))
}

/// The steps with ILU(0) that take as long as multigrid's set-up and solve, as measured.
fn break_even_steps<T: Scalar>(a: &CheckedMatrix<T>) -> f64 {
    // On 5- and 7-point grids ILU(0) has two colours, and a step then costs less than a product.
    let has_two_colours = a.nnz() <= 7 * a.size();
    let definite = match (a.device() == Device::CPU, has_two_colours) {
        (true, true) => 200.0,
        (true, false) => 60.0,
        (false, true) => 300.0,
        (false, false) => 120.0,
    };
    // Convection speeds ILU up, and makes the coarse levels denser.
    if a.properties.hermitian { definite } else { 2.0 * definite }
}

/// What to try, in turn.
pub(super) fn strategies<T: Scalar>(
    options: &SolveOptions<T>,
    problem: &Problem<T>,
    multigrid: Option<&Multigrid>,
) -> Vec<Strategy<T>> {
    let given = &options.preconditioner.0;
    let plain = |method, preconditioner| Strategy { method, preconditioner, effort: Effort::Plain };
    let mut all = match problem.matrix() {
        // The factors of a matrix that is plainly indefinite would be so too.
        Some(a) if given.is_auto() && options.method == Method::Minres && !a.suits_cg => {
            vec![plain(Method::Minres, Source::Config(PreconditionerConfig::named("none")))]
        }
        Some(a) if given.is_auto() => {
            let mut all = ever_stronger(a, options.method).to_vec();
            if let Some(Multigrid { options, is_first }) = multigrid {
                let preconditioner = Source::Config(options.into());
                let strategy =
                    Strategy { method: Method::Auto, preconditioner, effort: Effort::Multigrid };
                all.insert(if *is_first { 0 } else { 1 }, strategy);
            }
            all
        }
        Some(_) if !given.is_custom() && options.method == Method::Auto => {
            vec![plain(Method::Auto, given.clone()), plain(Method::Gmres, given.clone())]
        }
        // Nothing is known of a caller's own code, and only GMRES needs nothing.
        _ => vec![plain(Method::Gmres, given.clone())],
    };
    if options.method != Method::Auto {
        all.iter_mut().for_each(|strategy| strategy.method = options.method);
    }
    all
}

fn ever_stronger<T: Scalar>(a: &CheckedMatrix<T>, named: Method) -> [Strategy<T>; 4] {
    let ilut = |fill: usize, drop_tol| {
        IluOptions::ilut()
            .fill(fill)
            .drop_tol(drop_tol)
            .precision(Precision::Full)
            .most_work(WORK + WORK_PER_ENTRY * a.nnz())
    };
    let mean_row = a.nnz().div_ceil(a.size().max(1));
    let for_threshold = if a.suits_cg { Method::Auto } else { Method::Gmres };
    // These come ever closer to a direct solve. Unless CG or MINRES is asked for, they may pivot.
    let nearly_complete = |drop_tol| {
        ilut(a.size(), drop_tol)
            .ordering(Ordering::MinimumDegree)
            .symmetric((!named.needs_symmetry()).then_some(false))
            .enhanced(true)
            .compensation(0.0)
    };
    [
        (Method::Auto, IluOptions::new(), Effort::Plain),
        (for_threshold, ilut(20 + 4 * mean_row, 1e-4), Effort::Threshold),
        (Method::Gmres, nearly_complete(1e-7), Effort::NearlyComplete),
        (Method::Gmres, nearly_complete(0.0), Effort::NearlyComplete),
    ]
    .map(|(method, ilu, effort)| Strategy {
        method,
        preconditioner: Source::Config(ilu.into()),
        effort,
    })
}

/// Never `Auto`.
pub(super) fn method_for(method: Method, is_definite: bool) -> Method {
    match method {
        Method::Auto if is_definite => Method::Cg,
        Method::Auto => Method::BiCgStab,
        named => named,
    }
}

/// The steps in which a strategy must gain a digit, or count as stagnant. A grid in two dimensions
/// may need √n. A GPU waits longer, because its steps are so much cheaper than an ILUT.
pub(super) fn stagnation_window(rows: usize, device: Device) -> usize {
    150 + rows.isqrt() * if device == Device::CPU { 1 } else { 3 }
}

/// The window is this many times as long where giving up leads to nothing stronger.
pub(super) const LAST_WINDOW_FACTOR: usize = 10;

impl Effort {
    /// Whether the next strategy could succeed, if this one's first set-up has failed like this.
    pub fn yields_after(self, error: &Error) -> bool {
        match error {
            Error::ZeroPivot { .. } => true,
            Error::TooMuchFill { .. } | Error::OutOfMemory { .. } => self == Self::Multigrid,
            _ => false,
        }
    }

    /// A strategy's own window. A cycle costs about as much as three steps with ILU(0).
    pub fn window(self, usual: usize) -> usize {
        if self == Self::Multigrid { usual / 3 } else { usual }
    }

    /// The share of the tolerance that a strategy aims at. Only ill-conditioned systems reach the
    /// nearly complete factors, with which three more digits cost a step or two.
    pub fn overshoot(self) -> f64 {
        if self == Self::NearlyComplete { 1e-3 } else { 1.0 }
    }
}
