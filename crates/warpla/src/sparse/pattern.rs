//! The pattern of a square matrix, without its values: a directed graph.

use std::ops::Range;

use super::assemble::{Triplets, expand};
use super::csr::{Csr, HEADER, ROWS_PER_TASK, TEAM};
use crate::cuda::{Argument, Grid, In, Source, source};
use crate::error::require;
use crate::primitives::{exclusive_scan, vector};
use crate::{Array, Device, Result, Scalar, cpu};

static KERNELS: Source = source!("pattern.cu", HEADER);

/// A CSR pattern in which each row's columns are in range and strictly ascending.
pub(crate) struct Pattern {
    pub offsets: Array<u64>,
    pub columns: Array<u32>,
}

/// Consecutive rows of a pattern, as one task built them.
#[derive(Default)]
pub(crate) struct Piece {
    pub lengths: Vec<u32>,
    pub columns: Vec<u32>,
}

impl Piece {
    pub fn push_row(&mut self, columns: impl IntoIterator<Item = u32>) -> Result<()> {
        let before = self.columns.len();
        cpu::extend(&mut self.columns, columns)?;
        cpu::push(&mut self.lengths, (self.columns.len() - before) as u32)
    }
}

impl<T: Scalar> Csr<T> {
    pub fn pattern(&self) -> Pattern {
        Pattern { offsets: self.offsets.share(), columns: self.columns.share() }
    }

    /// Fails unless this matrix has the size and pattern of an earlier square one, as new values
    /// must.
    pub fn require_pattern(&self, size: usize, fingerprint: u64) -> Result<()> {
        let (rows, columns) = self.shape;
        require!(
            self.shape == (size, size),
            "the new matrix is {rows} x {columns}, but the old one is {size} x {size}"
        );
        require!(
            self.pattern().fingerprint()? == fingerprint,
            "the new matrix has another pattern than the old one: store the same entries, zeros \
             included, or set up anew"
        );
        Ok(())
    }
}

impl Pattern {
    /// Concatenates the pieces into a pattern on the CPU.
    pub fn of_pieces(pieces: Vec<Piece>) -> Result<Self> {
        let lengths = pieces.iter().flat_map(|piece| &piece.lengths).map(|&length| length.into());
        let mut offsets = Array::<u64>::from(cpu::listed(lengths.chain([0]))?);
        exclusive_scan(offsets.view_mut())?;
        let mut columns = cpu::zeros(offsets.get(offsets.len() - 1)? as usize)?;
        let mut rest = &mut columns[..];
        let tasks =
            pieces.into_iter().map(|piece| (cpu::take(&mut rest, piece.columns.len()), piece));
        cpu::for_each(tasks, |(target, piece)| target.copy_from_slice(&piece.columns));
        Ok(Self { offsets, columns: columns.into() })
    }

    /// Builds a pattern from (row, column) pairs, which may be unsorted and may repeat.
    fn of_pairs(size: usize, rows: Array<u32>, columns: Array<u32>) -> Result<Self> {
        let values = Array::<f32>::zeros(rows.device(), rows.len())?;
        Ok(Triplets { shape: (size, size), rows, columns, values }.into_csr()?.pattern())
    }

    pub fn rows(&self) -> usize {
        self.offsets.len() - 1
    }

    pub fn nnz(&self) -> usize {
        self.columns.len()
    }

    pub fn device(&self) -> Device {
        self.offsets.device()
    }

    /// The pattern on a device. The arrays are shared if they are there already, and copied
    /// otherwise.
    pub fn on(&self, device: Device) -> Result<Self> {
        Ok(Self { offsets: self.offsets.on(device)?, columns: self.columns.on(device)? })
    }

    /// A deep copy on the host, which shares no memory with the caller's arrays.
    pub fn copy_on_host(&self) -> Result<Self> {
        Ok(Self { offsets: self.offsets.to_vec()?.into(), columns: self.columns.to_vec()?.into() })
    }

    pub fn with_values<T: Scalar>(&self, values: Array<T>) -> Csr<T> {
        let (offsets, columns) = (self.offsets.share(), self.columns.share());
        Csr { shape: (self.rows(), self.rows()), offsets, columns, values }
    }

    fn row_of_each_entry(&self) -> Result<Array<u32>> {
        expand(&self.offsets, self.nnz())
    }

    pub fn with_full_diagonal(&self) -> Result<Self> {
        let diagonal = vector::counting(self.device(), self.rows())?;
        let rows = vector::joined(&self.row_of_each_entry()?, &diagonal)?;
        Self::of_pairs(self.rows(), rows, vector::joined(&self.columns, &diagonal)?)
    }

    pub fn transposed(&self) -> Result<Self> {
        Self::of_pairs(self.rows(), self.columns.share(), self.row_of_each_entry()?)
    }

    pub fn symmetrised(&self) -> Result<Self> {
        let rows = &self.row_of_each_entry()?;
        let columns = &self.columns;
        Self::of_pairs(self.rows(), vector::joined(rows, columns)?, vector::joined(columns, rows)?)
    }

    /// On the CPU: lists the elements of (row, element) pairs by rows, in the order of the pairs.
    /// `pairs` is called twice. The result is a pattern only if each row's elements ascend.
    pub fn grouping<I: Iterator<Item = (u32, u32)>>(
        rows: usize,
        pairs: impl Fn() -> I,
    ) -> Result<Self> {
        let mut offsets = cpu::zeros::<u64>(rows + 2)?;
        pairs().for_each(|(row, _)| offsets[row as usize + 2] += 1);
        (2..rows + 2).for_each(|row| offsets[row] += offsets[row - 1]);
        let mut columns = cpu::zeros(offsets[rows + 1] as usize)?;
        pairs().for_each(|(row, element)| {
            let next = &mut offsets[row as usize + 1];
            columns[*next as usize] = element;
            *next += 1;
        });
        offsets.pop();
        Ok(Self { offsets: offsets.into(), columns: columns.into() })
    }

    /// On the CPU: the pattern of B + Bᵀ, where B is this one with its rows at these places.
    pub fn undirected(&self, places: Option<&[u32]>) -> Result<Self> {
        let pattern = self.host();
        let place = |row: usize| places.map_or(row as u32, |places| places[row]);
        let both = Self::grouping(self.rows(), || {
            (0..self.rows()).flat_map(|row| {
                let own = place(row);
                pattern.row(row).iter().flat_map(move |&column| [(own, column), (column, own)])
            })
        })?;
        Self::of_pieces(cpu::try_map(cpu::ranges(0..self.rows(), ROWS_PER_TASK), |rows| {
            let (mut piece, mut columns) = (Piece::default(), Vec::new());
            for row in rows {
                cpu::extend(&mut columns, both.host().row(row).iter().copied())?;
                columns.sort_unstable();
                columns.dedup();
                piece.push_row(columns.drain(..))?;
            }
            Ok(piece)
        })?)
    }

    /// Gives rows and columns new numbers below `size`. Those that get the same one merge.
    pub fn relabelled(&self, [of_rows, of_columns]: [&Array<u32>; 2], size: usize) -> Result<Self> {
        let rows = vector::gather(of_rows.view(), self.row_of_each_entry()?.view())?;
        Self::of_pairs(size, rows, vector::gather(of_columns.view(), self.columns.view())?)
    }

    /// Expands each entry to a dense `size` x `size` block.
    pub fn in_blocks(&self, size: usize) -> Result<Self> {
        let device = self.device();
        let rows = self.rows() * size;
        let Some(gpu) = device.gpu() else {
            let pattern = self.host();
            return Self::of_pieces(cpu::try_map(cpu::ranges(0..rows, ROWS_PER_TASK), |rows| {
                let mut piece = Piece::default();
                let width = size as u32;
                for blocks in rows.map(|row| pattern.row(row / size)) {
                    piece.push_row(
                        blocks.iter().flat_map(|block| block * width..(block + 1) * width),
                    )?;
                }
                Ok(piece)
            })?);
        };
        let mut offsets = Array::zeros(device, rows + 1)?;
        let mut columns = Array::unfilled(device, self.nnz() * size * size)?;
        let arguments = (self, size as u32, &mut offsets, &mut columns);
        gpu.launch(&KERNELS, "widen_to_blocks", Grid::Threads(rows), arguments)?;
        Ok(Self { offsets, columns })
    }

    /// The inverse of `in_blocks`, or `None` unless the pattern consists of full blocks.
    pub fn of_blocks(&self, size: usize) -> Result<Option<Self>> {
        let device = self.device();
        let nodes = self.rows() / size;
        let count = self.nnz() / (size * size);
        if (nodes * size, count * size * size) != (self.rows(), self.nnz()) {
            return Ok(None);
        }
        let Some(gpu) = device.gpu() else {
            let pattern = self.host();
            let width = size as u32;
            let blocks = |row: usize| {
                pattern.row(row - row % size).iter().step_by(size).map(move |column| column / width)
            };
            let is_whole = |row| {
                blocks(row)
                    .flat_map(|block| block * width..(block + 1) * width)
                    .eq(pattern.row(row).iter().copied())
            };
            let pieces = cpu::try_map(cpu::ranges(0..nodes, ROWS_PER_TASK), |mut nodes| {
                if !(nodes.start * size..nodes.end * size).all(is_whole) {
                    return Ok(None);
                }
                let mut piece = Piece::default();
                nodes.try_for_each(|node| piece.push_row(blocks(node * size)))?;
                Ok(Some(piece))
            })?;
            return pieces.into_iter().collect::<Option<_>>().map(Self::of_pieces).transpose();
        };
        let mut offsets = Array::zeros(device, nodes + 1)?;
        let mut columns = Array::unfilled(device, count)?;
        let mut is_broken = Array::<u32>::zeros(device, 1)?;
        let arguments = (self, size as u32, &mut offsets, &mut columns, &mut is_broken);
        gpu.launch(&KERNELS, "narrow_to_blocks", Grid::Threads(self.rows() * TEAM), arguments)?;
        Ok((is_broken.get(0)? == 0).then_some(Self { offsets, columns }))
    }

    /// A hash that is the same on every device, to recognise the pattern without keeping it.
    pub fn fingerprint(&self) -> Result<u64> {
        if let Some(gpu) = self.device().gpu() {
            let mut total = Array::<u64>::zeros(self.device(), 1)?;
            let grid = Grid::Resident(self.nnz().max(self.offsets.len()));
            gpu.launch(&KERNELS, "add_up_hashes", grid, (self, self.nnz() as u64, &mut total))?;
            return total.get(0);
        }
        let HostPattern { offsets, columns } = self.host();
        let of_rows = add_up_hashes(offsets.len(), |row| !offsets[row]);
        Ok(of_rows.wrapping_add(add_up_hashes(self.nnz(), |entry| columns[entry].into())))
    }

    pub fn host(&self) -> HostPattern<'_> {
        HostPattern { offsets: self.offsets.host(), columns: self.columns.host() }
    }
}

/// Mirrors `pattern.cu`.
fn add_up_hashes(count: usize, word: impl Fn(usize) -> u64 + Sync) -> u64 {
    let hash = |at: usize| {
        let bits = (at as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) ^ word(at);
        let bits = (bits ^ bits >> 32).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        bits ^ bits >> 29
    };
    let sums = cpu::map(cpu::ranges(0..count, cpu::TASK), |task| {
        task.map(hash).fold(0, u64::wrapping_add)
    });
    sums.into_iter().fold(0, u64::wrapping_add)
}

/// [`Pattern`] on the CPU.
#[derive(Clone, Copy)]
pub(crate) struct HostPattern<'a> {
    pub offsets: &'a [u64],
    pub columns: &'a [u32],
}

impl<'a> HostPattern<'a> {
    #[inline(always)]
    pub fn rows(self) -> usize {
        self.offsets.len() - 1
    }

    #[inline(always)]
    pub fn entries(self, rows: Range<usize>) -> Range<usize> {
        self.offsets[rows.start] as usize..self.offsets[rows.end] as usize
    }

    #[inline(always)]
    pub fn row(self, row: usize) -> &'a [u32] {
        &self.columns[self.entries(row..row + 1)]
    }
}

#[repr(C)]
pub(crate) struct RawPattern(In<u64>, In<u32>, u32);

impl Argument for &Pattern {
    type Raw = RawPattern;
    fn raw(self) -> RawPattern {
        RawPattern(self.offsets.view().raw(), self.columns.view().raw(), self.rows() as u32)
    }
    fn cuda_type() -> String {
        "Pattern".into()
    }
}
