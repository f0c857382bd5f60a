//! Forward and back substitution with L D Vᴴ. Exchanging L and V and conjugating D gives Aᴴ.

use super::factors::{Factors, Panel};
use super::front::Pivot;
use crate::scalar::Math;
use crate::{Result, Scalar, cpu, interrupt};

impl<W: Scalar> Factors<W> {
    /// Solves with A or Aᴴ for `K` interleaved vectors. A null pivot's unknown becomes zero.
    pub fn solve<const K: usize>(
        &self,
        mut b: Vec<[W; K]>,
        is_adjoint: bool,
    ) -> Result<Vec<[W; K]>> {
        let (left, right) = if is_adjoint { (self.upper(), 0) } else { (0, self.upper()) };
        let mut x = cpu::zeros::<[W; K]>(b.len())?;
        let sizes = self.pieces.iter().flat_map(|piece| &piece.shapes).map(|shape| shape.1);
        let mut dense = cpu::filled(sizes.max().unwrap_or(0) as usize, [W::zero(); K])?;
        for piece in &self.pieces {
            interrupt::check()?;
            let mut inverses = &piece.inverses[..];
            cpu::with_simd(
                #[inline(always)]
                || {
                    for (panel, other) in piece.panels(left).zip(piece.panels(right)) {
                        let dense = gathered(&b, panel.unknowns, &mut dense);
                        panel.forward(dense);
                        scatter(&dense[panel.pivots..], &panel.unknowns[panel.pivots..], &mut b);
                        let own = inverses.split_off(..panel.pivots).expect("each pivot has one");
                        divide(own, is_adjoint, dense);
                        scatter(&dense[..panel.pivots], other.unknowns, &mut x);
                    }
                },
            );
        }
        for piece in self.pieces.iter().rev() {
            interrupt::check()?;
            cpu::with_simd(
                #[inline(always)]
                || {
                    for panel in piece.panels(right).rev() {
                        let dense = gathered(&x, panel.unknowns, &mut dense);
                        panel.backward(dense);
                        scatter(&dense[..panel.pivots], panel.unknowns, &mut x);
                    }
                },
            );
        }
        Ok(x)
    }
}

impl<W: Scalar> Panel<'_, W> {
    #[inline(always)]
    fn forward<const K: usize>(&self, x: &mut [[W; K]]) {
        for pivot in 0..self.pivots {
            let known = x[pivot];
            for (target, &entry) in x[pivot + 1..].iter_mut().zip(self.below(pivot)) {
                (0..K).for_each(|k| target[k] -= entry * known[k]);
            }
        }
    }

    /// Partial sums over every eighth row keep the additions independent.
    #[inline(always)]
    fn backward<const K: usize>(&self, x: &mut [[W; K]]) {
        for pivot in (0..self.pivots).rev() {
            let (entries, known) = (self.below(pivot), &x[pivot + 1..]);
            let mut total = [W::zero(); K];
            let mut whole = 0;
            if K == 1 {
                let mut sums = [W::zero(); 8];
                let (rows, _) = entries.as_chunks::<8>();
                for (entries, known) in rows.iter().zip(known.as_flattened().as_chunks::<8>().0) {
                    (0..8).for_each(|lane| sums[lane] += entries[lane].conj() * known[lane]);
                }
                whole = 8 * rows.len();
                sums.into_iter().for_each(|sum| total[0] += sum);
            }
            for (&entry, known) in entries[whole..].iter().zip(&known[whole..]) {
                (0..K).for_each(|k| total[k] += entry.conj() * known[k]);
            }
            (0..K).for_each(|k| x[pivot][k] -= total[k]);
        }
    }
}

#[inline(always)]
fn gathered<'a, E: Copy>(source: &[E], places: &[u32], buffer: &'a mut [E]) -> &'a mut [E] {
    buffer.iter_mut().zip(places).for_each(|(target, &place)| *target = source[place as usize]);
    &mut buffer[..places.len()]
}

#[inline(always)]
fn scatter<E: Copy>(source: &[E], places: &[u32], target: &mut [E]) {
    source.iter().zip(places).for_each(|(&element, &place)| target[place as usize] = element);
}

/// Multiplies the leading elements by D⁻¹, or by its adjoint.
#[inline(always)]
fn divide<W: Scalar, const K: usize>(inverses: &[Pivot<W>], is_adjoint: bool, x: &mut [[W; K]]) {
    let mut carried = [W::zero(); K];
    for (pivot, &Pivot { diagonal, below }) in inverses.iter().enumerate() {
        let own = x[pivot];
        let diagonal = if is_adjoint { diagonal.conj() } else { diagonal };
        x[pivot] = std::array::from_fn(|k| diagonal * own[k] + carried[k]);
        carried = [W::zero(); K];
        if !below.is_zero() {
            let next = x[pivot + 1];
            (0..K).for_each(|k| x[pivot][k] += below.conj() * next[k]);
            carried = own.map(|value| below * value);
        }
    }
}
