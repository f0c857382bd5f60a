//! The Krylov solves of iterative refinement, on the chain's device.

use std::cell::{Cell, OnceCell};
use std::sync::Arc;

use super::bordered::Bordered;
use super::direction::Direction;
use super::multilevel::{Cycle, Hierarchy};
use crate::krylov::{self, Goal, Limits, Stepper, Tolerance, Watchers};
use crate::markov::compact::Compact;
use crate::markov::long_run::Graph;
use crate::markov::long_run::part::Part;
use crate::markov::{Kind, Query};
use crate::operator::FusedOperator;
use crate::{Array, Jacobi, Method, Result, View, cpu};

/// The smallest ratio of residuals that one solve aims at. Rounding may keep a stiff system from
/// reaching less.
const DEEPEST: f64 = 1e-8;
/// A solve aims this much lower than needed, since it reduces the 2-norm and the bounds use others.
const MARGIN: f64 = 0.1;
/// The largest ratio of residuals that one solve aims at.
const SHALLOWEST: f64 = 0.03;
const RESTART: usize = 40;

/// A Krylov method with its preconditioner and its limits.
#[derive(Clone, Copy)]
pub(in crate::markov::long_run) struct Strategy {
    pub method: Method,
    /// If false the preconditioner is Jacobi, which needs no copy of the matrix in CSR.
    pub is_multilevel: bool,
    /// The stagnation window: the steps in which it must gain a digit.
    pub window: usize,
    /// The most rounds of refinement for one vector.
    pub rounds: usize,
}

/// What the strategies on one part share.
pub(super) struct Systems<'a> {
    pub query: Query<'a>,
    pub part: &'a Part<'a>,
    hierarchy: OnceCell<Hierarchy>,
    pub steps: Cell<usize>,
}

pub(super) struct System<'a> {
    stepper: Stepper<f64>,
    bordered: Arc<Bordered>,
    pub strategy: Strategy,
    systems: &'a Systems<'a>,
    /// Whether the latest solve met its tolerance, by the method's own estimate of the residual.
    has_converged: bool,
    /// The consecutive rounds that have hardly reduced the error.
    idle_rounds: usize,
}

impl<'a> Systems<'a> {
    pub fn new(query: Query<'a>, part: &'a Part<'a>) -> Self {
        Self { query, part, hierarchy: OnceCell::new(), steps: 0.into() }
    }

    fn hierarchy(&self) -> Result<&Hierarchy> {
        if let Some(hierarchy) = self.hierarchy.get() {
            return Ok(hierarchy);
        }
        let hierarchy = Hierarchy::new(self.part)?;
        Ok(self.hierarchy.get_or_init(|| hierarchy))
    }

    pub fn open(&self, direction: Direction, strategy: Strategy) -> Result<System<'_>> {
        let part = self.part;
        let size = self.part.len();
        let device = self.query.chain.device();
        let total_rates = cpu::tabulate(size, |member| part.total_rate(member))?;
        let generator = generator(self.query, part, direction, &total_rates)?;
        let preconditioner: Arc<dyn FusedOperator<f64>> = match strategy.is_multilevel && size > 0 {
            true => Arc::new(Cycle::new(self.hierarchy()?, direction, device)?),
            false => Arc::new(Jacobi::of_blocks(Array::from(total_rates).into_device(device)?, 1)?),
        };
        let ones = Array::from(cpu::tabulate(size, |_| 1.0)?).into_device(device)?;
        let start = part.start.as_vector(device, size, |_| true)?;
        let border = if direction == Direction::Backward { [ones, start] } else { [start, ones] };
        let bordered = Arc::new(Bordered::new(generator, &*preconditioner, border)?);
        let matrix = bordered.clone();
        let system = krylov::System {
            matrix,
            preconditioner,
            size,
            device,
            reduction: None,
            group: part.group.clone(),
        };
        let stepper = Stepper::new(system, strategy.method, RESTART, 1)?;
        Ok(System {
            stepper,
            bordered,
            strategy,
            systems: self,
            has_converged: true,
            idle_rounds: 0,
        })
    }
}

impl System<'_> {
    /// Solves for a correction that leaves the fraction `share` of the residual, within the limits
    /// of one round.
    pub fn solve(&mut self, residual: &[f64], share: f64) -> Result<Vec<f64>> {
        let b = View::from(residual).to_device(self.stepper.device())?;
        let b_norm = self.systems.part.group.norm(b.view())?;
        let reduction = (MARGIN * share).clamp(DEEPEST, SHALLOWEST);
        let mut history = Vec::new();
        let goal = Goal {
            b: b.view(),
            x0: None,
            history: &mut history,
            limits: Limits {
                tolerance: Tolerance::strict::<f64>(b_norm, reduction * b_norm),
                most_iterations: 20 * self.strategy.window,
                window: Some(self.strategy.window),
                ends_at_window: true,
                overshoot: 1.0,
            },
            wants_last: true,
        };
        // The estimate suffices, as the next round starts from a truer residual than the driver's.
        let callback = &mut |_, estimate: f64| {
            (self.systems.query.progress)(estimate.ln() / reduction.ln());
            estimate <= reduction
        };
        let watchers = Watchers {
            is_too_slow: &mut |_, _| Ok(false),
            callback,
            observer: None,
            is_solvable: &mut |_, _| Ok(None),
        };
        self.systems.part.group.forget_stop();
        let ending = krylov::iterate(&mut self.stepper, vec![goal], watchers)?.remove(0);
        self.systems.steps.update(|steps| steps + history.len() - 1);
        self.has_converged =
            matches!(ending.reason, crate::Reason::Converged | crate::Reason::Callback);
        self.bordered.unfold(&ending.x)
    }

    /// `gain` is the error after the latest round, divided by the least error before it.
    ///
    /// In a nearly completely decomposable chain a correction can be huge, and its rounding errors
    /// may exceed the old error. So a solve that converged gets another round even without a gain.
    pub fn is_worth_another_round(&mut self, gain: f64) -> bool {
        self.idle_rounds = if gain < 0.3 { 0 } else { self.idle_rounds + 1 };
        let goes_on =
            self.idle_rounds < 4 && (self.has_converged && gain.is_finite() || gain < 1e-3);
        if !goes_on {
            self.idle_rounds = 0;
        }
        goes_on
    }
}

/// −A or −Aᵀ on the chain's device. `totals` holds the total rates. For a DTMC, −A is P − I.
fn generator(query: Query, part: &Part, direction: Direction, totals: &[f64]) -> Result<Compact> {
    let device = query.chain.device();
    if part.is_whole() && query.chain.kind == Kind::Ctmc {
        return match direction {
            Direction::Backward => part.graph.outgoing.on(device),
            Direction::Forward => query.chain.incoming.on(device),
        };
    }
    let diagonal = cpu::tabulate(totals.len(), |member| -totals[member])?;
    if part.is_whole() {
        let Graph { incoming, outgoing } = part.graph;
        let other = if direction == Direction::Forward { outgoing } else { incoming };
        return other.transposed_with(&diagonal)?.on(device);
    }
    // A packer takes entries column by column, and those are the rows of the other direction.
    let other =
        if direction == Direction::Forward { Direction::Backward } else { Direction::Forward };
    let matrix = Compact::of_columns(&part.group, &diagonal, |columns, packer| {
        for column in columns {
            other.for_each_in_row(part, column, |row, rate| {
                packer.push(row as u32, column as u32, rate)
            });
        }
    });
    matrix?.on(device)
}
