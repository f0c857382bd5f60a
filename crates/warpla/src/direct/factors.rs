//! The factors as they are stored.
//!
//! A = L D Vᴴ, where L and V are unit lower triangular once their rows are in pivot order. For a
//! Hermitian matrix V is L.

use super::analysis::Layout;
use super::forecast::trapezoid;
use super::front::{Front, Pivot, Symmetry, in_strips};
use crate::scalar::Math;
use crate::{Result, Scalar, cpu};

/// The pivot columns that one task copies. A general front's rows are read across, so few enough
/// that their targets stay in cache.
const STRIP: usize = 32;

pub(super) struct Factors<W> {
    /// Each depends only on earlier ones.
    pub pieces: Vec<Piece<W>>,
    is_hermitian: bool,
}

/// Some consecutive fronts.
pub(super) struct Piece<W> {
    /// The pivots and the size of each.
    pub shapes: Vec<(u32, u32)>,
    /// L, and then V unless it is the same.
    triangles: [Triangle<W>; 2],
    /// D⁻¹, which is zero for a null pivot.
    pub inverses: Vec<Pivot<W>>,
    delayed_pivots: usize,
}

/// For each front its unknowns, and its pivot columns from the diagonal down. The diagonal is unused.
struct Triangle<W> {
    unknowns: Vec<u32>,
    values: Vec<W>,
    /// The part of `values` that is filled.
    len: usize,
}

/// The unknowns and the entries below a pivot.
type Column<'a, W> = (&'a [u32], &'a [W]);

/// One front of a triangle.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, W> {
    pub pivots: usize,
    pub unknowns: &'a [u32],
    values: &'a [W],
}

impl<W: Scalar> Triangle<W> {
    /// Appends a front, whose columns `fill` writes in strips.
    fn push(
        &mut self,
        unknowns: &[u32],
        pivots: usize,
        fill: impl Fn(&mut [W], std::ops::Range<usize>) + Sync,
    ) -> Result<()> {
        let start_of = |column| trapezoid(column, unknowns.len());
        cpu::extend(&mut self.unknowns, unknowns.iter().copied())?;
        let end = self.len + start_of(pivots);
        let lacking = end.saturating_sub(self.values.len());
        cpu::extend(&mut self.values, std::iter::repeat_n(W::zero(), lacking))?;
        let mut rest = &mut self.values[self.len..end];
        let strips =
            cpu::ranges(0..pivots, if unknowns.len() > 8 * STRIP { STRIP } else { usize::MAX })
                .map(|own| (cpu::take(&mut rest, start_of(own.end) - start_of(own.start)), own));
        in_strips(strips, |(target, columns)| fill(target, columns));
        self.len = end;
        Ok(())
    }
}

impl<W: Scalar> Piece<W> {
    pub fn for_fronts(fronts: &[Layout], symmetry: Symmetry) -> Result<Self> {
        let triangle = |fronts: &[Layout]| -> Result<Triangle<W>> {
            Ok(Triangle {
                unknowns: cpu::with_capacity(fronts.iter().map(Layout::size).sum())?,
                values: cpu::zeros(fronts.iter().map(Layout::entries).sum())?,
                len: 0,
            })
        };
        let of_second = if symmetry == Symmetry::General { fronts } else { &[] };
        Ok(Self {
            shapes: cpu::with_capacity(fronts.len())?,
            triangles: [triangle(fronts)?, triangle(of_second)?],
            inverses: cpu::with_capacity(fronts.iter().map(|front| front.pivots.len()).sum())?,
            delayed_pivots: 0,
        })
    }

    /// Takes the factors out of a front that has been eliminated.
    pub fn push(&mut self, front: &Front<W>) -> Result<()> {
        let (done, size) = (front.done(), front.size);
        self.shapes.push((done as u32, size as u32));
        self.delayed_pivots += front.summed - done;
        let first = self.inverses.len();
        cpu::reserve(&mut self.inverses, done)?;
        while let Some(&pivot) = front.pivots.get(self.inverses.len() - first) {
            let Pivot { diagonal, below } = pivot;
            if !below.is_zero() {
                let second = front.pivots[self.inverses.len() - first + 1];
                self.inverses.extend(Pivot::inverse_of_block([pivot, second]));
            } else {
                let diagonal = if diagonal.is_zero() { diagonal } else { W::one().over(diagonal) };
                self.inverses.push(Pivot { diagonal, below });
            }
        }

        let [lower, upper] = &mut self.triangles;
        lower.push(front.rows, done, |mut target, columns| {
            for column in columns {
                cpu::take(&mut target, size - column)
                    .copy_from_slice(front.column(column, column..size));
            }
        })?;
        if front.symmetry != Symmetry::General {
            return Ok(());
        }
        let inverses = &self.inverses[first..];
        upper.push(front.columns, done, |target, rows| {
            for column in rows.start..size {
                let mut place = column - rows.start;
                for (row, inverse) in
                    (rows.start..rows.end.min(column)).zip(&inverses[rows.start..])
                {
                    target[place] = (front.at(row, column) * inverse.diagonal).conj();
                    place += size - row - 1;
                }
            }
        })
    }

    /// The fronts of a triangle, which can be taken from either end.
    pub fn panels(&self, triangle: usize) -> Panels<'_, W> {
        let Triangle { unknowns, values, len } = &self.triangles[triangle];
        Panels { shapes: self.shapes.iter(), unknowns, values: &values[..*len] }
    }
}

pub(super) struct Panels<'a, W> {
    shapes: std::slice::Iter<'a, (u32, u32)>,
    unknowns: &'a [u32],
    values: &'a [W],
}

impl<'a, W> Iterator for Panels<'a, W> {
    type Item = Panel<'a, W>;

    #[inline(always)]
    fn next(&mut self) -> Option<Self::Item> {
        let (pivots, size) = self.shapes.next().map(|it| (it.0 as usize, it.1 as usize))?;
        let unknowns = self.unknowns.split_off(..size)?;
        Some(Panel { pivots, unknowns, values: self.values.split_off(..trapezoid(pivots, size))? })
    }
}

impl<W> DoubleEndedIterator for Panels<'_, W> {
    #[inline(always)]
    fn next_back(&mut self) -> Option<Self::Item> {
        let (pivots, size) = self.shapes.next_back().map(|it| (it.0 as usize, it.1 as usize))?;
        let unknowns = self.unknowns.split_off(self.unknowns.len() - size..)?;
        let values = self.values.split_off(self.values.len() - trapezoid(pivots, size)..)?;
        Some(Panel { pivots, unknowns, values })
    }
}

impl<'a, W: Scalar> Panel<'a, W> {
    /// The entries below a pivot.
    #[inline(always)]
    pub fn below(&self, pivot: usize) -> &'a [W] {
        let size = self.unknowns.len();
        &self.values[trapezoid(pivot, size) + 1..][..size - pivot - 1]
    }
}

impl<W: Scalar> Factors<W> {
    pub fn new(pieces: Vec<Piece<W>>, is_hermitian: bool) -> Self {
        Self { pieces, is_hermitian }
    }

    /// The place of V among a piece's triangles.
    pub fn upper(&self) -> usize {
        usize::from(!self.is_hermitian)
    }

    fn inverses(&self) -> impl Iterator<Item = &Pivot<W>> {
        self.pieces.iter().flat_map(|piece| &piece.inverses)
    }

    /// The largest entry of D⁻¹.
    pub fn largest_inverse(&self) -> f64 {
        self.inverses()
            .map(|it| it.diagonal.magnitude().max(it.below.magnitude()))
            .fold(0.0, f64::max)
    }

    /// The unknowns whose pivots are null.
    pub fn null_columns(&self) -> impl Iterator<Item = u32> {
        let panels = self.pieces.iter().flat_map(|piece| piece.panels(self.upper()));
        let columns = panels.flat_map(|panel| &panel.unknowns[..panel.pivots]);
        let mut is_second = false;
        columns.zip(self.inverses()).filter_map(move |(&column, inverse)| {
            let is_in_block =
                std::mem::replace(&mut is_second, !inverse.below.is_zero()) || is_second;
            (inverse.diagonal.is_zero() && !is_in_block).then_some(column)
        })
    }

    /// The unknowns of the pivots' rows and of their columns, in the order of elimination.
    pub fn pivot_orders(&self) -> Result<[Vec<u32>; 2]> {
        let order = |triangle: usize| {
            let panels = self.pieces.iter().flat_map(|piece| piece.panels(triangle));
            cpu::listed(panels.flat_map(|panel| &panel.unknowns[..panel.pivots]).copied())
        };
        Ok([order(0)?, order(self.upper())?])
    }

    /// Each pivot's inverse, with the unknowns and the entries below it in L and in V.
    pub fn pivot_columns(&self) -> impl Iterator<Item = (W, [Column<'_, W>; 2])> {
        let panels = self.pieces.iter().flat_map(|it| it.panels(0).zip(it.panels(self.upper())));
        let columns = panels.flat_map(|(left, right)| {
            (0..left.pivots).map(move |pivot| {
                [left, right].map(|it| (&it.unknowns[pivot + 1..], it.below(pivot)))
            })
        });
        self.inverses().map(|inverse| inverse.diagonal).zip(columns)
    }

    pub fn has_block_pivot(&self) -> bool {
        self.inverses().any(|inverse| !inverse.below.is_zero())
    }

    pub fn has_no_negative_pivot(&self) -> bool {
        self.inverses().all(|it| it.diagonal.re() >= 0.0 && it.below.is_zero())
    }

    pub fn entries(&self) -> usize {
        let stored = self.pieces.iter().flat_map(|piece| &piece.triangles).map(|it| it.len);
        stored.sum::<usize>() - self.upper() * self.inverses().count()
    }

    pub fn bytes(&self) -> usize {
        let triangles = self.pieces.iter().flat_map(|piece| &piece.triangles);
        let bytes = triangles.map(|it| size_of_val(&it.values[..]) + size_of_val(&it.unknowns[..]));
        bytes.sum::<usize>() + self.inverses().count() * size_of::<Pivot<W>>()
    }

    pub fn delayed_pivots(&self) -> usize {
        self.pieces.iter().map(|piece| piece.delayed_pivots).sum()
    }
}
