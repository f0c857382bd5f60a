//! The long run of an irreducible chain on several ranks.

use super::range;
use crate::markov::linear::{self, Part};
use crate::markov::{Answer, Chain, Query};
use crate::{Array, Result};

fn whole(chain: &Chain) -> Result<Part<'_>> {
    chain.host_graph()?.require_irreducible()?;
    Part::whole(chain)
}

pub(super) fn average(query: Query, values: &[f64]) -> Result<Answer> {
    let group = query.chain.group();
    let (least, most) = range(values.len(), |k| values[k]);
    let least = -group.largest(-least)?;
    let most = group.largest(most)?;
    if least == most {
        return Ok(Answer::exact(least));
    }
    let query = Query { tolerance: query.tolerance.for_rewards(least, most), ..query };
    Ok(linear::average(query, &whole(query.chain)?, values)?.within(least, most))
}

pub(super) fn distribution(query: Query) -> Result<Answer<Array<f64>>> {
    let mut answer = match query.chain.states() {
        1 => Answer::exact(vec![1.0; query.chain.local_states().len()]),
        _ => linear::distribution(query, &whole(query.chain)?)?,
    };
    let values = Array::from(std::mem::take(&mut answer.value));
    Ok(answer.with(values.into_device(query.chain.device())?, answer.error))
}
