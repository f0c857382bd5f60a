//! The graph that is ordered. Its vertices are groups of unknowns that are eliminated together.

use crate::graph::inverse;
use crate::sparse::Pattern;
use crate::sparse::csr::ROWS_PER_TASK;
use crate::sparse::pattern::{HostPattern, Piece};
use crate::{Result, cpu, interrupt};

pub(super) struct Quotient {
    /// Symmetric, and with a full diagonal.
    pub graph: Pattern,
    /// A row for each vertex, which lists its unknowns.
    pub members: Pattern,
}

impl Quotient {
    /// Each unknown has a group's label, which is below their number. The pattern is symmetric.
    pub fn new(pattern: HostPattern, labels: &[u32]) -> Result<Self> {
        let mut vertex_of_label = cpu::filled(labels.len(), None)?;
        let mut count = 0;
        let vertex_of = cpu::listed(labels.iter().map(|&label| {
            *vertex_of_label[label as usize].get_or_insert_with(|| {
                count += 1;
                count - 1
            })
        }))?;
        let members = Pattern::grouping(count as usize, || vertex_of.iter().copied().zip(0..))?;
        let groups = members.host();
        let pieces = cpu::try_map(cpu::ranges(0..groups.rows(), ROWS_PER_TASK), |vertices| {
            let mut piece = Piece::default();
            let mut neighbours = Vec::new();
            for vertex in vertices {
                cpu::push(&mut neighbours, vertex as u32)?;
                for &unknown in groups.row(vertex) {
                    let row = pattern.row(unknown as usize);
                    cpu::extend(&mut neighbours, row.iter().map(|&to| vertex_of[to as usize]))?;
                    neighbours.dedup();
                }
                neighbours.sort_unstable();
                neighbours.dedup();
                piece.push_row(neighbours.drain(..))?;
            }
            Ok(piece)
        })?;
        Ok(Self { graph: Pattern::of_pieces(pieces)?, members })
    }

    pub fn weight(&self) -> impl Fn(u32) -> u32 + Copy {
        let members = self.members.host();
        move |vertex| members.row(vertex as usize).len() as u32
    }
}

/// Groups each unknown with a neighbour that has the same row pattern, as the unknowns of one node
/// have (Ashcraft, 1995). A collision of hashes would only cost some fill.
pub(super) fn group_alike(pattern: HostPattern) -> Result<Vec<u32>> {
    let hash = |&column: &u32| {
        let bits = (u64::from(column) + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
        (bits ^ bits >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9)
    };
    let hashes = cpu::tabulate(pattern.rows(), |row| {
        pattern.row(row).iter().map(hash).fold(0, u64::wrapping_add)
    })?;
    let mut leaders = cpu::tabulate(pattern.rows(), |row| {
        let mut earlier = pattern.row(row).iter().take_while(|&&other| (other as usize) < row);
        earlier.find(|&&other| hashes[other as usize] == hashes[row]).map_or(row as u32, |&it| it)
    })?;
    (0..leaders.len()).for_each(|row| leaders[row] = leaders[leaders[row] as usize]);
    Ok(leaders)
}

/// Groups each unknown that has a weak diagonal entry with a neighbour in the matching, so that one
/// front holds both rows of a stable 2 x 2 pivot (Duff and Pralet, 2005).
pub(super) fn pair_up(
    labels: &mut [u32],
    matched: &[u32],
    is_weak: impl Fn(usize) -> bool,
) -> Result<()> {
    let before = inverse(matched)?;
    let mut is_seen = cpu::filled(matched.len(), false)?;
    let mut is_paired = cpu::filled(matched.len(), false)?;
    // Going along each cycle of the matching leaves at most one of its members without a partner.
    for start in 0..matched.len() {
        interrupt::check_at(start)?;
        let mut own = start;
        while !std::mem::replace(&mut is_seen[own], true) {
            let partners = [before[own] as usize, matched[own] as usize];
            let partner = partners.into_iter().find(|&other| other != own && !is_paired[other]);
            if let Some(partner) = partner.filter(|_| !is_paired[own] && is_weak(own)) {
                (is_paired[own], is_paired[partner]) = (true, true);
                labels[own] = labels[partner];
            }
            own = partners[1];
        }
    }
    Ok(())
}
