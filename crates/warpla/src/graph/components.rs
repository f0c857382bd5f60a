//! Bottom strongly connected components (BSCCs), which are those that no edge leaves.

use super::{Adjacency, VertexSet, Visited};
use crate::{Result, cpu, interrupt};

/// The BSCCs within a set that no edge leaves, each in rising order. `incoming` is the transpose
/// of `outgoing`, and `origin` is a vertex that reaches all of the set, if one is known.
///
/// Backward searches cover the set, each from a root that the earlier ones missed. No search can
/// enter a BSCC from outside, so each BSCC holds one root. Taken from last to first, a root is in a
/// BSCC unless it reaches one that was found already, and a forward search then lists that BSCC.
/// The time is linear, and the searches are parallel, unlike Tarjan's depth-first one.
pub(crate) fn bottom_components(
    outgoing: impl Adjacency,
    incoming: impl Adjacency,
    closed: &VertexSet,
    origin: Option<usize>,
) -> Result<Vec<Vec<u32>>> {
    let outside = closed.copy()?.complement();
    let covered = Visited::new(&outside)?;
    let mut roots = Vec::new();
    for vertex in origin.into_iter().chain(closed.iter().rev()) {
        if !covered.contains(vertex) {
            interrupt::check_at(roots.len())?;
            cpu::push(&mut roots, vertex)?;
            covered.search(incoming, [vertex], |_| Ok(()))?;
        }
    }
    if origin.is_some() && roots.len() == 1 {
        return Ok(vec![closed.members()?]);
    }
    let reaches_a_component = Visited::new(&outside)?;
    let in_a_component = Visited::new(&outside)?;
    let mut components = Vec::new();
    for &root in roots.iter().rev().filter(|&&root| !reaches_a_component.contains(root)) {
        interrupt::check_at(components.len())?;
        let mut members = Vec::new();
        in_a_component.search(outgoing, [root], |frontier| {
            cpu::extend(&mut members, frontier.iter().copied())
        })?;
        reaches_a_component.search(incoming, [root], |_| Ok(()))?;
        members.sort_unstable();
        cpu::push(&mut components, members)?;
    }
    Ok(components)
}
