//! The elimination tree of a symmetric pattern (Liu, 1990), and the lengths of its factor's columns
//! (Gilbert, Ng and Peyton, 1994). Both take about as long as a pass over the pattern.

use crate::sparse::pattern::HostPattern;
use crate::{Result, cpu, interrupt};

/// The parent of a root.
pub(crate) const NO_PARENT: u32 = u32::MAX;

/// The nodes are numbered in postorder, so each subtree is a range that ends with its root.
pub(crate) struct EliminationTree {
    /// Each node's vertex. This order has the same fill as the one that was given.
    pub vertices: Vec<u32>,
    pub parents: Vec<u32>,
    /// The unknowns in each node's column of the factor, its own included.
    pub lengths: Vec<u32>,
}

impl EliminationTree {
    /// For eliminating the vertices in this order, where each stands for `weight` unknowns.
    pub fn new(graph: HostPattern, order: &[u32], weight: impl Fn(u32) -> u32) -> Result<Self> {
        let parents = parents(graph, order)?;
        let new_of_old = postorder(&parents)?;
        let mut tree = Self {
            vertices: cpu::zeros(order.len())?,
            parents: cpu::filled(order.len(), NO_PARENT)?,
            lengths: Vec::new(),
        };
        for (old, &new) in new_of_old.iter().enumerate() {
            tree.vertices[new as usize] = order[old];
            if parents[old] != NO_PARENT {
                tree.parents[new as usize] = new_of_old[parents[old] as usize];
            }
        }
        tree.lengths = tree.count_columns(graph, weight)?;
        Ok(tree)
    }

    /// Row i of the factor is the union of the paths up to i from the row's entries in the matrix.
    /// Adding its weight at each entry, and subtracting it where two consecutive paths meet and
    /// above i, makes the sum over a subtree count each row that passes its root once.
    fn count_columns(&self, graph: HostPattern, weight: impl Fn(u32) -> u32) -> Result<Vec<u32>> {
        let size = self.vertices.len();
        let node_of = inverse(&self.vertices)?;
        let mut sums = cpu::zeros::<u32>(size)?;
        let mut latest_in_row = cpu::filled(size, NO_PARENT)?;
        // Links from each finished node towards its lowest unfinished ancestor.
        let mut links = cpu::listed(0..size as u32)?;
        for (node, &vertex) in self.vertices.iter().enumerate() {
            interrupt::check_at(node)?;
            let later = graph.row(vertex as usize).iter().copied();
            for other in
                later.filter(|&other| node_of[other as usize] > node as u32).chain([vertex])
            {
                sums[node] = sums[node].wrapping_add(weight(other));
                let earlier = std::mem::replace(&mut latest_in_row[other as usize], node as u32);
                if earlier != NO_PARENT {
                    let meeting = follow(&mut links, earlier as usize);
                    sums[meeting] = sums[meeting].wrapping_sub(weight(other));
                }
            }
            if self.parents[node] != NO_PARENT {
                let parent = self.parents[node] as usize;
                sums[parent] = sums[parent].wrapping_add(sums[node]).wrapping_sub(weight(vertex));
                links[node] = parent as u32;
            }
        }
        Ok(sums)
    }
}

/// The end of a chain of links, which is halved on the way.
fn follow(links: &mut [u32], mut node: usize) -> usize {
    while links[node] as usize != node {
        links[node] = links[links[node] as usize];
        node = links[node] as usize;
    }
    node
}

/// Each element's place in an order.
pub(crate) fn inverse(order: &[u32]) -> Result<Vec<u32>> {
    let mut places = cpu::zeros(order.len())?;
    (0..).zip(order).for_each(|(place, &element)| places[element as usize] = place);
    Ok(places)
}

fn parents(graph: HostPattern, order: &[u32]) -> Result<Vec<u32>> {
    let node_of = inverse(order)?;
    let mut parents = cpu::filled(order.len(), NO_PARENT)?;
    let mut ancestors = cpu::filled(order.len(), NO_PARENT)?;
    for (node, &vertex) in (0..).zip(order) {
        interrupt::check_at(node as usize)?;
        for &other in graph.row(vertex as usize) {
            let mut below = node_of[other as usize];
            while below < node {
                let above = std::mem::replace(&mut ancestors[below as usize], node);
                if above == NO_PARENT {
                    parents[below as usize] = node;
                }
                below = above;
            }
        }
    }
    Ok(parents)
}

/// Each node's place in the postorder that visits children in ascending order.
fn postorder(parents: &[u32]) -> Result<Vec<u32>> {
    let mut sizes = cpu::filled(parents.len(), 1)?;
    for (node, &parent) in parents.iter().enumerate().filter(|(_, parent)| **parent != NO_PARENT) {
        sizes[parent as usize] += sizes[node];
    }
    let mut places = cpu::zeros(parents.len())?;
    // Where the next child of each node, and the next root, must end.
    let mut ends = cpu::zeros::<u32>(parents.len())?;
    let mut end_of_roots = parents.len() as u32;
    for node in (0..parents.len()).rev() {
        let end = ends.get_mut(parents[node] as usize).unwrap_or(&mut end_of_roots);
        places[node] = *end - 1;
        *end -= sizes[node];
        ends[node] = places[node];
    }
    Ok(places)
}
