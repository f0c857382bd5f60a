//! A hash set of packed states, with linear probing. The states are cut into shards by their hashes, so
//! that each thread can fill some.

use warpla::Result;
use warpla::internal::{extend, prefetch, zeros};

pub const SHARDS: usize = 64;
/// How many states ahead a slot is prefetched.
const AHEAD: usize = 12;

#[inline(always)]
pub fn hash(state: &[u64]) -> u64 {
    // The two halves of a product with 2⁶⁴ over the golden ratio, twice, mix every bit into every other.
    let mixed = |word: u64| {
        let product = u128::from(word) * 0x9e37_79b9_7f4a_7c15;
        product as u64 ^ (product >> 64) as u64
    };
    mixed(state.iter().fold(0, |hash, word| mixed(hash ^ word)))
}

#[inline(always)]
pub fn shard_of(hash: u64) -> usize {
    (hash >> (u64::BITS - SHARDS.ilog2())) as usize
}

pub struct Shard {
    /// A free slot's first word is zero.
    slots: Vec<u64>,
    words: usize,
    /// The number of slots, which is a power of two, less one.
    mask: usize,
    len: usize,
}

impl Shard {
    pub fn new(words: usize, slots: usize) -> Result<Self> {
        Ok(Self { slots: zeros(slots * words)?, words, mask: slots - 1, len: 0 })
    }

    /// Returns whether the state is new.
    #[inline(always)]
    pub fn insert(&mut self, state: &[u64], hash: u64) -> Result<bool> {
        if 10 * self.len > 7 * self.mask {
            self.grow()?;
        }
        let mut place = hash as usize & self.mask;
        loop {
            let slot = &mut self.slots[place * self.words..][..self.words];
            if slot[0] == state[0] && slot.iter().zip(state).all(|(a, b)| a == b) {
                return Ok(false);
            }
            if slot[0] == 0 {
                slot.iter_mut().zip(state).for_each(|(own, word)| *own = *word);
                self.len += 1;
                return Ok(true);
            }
            place = (place + 1) & self.mask;
        }
    }

    /// Inserts these states, and appends those that are new to `new`.
    pub fn insert_all(&mut self, states: &[u64], new: &mut Vec<u64>) -> Result<()> {
        let mut later = states.chunks_exact(self.words).skip(AHEAD);
        for state in states.chunks_exact(self.words) {
            if let Some(later) = later.next() {
                prefetch(&self.slots, (hash(later) as usize & self.mask) * self.words);
            }
            if self.insert(state, hash(state))? {
                extend(new, state.iter().copied())?;
            }
        }
        Ok(())
    }

    #[cold]
    fn grow(&mut self) -> Result<()> {
        let mut larger = Self::new(self.words, 2 * (self.mask + 1))?;
        self.states().try_for_each(|state| larger.insert(state, hash(state)).map(drop))?;
        *self = larger;
        Ok(())
    }

    pub fn states(&self) -> impl Iterator<Item = &[u64]> {
        self.slots.chunks_exact(self.words).filter(|slot| slot[0] != 0)
    }
}
