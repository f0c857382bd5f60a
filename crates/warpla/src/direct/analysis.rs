//! The assembly tree: the unknowns of each front, where its entries go, and when it is factored.

use std::ops::Range;

use super::forecast::{Forecast, trapezoid, work};
use super::plan::Plan;
use crate::graph::{NO_PARENT, inverse};
use crate::sparse::Pattern;
use crate::{Result, cpu, interrupt};

/// In nanoseconds: a front of its own, each entry of the square that it passes on, and storing and
/// solving with one more entry of the factors. Eliminating with that entry takes one for every
/// `ROWS_PER_NANOSECOND` rows of its front.
const FRONT_COST: f64 = 400.0;
const UPDATE_COST: f64 = 0.5;
const ENTRY_COST: f64 = 6.0;
const ROWS_PER_NANOSECOND: f64 = 20.0;

/// The subtrees at the bottom hold at most one thread's share of the work over this, so that the
/// threads finish together.
const TASKS_PER_THREAD: usize = 6;
/// Less work than this, in flops, is not worth a task.
const LEAST_TASK: f64 = 2e6;

/// Unknowns are numbered in the order of elimination, and fronts in postorder.
pub(crate) struct Analysis {
    /// A copy of the matrix's.
    pub pattern: Pattern,
    pub is_hermitian: bool,
    pub ordering: &'static str,
    pub forecast: Forecast,
    /// The matrix's row and column for each unknown.
    pub row_order: Vec<u32>,
    pub column_order: Vec<u32>,
    pub fronts: Vec<Layout>,
    pub children: Pattern,
    /// For each front, the unknowns that it updates but does not eliminate, in ascending order.
    pub borders: Vec<u32>,
    /// The place of each of those in the parent's front.
    pub places_in_parent: Vec<u32>,
    /// For each front, its entries of the matrix. Of a Hermitian one, those in the lower triangle.
    pub entries: Pattern,
    /// The row and the column of each of those within its front.
    pub entry_places: Vec<[u32; 2]>,
    /// The tasks of a wave are ranges of fronts, which depend only on earlier waves.
    pub waves: Vec<Vec<Range<usize>>>,
}

pub(crate) struct Layout {
    pub pivots: Range<u32>,
    /// Its part of `borders`. It is empty for a root.
    pub border: Range<usize>,
}

impl Layout {
    pub fn size(&self) -> usize {
        self.pivots.len() + self.border.len()
    }

    pub fn entries(&self) -> usize {
        trapezoid(self.pivots.len(), self.size())
    }
}

impl Analysis {
    pub fn new(pattern: &Pattern, plan: &Plan) -> Result<Self> {
        let (front_of_node, parents) = amalgamate(plan)?;
        let members = plan.quotient.members.host();
        let unknowns = Pattern::grouping(parents.len(), || {
            let nodes = front_of_node.iter().zip(&plan.tree.vertices);
            nodes.flat_map(|(&front, &vertex)| {
                members.row(vertex as usize).iter().map(move |&unknown| (front, unknown))
            })
        })?;
        let unknowns = unknowns.host();
        let matched =
            |&column: &u32| plan.matched.as_ref().map_or(column, |it| it[column as usize]);
        let mut analysis = Self {
            pattern: pattern.copy_on_host()?,
            is_hermitian: plan.kind.is_hermitian,
            ordering: plan.ordering,
            forecast: plan.forecast,
            row_order: cpu::listed(unknowns.columns.iter().map(matched))?,
            column_order: cpu::copied(unknowns.columns)?,
            fronts: cpu::listed(
                unknowns
                    .offsets
                    .windows(2)
                    .map(|ends| Layout { pivots: ends[0] as u32..ends[1] as u32, border: 0..0 }),
            )?,
            children: Pattern::grouping(parents.len(), || {
                parents.iter().copied().zip(0..).filter(|&(parent, _)| parent != NO_PARENT)
            })?,
            borders: Vec::new(),
            places_in_parent: Vec::new(),
            entries: Pattern::of_pieces(Vec::new())?,
            entry_places: Vec::new(),
            waves: Vec::new(),
        };
        analysis.assign_entries()?;
        analysis.find_borders()?;
        analysis.schedule(&parents)?;
        let sizes = analysis.fronts.iter().map(|front| (front.pivots.len(), front.size()));
        analysis.forecast = Forecast::new(sizes, plan.kind);
        Ok(analysis)
    }

    /// Gives each entry to the front that eliminates its row or its column first. Until the borders
    /// are known, its place is given by unknowns.
    fn assign_entries(&mut self) -> Result<()> {
        let of_rows = inverse(&self.row_order)?;
        let of_columns = inverse(&self.column_order)?;
        let mut front_of = cpu::with_capacity(of_rows.len())?;
        for (number, front) in (0u32..).zip(&self.fronts) {
            front_of.extend(front.pivots.clone().map(|_| number));
        }
        let pattern = self.pattern.host();
        let mut places = cpu::with_capacity(pattern.columns.len())?;
        for (row, &own) in of_rows.iter().enumerate() {
            places.extend(pattern.row(row).iter().map(|&it| [own, of_columns[it as usize]]));
        }
        self.entries = Pattern::grouping(self.fronts.len(), || {
            let is_needed =
                |&(&[row, column], _): &(&[u32; 2], u32)| row >= column || !self.is_hermitian;
            let needed = places.iter().zip(0..).filter(is_needed);
            needed.map(|(&[row, column], entry)| (front_of[row.min(column) as usize], entry))
        })?;
        let entries = self.entries.host().columns;
        self.entry_places = cpu::listed(entries.iter().map(|&entry| places[entry as usize]))?;
        Ok(())
    }

    /// A front's border holds the later unknowns among its entries and its children's borders.
    fn find_borders(&mut self) -> Result<()> {
        let mut last_seen_in = cpu::filled(self.row_order.len(), usize::MAX)?;
        let mut places = cpu::zeros::<u32>(self.row_order.len())?;
        let mut border = Vec::new();
        for number in 0..self.fronts.len() {
            interrupt::check_at(number)?;
            let pivots = self.fronts[number].pivots.clone();
            let entries = &mut self.entry_places[self.entries.host().entries(number..number + 1)];
            let children = self.children.host().row(number).iter();
            let children = children.map(|&child| self.fronts[child as usize].border.clone());
            let inherited = children.clone().flat_map(|child| &self.borders[child]);
            for &unknown in inherited.chain(entries.as_flattened()) {
                if unknown >= pivots.end && last_seen_in[unknown as usize] != number {
                    last_seen_in[unknown as usize] = number;
                    cpu::push(&mut border, unknown)?;
                }
            }
            border.sort_unstable();

            for (place, unknown) in (0..).zip(pivots.chain(border.iter().copied())) {
                places[unknown as usize] = place;
            }
            entries.as_flattened_mut().iter_mut().for_each(|it| *it = places[*it as usize]);
            for at in children.flatten() {
                self.places_in_parent[at] = places[self.borders[at] as usize];
            }
            self.fronts[number].border = self.borders.len()..self.borders.len() + border.len();
            cpu::extend(&mut self.places_in_parent, border.iter().map(|_| 0))?;
            cpu::extend(&mut self.borders, border.drain(..))?;
        }
        Ok(())
    }

    /// The first wave has the light subtrees, and each later one the fronts of one height above
    /// those. A front's arithmetic is the same in any schedule.
    fn schedule(&mut self, parents: &[u32]) -> Result<()> {
        let own_work = |front: &Layout| {
            work(front.pivots.len(), front.size()) + 200.0 * front.entries() as f64
        };
        let mut below = cpu::listed(self.fronts.iter().map(own_work))?;
        let total: f64 = below.iter().sum();
        let limit = (total / (TASKS_PER_THREAD * cpu::threads()) as f64).max(LEAST_TASK);
        let mut heights = cpu::zeros::<usize>(parents.len())?;
        let (mut start, mut gathered) = (0, 0.0);
        self.waves = vec![Vec::new()];
        for (front, &parent) in parents.iter().enumerate() {
            let is_heavy = below[front] > limit;
            if is_heavy {
                heights[front] += 1;
                self.waves.resize(self.waves.len().max(heights[front] + 1), Vec::new());
                cpu::push(&mut self.waves[heights[front]], front..front + 1)?;
            }
            if parent != NO_PARENT {
                below[parent as usize] += below[front];
                heights[parent as usize] = heights[parent as usize].max(heights[front]);
            }
        }
        for (front, &parent) in parents.iter().enumerate() {
            let is_heavy = |front: usize| heights.get(front).is_none_or(|&height| height > 0);
            if is_heavy(front) {
                start = front + 1;
            } else if is_heavy(parent as usize) {
                gathered += below[front];
                if is_heavy(front + 1) || gathered > 0.5 * limit {
                    cpu::push(&mut self.waves[0], start..front + 1)?;
                    (start, gathered) = (front + 1, 0.0);
                }
            }
        }
        Ok(())
    }
}

/// Merges a node into its parent wherever all the zeros in the result cost less than a front of its
/// own. Returns each node's front, and each front's parent.
fn amalgamate(plan: &Plan) -> Result<(Vec<u32>, Vec<u32>)> {
    let tree = &plan.tree;
    let mut pivots = cpu::listed(tree.vertices.iter().copied().map(plan.quotient.weight()))?;
    let mut sizes = cpu::copied(&tree.lengths)?;
    let mut zeros = cpu::zeros::<f64>(sizes.len())?;
    let mut front_of = cpu::filled(sizes.len(), NO_PARENT)?;
    let mut parents = Vec::new();
    for (node, &parent) in tree.parents.iter().enumerate() {
        let border = sizes[node] - pivots[node];
        let added = |parent: usize| f64::from(pivots[node]) * f64::from(sizes[parent] - border);
        let all_zeros = |parent: usize| zeros[node] + zeros[parent] + added(parent);
        let pays = |parent: usize| {
            let cost = ENTRY_COST + f64::from(sizes[parent] + pivots[node]) / ROWS_PER_NANOSECOND;
            let saving = FRONT_COST + UPDATE_COST * f64::from(border).powi(2);
            added(parent) == 0.0 || all_zeros(parent) * cost <= saving
        };
        if parent != NO_PARENT && pays(parent as usize) {
            zeros[parent as usize] = all_zeros(parent as usize);
            sizes[parent as usize] += pivots[node];
            pivots[parent as usize] += pivots[node];
        } else {
            front_of[node] = parents.len() as u32;
            cpu::push(&mut parents, parent)?;
        }
    }
    for node in (0..front_of.len()).rev() {
        if front_of[node] == NO_PARENT {
            front_of[node] = front_of[tree.parents[node] as usize];
        }
    }
    for parent in parents.iter_mut().filter(|parent| **parent != NO_PARENT) {
        *parent = front_of[*parent as usize];
    }
    Ok((front_of, parents))
}
