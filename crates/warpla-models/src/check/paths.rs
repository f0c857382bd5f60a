//! The probabilities of paths, and of being in a set in the long run.
//!
//! Where a probability is compared, the graph tells whether it is exactly 0 or 1, or strictly between.

use warpla::Result;
use warpla::internal::listed;
use warpla::markov::{Chain, Kind, Measure};

use super::interval::Interval;
use super::{At, Checker, Question, complement};
use crate::operator::Operator;
use crate::syntax::{Limit, Span, Until};
use crate::text::Place;

/// The probabilities nearest to 0 and to 1. They stand for any that is not exactly that.
const POSITIVE: f64 = f64::from_bits(1);
const BELOW_ONE: f64 = 1.0 - f64::EPSILON / 2.0;

/// The sets of an until, on a chain that is the model's own or an unfolding of it.
pub struct Paths<'a> {
    pub chain: &'a Chain,
    pub left: &'a [bool],
    pub right: &'a [bool],
}

/// Narrows a probability by whether a path can have the property, and whether one can fail it. Either may
/// be unknown.
fn narrowed(own: Interval, can_hold: Option<bool>, can_fail: Option<bool>) -> Interval {
    match (can_hold, can_fail) {
        (Some(false), _) => 0.0.into(),
        (_, Some(false)) => 1.0.into(),
        _ => own.within(can_hold.map_or(0.0, |_| POSITIVE), can_fail.map_or(1.0, |_| BELOW_ONE)),
    }
}

impl Checker<'_> {
    pub(super) fn next(&self, target: &[bool], at: At) -> Result<Vec<Interval>> {
        let space = self.space;
        let of_state = |state| {
            let (mut inside, mut outside, mut terms) = (0.0, 0.0, 0.0);
            space.for_each_move(state, None, |other, weight, _| {
                *if target[other] { &mut inside } else { &mut outside } += weight;
                terms += 1.0;
            });
            // Both sums are rounded once for each term.
            let value = inside / (inside + outside);
            narrowed(
                Interval::around(value, (terms + 1.0) * f64::EPSILON * value),
                Some(inside > 0.0),
                Some(outside > 0.0),
            )
        };
        if let At::State(state) = at { Ok(vec![of_state(state)]) } else { space.tabulate(of_state) }
    }

    pub(super) fn steady(&self, set: &[bool], at: At, is_compared: bool) -> Result<Vec<Interval>> {
        let mut shares = self.ask(self.chain, at, Question::Steady(Measure::target(set)), 1.0)?;
        if is_compared {
            let query = self.chain.query();
            // A set has no share if every path ends among the states that cannot reach it.
            let may_recur = |set: &[bool]| {
                let may_escape =
                    query.can_reach(&complement(&query.can_reach(set, None)?)?[..], None)?;
                query.can_reach(&complement(&may_escape)?[..], None)
            };
            let [inside, outside] = [may_recur(set)?, may_recur(&complement(set)?)?];
            for (place, state) in at.states(set.len()) {
                shares[place] = narrowed(shares[place], Some(inside[state]), Some(outside[state]));
            }
        }
        Ok(shares)
    }

    /// The ends of a span. If it counts, they are whole and belong to it.
    pub(super) fn ends(&self, span: &Span, counts: bool) -> Result<[f64; 2]> {
        let end = |limit: &Option<Limit>, default: f64, whole: fn(f64, bool) -> f64| {
            let Some(Limit { value: node, is_strict }) = limit else { return Ok(default) };
            match self.number(node)? {
                value if value < 0.0 => {
                    Err(node.place.error(format!("a bound must be at least 0, not {value}")))
                }
                value => Ok(if counts { whole(value, *is_strict) } else { value }),
            }
        };
        let from =
            end(
                &span.from,
                0.0,
                |value, is_strict| if is_strict { value.floor() + 1.0 } else { value.ceil() },
            )?;
        let to = end(&span.to, f64::INFINITY, |value, is_strict| {
            if is_strict { value.ceil() - 1.0 } else { value.floor() }
        })?;
        Ok([from, to])
    }

    pub(super) fn until(
        &self,
        until: &Until,
        place: &Place,
        at: At,
        is_compared: bool,
    ) -> Result<Vec<Interval>> {
        let Until { left, right, is_weak, limits } = until;
        let span = self.ends(&limits.time, self.chain.kind() == Kind::Dtmc)?;
        if span[0] > span[1] {
            return Err(place.error("the interval of time is empty"));
        }
        let [mut left, mut right] = [self.set(left)?, self.set(right)?];
        // A weak until fails where both sets do, unless the right one has held before.
        let is_negated = *is_weak && (span[0] > 0.0 || limits.reward.is_some());
        if is_negated {
            let neither = listed(left.iter().zip(&right).map(|(left, right)| !left && !right))?;
            (left, right) = (complement(&right)?, neither);
        }
        let paths = Paths { chain: self.chain, left: &left, right: &right };
        let mut values = match &limits.reward {
            Some(bound) => self.within_reward(paths, (bound, place), (span, at), is_compared)?,
            None if *is_weak && !is_negated => self.weakly(paths, span[1], at, is_compared)?,
            None => self.reach(paths, span, at, is_compared)?,
        };
        if is_negated {
            let minus =
                |own| Interval::of_two(Operator::Subtract, 1.0.into(), own).within(0.0, 1.0);
            values.iter_mut().for_each(|own| *own = minus(*own));
        }
        Ok(values)
    }

    pub(super) fn reach(
        &self,
        paths: Paths,
        span: [f64; 2],
        at: At,
        is_compared: bool,
    ) -> Result<Vec<Interval>> {
        let Paths { chain, left, right: target } = paths;
        let avoid = &complement(left)?[..];
        let mut values = self.ask(chain, at, Question::Reach { target, avoid, span }, 1.0)?;
        if !is_compared || span[0] > 0.0 {
            values.iter_mut().for_each(|own| *own = own.within(0.0, 1.0));
            return Ok(values);
        }
        let can_hold = chain.query().can_reach(target, Some(avoid.into()))?;
        let can_fail = chain.query().can_reach(&complement(&can_hold)?[..], Some(target.into()))?;
        let is_continuous = chain.kind() == Kind::Ctmc;
        for (place, state) in at.states(target.len()) {
            let (can_hold, can_fail) = match span[1] {
                _ if target[state] => (Some(true), Some(false)),
                f64::INFINITY => (Some(can_hold[state]), Some(can_fail[state])),
                0.0 => (Some(false), Some(true)),
                _ if is_continuous => (Some(can_hold[state]), Some(true)),
                // Whether the steps suffice is left to the numbers.
                _ => (
                    Some(false).filter(|_| !can_hold[state]),
                    Some(true).filter(|_| can_fail[state]),
                ),
            };
            values[place] = narrowed(values[place], can_hold, can_fail);
        }
        Ok(values)
    }

    /// The left set holds until the right one does, or up to this time. Neither way subtracts, so a small
    /// probability keeps its digits.
    fn weakly(
        &self,
        Paths { chain, left, right }: Paths,
        time: f64,
        at: At,
        is_compared: bool,
    ) -> Result<Vec<Interval>> {
        let neither = &listed(left.iter().zip(right).map(|(left, right)| !left && !right))?[..];
        let can_fail = chain.query().can_reach(neither, Some(right.into()))?;
        if time == f64::INFINITY {
            return self.reach(
                Paths { chain, left, right: &complement(&can_fail)? },
                [0.0, time],
                at,
                is_compared,
            );
        }
        let only_left = &listed(left.iter().zip(right).map(|(left, right)| *left && !right))?;
        let mut values =
            self.reach(Paths { chain, left: only_left, right: only_left }, [time; 2], at, false)?;
        let reached = self.reach(Paths { chain, left, right }, [0.0, time], at, false)?;
        for (place, state) in at.states(left.len()) {
            let sum = Interval::of_two(Operator::Add, values[place], reached[place]);
            let is_sure = chain.kind() == Kind::Ctmc && time > 0.0;
            let can_hold = Some(!neither[state]).filter(|&can_hold| is_sure || !can_hold);
            values[place] = narrowed(
                sum,
                can_hold,
                Some(can_fail[state]).filter(|&can_fail| is_sure || !can_fail),
            );
        }
        Ok(values)
    }
}
