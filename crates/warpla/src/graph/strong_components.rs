//! Strongly connected components in topological order, by Tarjan's depth-first search (1972).

use super::{Adjacency, VertexSet};
use crate::{Result, cpu, interrupt};

const UNSEEN: u32 = 0;
/// Outside the set, or in a component that is complete.
const CLOSED: u32 = u32::MAX;

/// Some strongly connected components. No edge leads from one to a later one.
pub(crate) struct StrongComponents {
    vertices: Vec<u32>,
    /// Where each starts among them, and then their number.
    starts: Vec<u32>,
}

/// A vertex on the path of the search.
struct Frame {
    vertex: u32,
    /// Its position among the open vertices, counted from 1.
    position: u32,
    /// Where its neighbours start among those that are pending.
    first_pending: usize,
}

impl StrongComponents {
    /// Of the subgraph on a set.
    pub fn new(graph: impl Adjacency, within: &VertexSet) -> Result<Self> {
        let mut found = Self { vertices: Vec::new(), starts: vec![0] };
        // For an open vertex, the lowest position that it is known to reach.
        let mut lowest = cpu::tabulate(within.limit, |vertex| match within.contains(vertex) {
            true => UNSEEN,
            false => CLOSED,
        })?;
        let mut open = Vec::<u32>::new();
        let mut path = Vec::<Frame>::new();
        let mut pending = Vec::<u32>::new();
        let mut entered = 0;
        // Chains mostly lead to higher numbers, so from this end the paths stay short.
        let mut roots = within.iter().rev();
        loop {
            let next = match path.last() {
                None => match roots.next() {
                    Some(root) => root,
                    None => return Ok(found),
                },
                Some(frame) if pending.len() > frame.first_pending => {
                    pending.pop().expect("there is one") as usize
                }
                Some(&Frame { vertex, position, .. }) => {
                    path.pop();
                    if lowest[vertex as usize] == position {
                        let component = &mut open[position as usize - 1..];
                        component.iter().for_each(|&member| lowest[member as usize] = CLOSED);
                        component.sort_unstable();
                        cpu::extend(&mut found.vertices, open.drain(position as usize - 1..))?;
                        cpu::push(&mut found.starts, found.vertices.len() as u32)?;
                    }
                    vertex as usize
                }
            };
            if lowest[next] != UNSEEN {
                if let Some(frame) = path.last() {
                    let own = frame.vertex as usize;
                    lowest[own] = lowest[own].min(lowest[next]);
                }
                continue;
            }
            entered += 1;
            interrupt::check_at(entered)?;
            cpu::push(&mut open, next as u32)?;
            let position = open.len() as u32;
            let first_pending = pending.len();
            cpu::push(&mut path, Frame { vertex: next as u32, position, first_pending })?;
            let mut least = position;
            let mut listed = Ok(());
            graph.for_each_neighbour(next, |other| match lowest[other] {
                UNSEEN if listed.is_ok() => listed = cpu::push(&mut pending, other as u32),
                reached => least = least.min(reached),
            });
            listed?;
            lowest[next] = least;
        }
    }

    /// For a set that is known to be strongly connected.
    pub fn single(set: &VertexSet) -> Result<Self> {
        let vertices = set.members()?;
        Ok(Self { starts: vec![0, vertices.len() as u32], vertices })
    }

    /// Each component's vertices, in rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &[u32]> {
        self.starts.windows(2).map(|ends| &self.vertices[ends[0] as usize..ends[1] as usize])
    }
}
