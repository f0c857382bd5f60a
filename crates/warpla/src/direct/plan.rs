//! The first look at a matrix: its scales, an order for it, and what its factors would cost.

use super::balance::{Scales, balance};
use super::forecast::{Forecast, Kind};
use super::quotient::{Quotient, group_alike, pair_up};
use crate::error::require;
use crate::graph::{EliminationTree, NO_PARENT, inverse, minimum_degree, nested_dissection};
use crate::scalar::Math;
use crate::sparse::Pattern;
use crate::sparse::csr::Csr;
use crate::sparse::pattern::Piece;
use crate::{Properties, Result, Scalar, cpu};

/// After scaling, a diagonal entry below this is unlikely to serve as a pivot.
const WEAK_DIAGONAL: f64 = 0.02;
/// A pattern counts as symmetric if its transpose adds at most this share to its entries.
const NEARLY_SYMMETRIC: f64 = 0.2;

/// What nested dissection takes for each vertex and each entry of the graph.
const DISSECTION_SECONDS: (f64, f64) = (3e-6, 0.3e-6);
/// It runs on one core and about halves the work, which several cores share. So it pays once the
/// factors would take so many times as long as it does.
const DISSECTION_PAYS: f64 = 3.5;
/// No vertex of a mesh has this many times the mean degree. Graphs with hubs fall apart into
/// countless pieces when they are cut, and minimum degree suits them better.
const HUB: usize = 40;
/// Connected components with less than this share of the vertices are not dissected.
const SMALL_COMPONENT: f64 = 1e-3;

/// An order by minimum degree, which is quick to find.
pub(crate) struct Plan {
    pub forecast: Forecast,
    pub(super) kind: Kind,
    pub(super) scales: Scales,
    /// The row that is moved to each column's diagonal, if any moves.
    pub(super) matched: Option<Vec<u32>>,
    pub(super) quotient: Quotient,
    pub(super) tree: EliminationTree,
    pub(super) ordering: &'static str,
}

impl Plan {
    /// The matrix is on the CPU.
    pub fn new<W: Scalar>(a: &Csr<W>, properties: Properties) -> Result<Self> {
        require!(a.nnz() < u32::MAX as usize, "the direct solver takes fewer than 2³² entries");
        let (scales, matched) = balance(a, properties)?;
        let rows = a.spans().host();
        let is_weak = |row| scales.entry(row, row, rows.at(row, row)).magnitude() < WEAK_DIAGONAL;
        let mut matched = matched.filter(|_| cpu::find(a.rows(), is_weak).is_some());
        let mut pattern = match properties.symmetric_pattern {
            true => a.pattern(),
            false => a.pattern().undirected(None)?,
        };
        // Moving rows would spoil a symmetric pattern, so there they are exchanged within fronts.
        let is_symmetric = pattern.nnz() as f64 <= (1.0 + NEARLY_SYMMETRIC) * a.nnz() as f64;
        let pairs = matched.take_if(|_| is_symmetric || properties.hermitian);
        if let Some(matched) = &matched {
            pattern = a.pattern().undirected(Some(&inverse(matched)?))?;
        }
        let mut labels = group_alike(pattern.host())?;
        if let Some(pairs) = pairs {
            pair_up(&mut labels, &pairs, is_weak)?;
        }
        let quotient = Quotient::new(pattern.host(), &labels)?;
        let kind = Kind { is_hermitian: properties.hermitian, is_complex: W::IS_COMPLEX };
        let (tree, forecast) = outcome(&quotient, &minimum_degree(&quotient.graph)?, kind)?;
        Ok(Self { forecast, kind, scales, matched, quotient, tree, ordering: "minimum degree" })
    }

    /// For a matrix on this pattern that needs neither scaling nor pivoting. Its diagonal is full.
    pub fn of_pattern(pattern: &Pattern) -> Result<Self> {
        let pattern = pattern.undirected(None)?;
        let quotient = Quotient::new(pattern.host(), &group_alike(pattern.host())?)?;
        let kind = Kind { is_hermitian: false, is_complex: false };
        let (tree, forecast) = outcome(&quotient, &minimum_degree(&quotient.graph)?, kind)?;
        let scales = Scales::default();
        Ok(Self {
            forecast,
            kind,
            scales,
            matched: None,
            quotient,
            tree,
            ordering: "minimum degree",
        })
    }

    /// The time of nested dissection, if that is likely to pay.
    fn dissection_seconds(&self) -> Option<f64> {
        let graph = self.quotient.graph.host();
        let (vertices, entries) = (graph.rows(), graph.columns.len());
        let seconds =
            DISSECTION_SECONDS.0 * vertices as f64 + DISSECTION_SECONDS.1 * entries as f64;
        let has_hub =
            || (0..vertices).any(|vertex| graph.row(vertex).len() * vertices > HUB * entries);
        (self.forecast.core_seconds > DISSECTION_PAYS * seconds && !has_hub()).then_some(seconds)
    }

    /// The seconds to expect from here to the factors with so many cores at work, and the fewest
    /// bytes to hope for.
    pub fn prospect(&self, cores: f64) -> (f64, usize) {
        let Forecast { core_seconds, bytes, .. } = self.forecast;
        match self.dissection_seconds() {
            Some(seconds) => (seconds + core_seconds / 2.0 / cores, bytes / 3),
            None => (core_seconds / cores, bytes),
        }
    }

    /// With the order of nested dissection, where that is worth finding and turns out better.
    pub fn improved(self) -> Result<Self> {
        if self.dissection_seconds().is_none() {
            return Ok(self);
        }
        let (tree, forecast) = outcome(&self.quotient, &self.dissected()?, self.kind)?;
        Ok(match forecast.core_seconds < self.forecast.core_seconds {
            true => Self { tree, forecast, ordering: "nested dissection", ..self },
            false => self,
        })
    }

    /// The small components in their present order, and then the others by nested dissection.
    fn dissected(&self) -> Result<Vec<u32>> {
        let EliminationTree { vertices, parents, .. } = &self.tree;
        let (mut order, mut large) = (cpu::with_capacity(vertices.len())?, Vec::new());
        let mut rest = &vertices[..];
        for component in parents.split_inclusive(|&parent| parent == NO_PARENT) {
            let is_small = (component.len() as f64) < SMALL_COMPONENT * vertices.len() as f64;
            let own = rest.split_off(..component.len()).expect("each node has a vertex");
            cpu::extend(if is_small { &mut order } else { &mut large }, own.iter().copied())?;
        }
        large.sort_unstable();
        let mut places = cpu::zeros(vertices.len())?;
        (0..).zip(&large).for_each(|(place, &vertex)| places[vertex as usize] = place);
        let mut piece = Piece::default();
        for &vertex in &large {
            let neighbours = self.quotient.graph.host().row(vertex as usize);
            piece.push_row(neighbours.iter().map(|&other| places[other as usize]))?;
        }
        let dissection = nested_dissection(&Pattern::of_pieces(vec![piece])?)?;
        order.extend(dissection.into_iter().map(|place| large[place as usize]));
        Ok(order)
    }
}

fn outcome(quotient: &Quotient, order: &[u32], kind: Kind) -> Result<(EliminationTree, Forecast)> {
    let weight = quotient.weight();
    let tree = EliminationTree::new(quotient.graph.host(), order, weight)?;
    let nodes = tree.vertices.iter().zip(&tree.lengths);
    let fronts = nodes.map(|(&vertex, &length)| (weight(vertex) as usize, length as usize));
    let forecast = Forecast::new(fronts, kind);
    Ok((tree, forecast))
}
