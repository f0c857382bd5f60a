//! Sets of vertices, as one bit each.

use crate::{Result, cpu};

const WORD: usize = u32::BITS as usize;

/// A subset of the vertices below `limit`. Vertex v is bit v % 32 of word v / 32.
#[derive(PartialEq)]
pub(crate) struct VertexSet {
    pub words: Vec<u32>,
    pub limit: usize,
}

impl VertexSet {
    pub fn none(limit: usize) -> Result<Self> {
        Ok(Self { words: cpu::zeros(limit.div_ceil(WORD))?, limit })
    }

    /// The vertices that pass a test, which runs on all threads.
    pub fn passing(limit: usize, test: impl Fn(usize) -> bool + Sync) -> Result<Self> {
        let mut set = Self::none(limit)?;
        let tasks = cpu::ranges(0..limit, cpu::TASK).zip(set.words.chunks_mut(cpu::TASK / WORD));
        cpu::try_for_each(tasks, |(vertices, words)| {
            for (offset, vertex) in vertices.enumerate() {
                words[offset / WORD] |= u32::from(test(vertex)) << (offset % WORD);
            }
            Ok(())
        })?;
        Ok(set)
    }

    pub fn copy(&self) -> Result<Self> {
        Ok(Self { words: cpu::copied(&self.words)?, limit: self.limit })
    }

    pub fn of(limit: usize, vertices: impl IntoIterator<Item = usize>) -> Result<Self> {
        let mut set = Self::none(limit)?;
        vertices.into_iter().for_each(|vertex| set.insert(vertex));
        Ok(set)
    }

    pub fn insert(&mut self, vertex: usize) {
        self.words[vertex / WORD] |= 1 << (vertex % WORD);
    }

    #[inline(always)]
    pub fn contains(&self, vertex: usize) -> bool {
        self.words[vertex / WORD] >> (vertex % WORD) & 1 == 1
    }

    pub fn is_empty(&self) -> bool {
        self.words.iter().all(|&word| word == 0)
    }

    pub fn len(&self) -> usize {
        self.words.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// In rising order, listed on all threads.
    pub fn members(&self) -> Result<Vec<u32>> {
        let mut members = cpu::zeros(self.len())?;
        let mut rest = &mut members[..];
        let tasks = self.words.chunks(cpu::TASK / WORD).zip((0..).step_by(cpu::TASK));
        let tasks = tasks.map(|(words, first)| {
            let count = words.iter().map(|word| word.count_ones() as usize).sum();
            (cpu::take(&mut rest, count), words, first)
        });
        cpu::for_each(tasks, |(own, words, first): (&mut [u32], _, u32)| {
            let is_member = |offset: &usize| words[offset / WORD] >> (offset % WORD) & 1 == 1;
            let offsets = (0..words.len() * WORD).filter(is_member);
            own.iter_mut()
                .zip(offsets)
                .for_each(|(member, offset)| *member = first + offset as u32);
        });
        Ok(members)
    }

    /// In rising order.
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = usize> {
        let words = self.words.iter().enumerate().filter(|(_, word)| **word != 0);
        words.flat_map(|(number, &word)| {
            (0..WORD).filter(move |bit| word >> bit & 1 == 1).map(move |bit| number * WORD + bit)
        })
    }

    pub fn and(self, other: &Self) -> Self {
        self.combined(other, |a, b| a & b)
    }

    pub fn or(self, other: &Self) -> Self {
        self.combined(other, |a, b| a | b)
    }

    pub fn without(self, other: &Self) -> Self {
        self.combined(other, |a, b| a & !b)
    }

    pub fn complement(mut self) -> Self {
        self.words.iter_mut().for_each(|word| *word = !*word);
        let spare = self.words.len() * WORD - self.limit;
        self.words.last_mut().into_iter().for_each(|last| *last &= u32::MAX >> spare);
        self
    }

    fn combined(mut self, other: &Self, combine: impl Fn(u32, u32) -> u32) -> Self {
        self.words.iter_mut().zip(&other.words).for_each(|(a, &b)| *a = combine(*a, b));
        self
    }
}
