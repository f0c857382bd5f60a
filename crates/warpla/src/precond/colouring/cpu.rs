//! Colouring on the CPU, in one sequential pass.

use super::Rule;
use crate::sparse::assemble::mirrored;
use crate::sparse::csr::Csr;
use crate::{Array, Result, Scalar, cpu, interrupt};

/// The rows in order of colour, and where each colour starts.
pub(super) fn colour<T: Scalar>(
    a: &Csr<T>,
    symmetric: bool,
    rule: Rule,
) -> Result<(Array<u32>, Vec<u32>)> {
    let mirror = (!symmetric).then(|| mirrored(a.share())?.into_csr()).transpose()?;
    let patterns: Vec<_> = [a].into_iter().chain(&mirror).map(|a| a.spans().host()).collect();
    let mut colours = cpu::zeros::<u32>(a.rows())?;
    // Per colour: its number of rows, and the last row that had a neighbour in it.
    let (mut counts, mut taken_for) = (vec![0u32], vec![usize::MAX]);

    for rows in cpu::ranges(0..a.rows(), 16 * cpu::TASK) {
        interrupt::check()?;
        for row in rows {
            let mut level = 0;
            for pattern in &patterns {
                for &earlier in
                    pattern.row(row).0.iter().take_while(|&&column| (column as usize) < row)
                {
                    let colour = colours[earlier as usize] as usize;
                    taken_for[colour] = row;
                    level = level.max(colour + 1);
                }
            }
            let colour = match rule {
                Rule::Levels => level,
                Rule::FirstFit => {
                    (0..level).find(|&colour| taken_for[colour] != row).unwrap_or(level)
                }
            };
            if colour == counts.len() {
                counts.push(0);
                taken_for.push(usize::MAX);
            }
            counts[colour] += 1;
            colours[row] = colour as u32;
        }
    }

    let mut starts = vec![0];
    counts.iter().for_each(|count| starts.push(starts[starts.len() - 1] + count));
    let (mut next, mut old_of_new) = (starts.clone(), cpu::zeros::<u32>(a.rows())?);
    for (row, &colour) in (0..).zip(&colours) {
        old_of_new[next[colour as usize] as usize] = row;
        next[colour as usize] += 1;
    }
    Ok((old_of_new.into(), starts))
}
