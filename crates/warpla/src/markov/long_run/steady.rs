//! The long run of a chain that may have several bottom components.

use std::borrow::Cow;

use super::absorption::{Earned, total};
use super::topological::TransientSet;
use super::{distributed, range, within_tolerance};
use crate::markov::answer::{ROUNDING, SMALLEST, Tolerance};
use crate::markov::graph::Graph;
use crate::markov::linear::{self, Extractor};
use crate::markov::states::States;
use crate::markov::values::{PerState, Worst};
use crate::markov::{Answer, Query};
use crate::primitives::Compensated;
use crate::{Array, Result, cpu, interrupt};

/// The errors of the components and of the transient set add up. Each of the two stages gets this
/// fraction of the tolerance, which leaves a tenth for rounding.
const TOLERANCE_PER_STAGE: f64 = 0.45;

/// The states that matter to a query, split into bottom components and transient states.
struct Structure<'a> {
    graph: &'a Graph<'a>,
    components: Vec<Vec<u32>>,
    /// Left empty if there is one component, since the chain then ends there with probability one.
    transient: States,
}

impl<'a> Structure<'a> {
    fn new(query: Query, graph: &'a Graph<'a>) -> Result<Self> {
        let start = &query.chain.start;
        let states = query.chain.states();
        let mut transient = States::none(states)?;
        let live = query.live_states(graph, &transient)?;
        let has_origin = start.states.len() == 1 && !query.wants_all_states;
        let components =
            graph.bottom_components(&live, has_origin.then(|| start.states[0] as usize))?;
        if components.len() > 1 {
            let recurrent = components.iter().flatten().map(|&state| state as usize);
            transient = live.without(&States::of(states, recurrent)?);
        }
        Ok(Self { graph, components, transient })
    }

    fn for_a_stage<'q>(&self, query: Query<'q>) -> Query<'q> {
        let share = if self.components.len() == 1 { 1.0 } else { TOLERANCE_PER_STAGE };
        Query { tolerance: query.tolerance.scaled(share), ..query }
    }

    /// Each component's long-run average.
    fn averages(&self, query: Query, values: &[f64]) -> Result<Vec<Answer>> {
        let mut extractor = Extractor::new(self.graph)?;
        cpu::collect(self.components.iter().enumerate().map(|(number, members)| {
            interrupt::check_at(number)?;
            let value_of = |member: usize| values[members[member] as usize];
            let (least, most) = match members.len() {
                1 => (value_of(0), value_of(0)),
                len => range(len, value_of),
            };
            if least == most {
                return Ok(Answer::exact(least));
            }
            let own = match members.len() == values.len() {
                true => Cow::from(values),
                false => cpu::tabulate(members.len(), value_of)?.into(),
            };
            Ok(linear::average(query, &extractor.component(members)?, &own)?.within(least, most))
        }))
    }

    /// Weights each component's answer by the probability of ending there.
    fn weighted(&self, query: Query, each: &[Answer]) -> Result<Answer<PerState>> {
        let mut owners = cpu::filled(if each.len() > 1 { query.chain.states() } else { 0 }, None)?;
        for (members, number) in self.components.iter().zip(0u32..).filter(|_| each.len() > 1) {
            members.iter().for_each(|&state| owners[state as usize] = Some(number));
        }
        let weighted = |query, of: fn(&Answer) -> f64| match range(each.len(), |k| of(&each[k])) {
            (least, most) if least == most => Answer::of_graph(query, |_| least),
            (least, most) => {
                let value_of =
                    |state: usize| owners[state].map_or(0.0, |number| of(&each[number as usize]));
                let answer = total(query, (self.graph, &self.transient), Earned::OnExit, value_of)?;
                Ok(answer.all_within(least, most))
            }
        };
        let mean = each.iter().fold(weighted(query, |answer| answer.value)?, Answer::merge_work);
        let value = mean.value.at_start;
        // The error inherited from the components is at most their largest absolute error.
        let mut inherited = each.iter().map(|own| own.error).fold(0.0, f64::max);
        // If that is too coarse, weight the errors by the same probabilities as the values.
        if !query.wants_all_states && each.len() > 1 && inherited > query.tolerance.allows(value) {
            let tolerance = Tolerance { rtol: 0.05, atol: 0.05 * query.tolerance.allows(value) };
            let errors = weighted(Query { tolerance, ..query }, |answer| answer.error)?;
            inherited = inherited.min(errors.value.at_start + errors.error);
        }
        Ok(Answer { error: mean.error + inherited, ..mean })
    }
}

/// The long-run average Σ π(i) values(i).
pub(in crate::markov) fn average(query: Query, values: &[f64]) -> Result<Answer<PerState>> {
    if !query.chain.group().is_alone() {
        return distributed::average(query, values).map(Answer::for_start_alone);
    }
    let (least, most) = range(values.len(), |k| values[k]);
    let query = Query { tolerance: query.tolerance.for_rewards(least, most), ..query };
    query.chain.with_graph(|graph| {
        let structure = Structure::new(query, graph)?;
        within_tolerance(query, |own, _| {
            let own = structure.for_a_stage(own);
            let answer = structure.weighted(own, &structure.averages(own, values)?)?;
            // The error of all states is that of the largest value. Each stage has seen to the others.
            let PerState { at_start, values, .. } = &answer.value;
            let value =
                values.iter().fold(*at_start, |a, &b| if b.abs() > a.abs() { b } else { a });
            let allowed = query.tolerance.allows(value).max(SMALLEST * most.max(-least));
            let worst = Worst { value, error: answer.error, allowed };
            Ok((answer, worst))
        })
    })
}

/// Each component's stationary distribution, times the probability of ending there.
pub(in crate::markov) fn distribution(query: Query) -> Result<Answer<Array<f64>>> {
    if !query.chain.group().is_alone() {
        return distributed::distribution(query);
    }
    let chain = query.chain;
    let mut answer = chain.with_graph(|graph| {
        let structure = Structure::new(query, graph)?;
        let own = structure.for_a_stage(query);
        let mut extractor = Extractor::new(graph)?;
        if let [members] = &structure.components[..]
            && members.len() == chain.states()
            && members.len() > 1
        {
            return linear::distribution(own, &extractor.component(members)?);
        }

        // First find the probability that each recurrent state is the first one entered.
        let mut answer = Answer::exact(cpu::zeros::<f64>(chain.states())?);
        match &structure.components[..] {
            [members] => answer.value[members[0] as usize] = 1.0,
            _ => chain.start.iter().for_each(|(state, mass)| answer.value[state] = mass),
        }
        if !structure.transient.is_empty() {
            let drained =
                TransientSet::new(graph, &structure.transient)?.drain(own, &mut answer.value)?;
            answer = Answer { error: drained.error, ..answer.merge_work(&drained) };
        }
        for members in structure.components.iter().filter(|members| members.len() > 1) {
            let weight =
                Compensated::sum(members.iter().map(|&state| answer.value[state as usize]));
            let stationary = linear::distribution(own, &extractor.component(members)?)?;
            for (&state, probability) in members.iter().zip(&stationary.value) {
                answer.value[state as usize] = weight * probability;
            }
            // The weight has two roundings, and the product one.
            answer.error += weight * (stationary.error + 3.0 * ROUNDING);
            answer = answer.merge_work(&stationary);
        }
        Ok(answer)
    })?;
    if answer.error > query.tolerance.allows(1.0) {
        return Err(query.tolerance.missed(1.0, answer.error));
    }
    let values = std::mem::take(&mut answer.value);
    Ok(answer.with(Array::from(values).into_device(chain.device())?, answer.error))
}
