//! Products with unconverted CSR, which may be the caller's own arrays.
//!
//! If the rows have similar lengths, each gets a team of lanes. Otherwise the entries are divided
//! evenly into [`Tiles`]. A prepared matrix uses this form too: for its long rows, or for all rows
//! if their lengths are skewed.

mod pieces;
mod popular;
mod product;
mod product_cpu;
mod residual;
mod tiles;

use pieces::KeptPieces;
use popular::POPULAR;
pub(super) use product::team_for;
pub(crate) use product_cpu::run_product;
use tiles::{Cut, Tiles};

use super::csr::Csr;
use super::indices::{self, HostIndices, Indices, RawIndices};
use crate::cuda::{Argument, In, Source, source};
use crate::{Array, Device, Element, Result, Scalar};

pub(crate) static HEADER: Source = source!("plain.cuh", indices::HEADER);
pub(super) static TILE_HEADER: Source = source!("tile.cuh", HEADER, super::blend::HEADER);
pub(super) static PAIR_HEADER: Source = source!("pair.cuh");

/// A CSR matrix with the plan for its product. Each row's columns are in range and strictly
/// ascending.
pub(crate) struct Plain<T> {
    pub shape: (usize, usize),
    pub offsets: Indices,
    /// If a column has the bit [`POPULAR`] set, its other bits are an index into `popular`.
    pub columns: Indices,
    pub values: Array<T>,
    popular: Array<u32>,
    /// If this holds some rows of a larger matrix, their numbers in that matrix. Otherwise it is
    /// empty.
    pub row_numbers: Array<u32>,
    tiles: Tiles,
    pieces: KeptPieces<T>,
}

impl<T: Scalar> Plain<T> {
    pub fn new(
        shape: (usize, usize),
        offsets: Indices,
        columns: Indices,
        values: Array<T>,
    ) -> Result<Self> {
        let tiles = Tiles::new(&offsets, &columns)?;
        let none = Array::unfilled(values.device(), 0)?;
        Ok(Self {
            shape,
            offsets,
            columns,
            values,
            popular: none.share(),
            row_numbers: none,
            tiles,
            pieces: KeptPieces::new(),
        })
    }

    pub fn of_csr(Csr { shape, offsets, columns, values }: Csr<T>) -> Result<Self> {
        Self::new(shape, Indices::Wide(offsets), Indices::Narrow(columns), values)
    }

    /// A copy with the narrowest indices, and on a GPU with its popular columns marked.
    pub fn packed(csr: &Csr<T>) -> Result<Self> {
        let Csr { shape, offsets, mut columns, values } = csr.to_device(csr.device())?;
        let offsets = Indices::Wide(offsets).narrowest(values.len())?;
        let plain = Self::new(shape, offsets, Indices::Narrow(columns.share()), values)?;
        if plain.tiles.team.is_some() || !plain.tiles.is_scattered {
            return Ok(plain);
        }
        let popular = popular::mark::<T>(&mut columns, shape.1)?;
        Ok(Self { popular, columns: Indices::Narrow(columns), ..plain })
    }

    /// Converts to canonical CSR, sharing the arrays that already have the right form.
    pub fn to_csr(&self) -> Result<Csr<T>> {
        let columns = popular::unmarked(self.columns.to_narrow()?, &self.popular)?;
        let offsets = self.offsets.to_wide()?;
        Ok(Csr { shape: self.shape, offsets, columns, values: self.values.share() })
    }

    /// A matrix with other values that shares this one's pattern and plan.
    pub fn with_values(&self, values: Array<T>) -> Self {
        Self {
            shape: self.shape,
            offsets: self.offsets.share(),
            columns: self.columns.share(),
            values,
            popular: self.popular.share(),
            row_numbers: self.row_numbers.share(),
            tiles: self.tiles.share(),
            pieces: KeptPieces::new(),
        }
    }

    pub fn device(&self) -> Device {
        self.values.device()
    }

    pub fn nnz(&self) -> usize {
        self.values.len()
    }

    pub fn bytes(&self) -> usize {
        let plan = self.popular.bytes() + self.row_numbers.bytes() + self.tiles.bytes();
        self.offsets.bytes() + self.columns.bytes() + self.values.bytes() + plan
    }

    /// The name and the number of entries of each encoding in use.
    pub fn encodings(&self) -> Result<Vec<(&'static str, usize)>> {
        let popular = match self.popular.len() {
            0 => 0,
            _ => self.columns.to_narrow()?.to_vec()?.iter().filter(|&&c| c >= POPULAR).count(),
        };
        let counts = [("csr", self.nnz() - popular), ("popular columns", popular)];
        Ok(counts.into_iter().filter(|&(_, entries)| entries > 0).collect())
    }

    /// The matrix as a kernel's argument, given the array inside `self.columns`.
    pub fn typed<'a, C>(&'a self, columns: &'a Array<C>) -> Typed<'a, T, C> {
        Typed { matrix: self, columns }
    }

    /// Like `typed`, for a matrix that this library built, whose columns always have 32 bits.
    pub fn as_built(&self) -> Typed<'_, T, u32> {
        let Indices::Narrow(columns) = &self.columns else { unreachable!("built narrow") };
        self.typed(columns)
    }

    /// Borrows the arrays on the CPU. The matrix must be one that this library built.
    pub fn host(&self) -> HostPlain<'_, T> {
        let columns = self.as_built().columns.host();
        HostPlain { offsets: self.offsets.host(), columns, values: self.values.host() }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct HostPlain<'a, T> {
    pub offsets: HostIndices<'a>,
    columns: &'a [u32],
    values: &'a [T],
}

impl<'a, T> HostPlain<'a, T> {
    #[inline(always)]
    pub fn row(&self, row: usize) -> (&'a [u32], &'a [T]) {
        let span = self.offsets.span(row);
        (&self.columns[span.clone()], &self.values[span])
    }
}

/// [`Plain`], with the width of its columns known to the compiler.
#[derive(Clone, Copy)]
pub(crate) struct Typed<'a, T, C> {
    matrix: &'a Plain<T>,
    pub columns: &'a Array<C>,
}

#[repr(C)]
pub(crate) struct RawPlain<T, C> {
    offsets: RawIndices,
    columns: In<C>,
    values: In<T>,
    popular: In<u32>,
    row_numbers: In<u32>,
    cuts: In<Cut>,
    rows: u32,
    tiles: u32,
    tile_size: u32,
    popular_count: u32,
    numbered_rows: u32,
}

impl<T: Scalar, C: Element> Argument for Typed<'_, T, C> {
    type Raw = RawPlain<T, C>;
    fn raw(self) -> Self::Raw {
        let Plain { shape, offsets, values, popular, row_numbers, tiles, .. } = self.matrix;
        RawPlain {
            offsets: offsets.raw(),
            columns: self.columns.raw(),
            values: values.raw(),
            popular: popular.raw(),
            row_numbers: row_numbers.raw(),
            cuts: tiles.cuts.view().raw(),
            rows: shape.0 as u32,
            tiles: tiles.len() as u32,
            tile_size: tiles.size as u32,
            popular_count: popular.len() as u32,
            numbered_rows: row_numbers.len() as u32,
        }
    }
    fn cuda_type() -> String {
        format!("Plain<{}, {}>", T::CUDA_TYPE, C::CUDA_TYPE)
    }
}
