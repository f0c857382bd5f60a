//! The order in which rows are eliminated.

use super::colouring::{Rule, colour};
use super::fill_reducing::minimum_degree;
use super::partition::Partition;
use super::{Graph, cuthill_mckee};
use crate::named::named;
use crate::primitives::{group_by_label, vector};
use crate::sparse::Permutation;
use crate::{Array, Result, cpu};

/// The order in which rows are eliminated.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum Ordering {
    /// The ordering that should solve fastest, given the size, the device and the fill.
    #[default]
    Auto,
    /// The rows in the order given, which yields the textbook factors.
    Natural,
    /// Reverse Cuthill-McKee, which reduces the bandwidth of a poorly numbered matrix.
    ReverseCuthillMcKee,
    /// Approximate minimum degree, which keeps a nearly complete factorisation small.
    MinimumDegree,
    /// Colour by colour, where no two coupled rows share a colour: the most parallel.
    Multicolor,
    /// Tiles of strongly coupled rows, colour by colour: parallel, and nearly as strong as natural.
    Tiles,
}

named!(Ordering, "ordering", {
    Auto => "auto",
    Natural => "natural",
    ReverseCuthillMcKee => "rcm",
    MinimumDegree => "amd",
    Multicolor => "multicolor",
    Tiles => "tiles",
});

/// What is known about the parallelism in an order. Each list holds the first row of each group,
/// followed by the number of rows.
pub(crate) enum Structure {
    Unknown,
    /// No two rows of one colour are coupled.
    Colours(Vec<u32>),
    /// Tiles of rows, few of which depend on each other.
    Tiles(Vec<u32>),
    /// Subdomains, which are all independent of each other.
    Subdomains(Vec<u32>),
}

impl Structure {
    /// The structure that remains after fill, which can couple rows of one colour.
    pub fn with_fill(self) -> Self {
        if let Self::Colours(_) = self { Self::Unknown } else { self }
    }
}

/// Returns the permutation, or `None` for the natural order, and its structure. `subdomains` has
/// the offsets of ranges of rows, which every ordering but colours and tiles keeps together.
/// `tiles` is called only for the ordering by tiles.
pub(crate) fn order(
    graph: &Graph,
    ordering: Ordering,
    subdomains: Option<Vec<u32>>,
    tiles: impl FnOnce() -> Result<Partition>,
) -> Result<(Option<Permutation>, Structure)> {
    let device = graph.pattern.device();
    let on_host = match ordering {
        Ordering::Auto | Ordering::Natural => None,
        Ordering::ReverseCuthillMcKee => {
            Some(cuthill_mckee::reversed(graph.undirected_on_host()?.host())?)
        }
        Ordering::MinimumDegree => Some(minimum_degree(&graph.undirected_on_host()?)?),
        Ordering::Multicolor => {
            let (colours, count) = colour(graph, Rule::FirstFit)?;
            let (order, starts) = group_by_label(&colours, count)?;
            return Ok((Some(Permutation::new(order)?), Structure::Colours(starts)));
        }
        Ordering::Tiles => {
            let (order, starts) = by_coloured_tiles(graph, tiles()?)?;
            return Ok((Some(Permutation::new(order)?), Structure::Tiles(starts)));
        }
    };
    let order = on_host.map(|order| {
        let mut order = Array::from(order);
        if let Some(starts) = &subdomains {
            let rows = order.host();
            let subdomain =
                |place: usize| starts.partition_point(|&start| start <= rows[place]) as u32;
            let labels = cpu::tabulate(rows.len(), subdomain)?.into();
            order = vector::gather(order.view(), group_by_label(&labels, starts.len())?.0.view())?;
        }
        Permutation::new(order.into_device(device)?)
    });
    Ok((order.transpose()?, subdomains.map_or(Structure::Unknown, Structure::Subdomains)))
}

fn by_coloured_tiles(
    graph: &Graph,
    Partition { labels, count }: Partition,
) -> Result<(Array<u32>, Vec<u32>)> {
    let (colours, _) = colour(&graph.of_parts(&labels, count)?, Rule::FirstFit)?;
    // Fill can couple tiles of one colour. Hashing their order keeps the chains of dependent tiles
    // short.
    let mut tiles = cpu::listed(0..count as u32)?;
    tiles.sort_unstable_by_key(|&tile| {
        (colours.host()[tile as usize], tile.wrapping_mul(0x9e37_79b9))
    });
    let places = Permutation::new(tiles.into())?.new_of_old.into_device(labels.device())?;
    group_by_label(&vector::gather(places.view(), labels.view())?, count)
}
