//! The ranks that share some rows: their sums, their messages, and failing together.
//!
//! All communication starts with a *frame*: a short gather of a status and a few numbers. A rank
//! that fails cannot know what the others do next, but it knows that it starts with a frame. So it
//! sends one that announces its error, and nobody is left waiting.
//!
//! Sums are gathered and added in rank order, so all ranks get the same bits and decide alike.

mod communicator;
mod failure;

use std::ops::Range;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytemuck::{Pod, cast_slice, cast_slice_mut};
pub use communicator::Communicator;

use crate::primitives::{Sum, add_up, vector};
use crate::scalar::Math;
use crate::{Error, Result, Scalar, View};

/// The bytes of an announced error, whether the rank wants to stop, and then the numbers.
type Frame = [u64; 8];
const STATUS_WORDS: usize = 2;

/// By default, one process on its own.
#[derive(Clone, Default)]
pub(crate) struct Group {
    ranks: Option<Arc<Ranks>>,
    /// Each rank's first row, and then the number of rows.
    starts: Arc<[usize]>,
}

struct Ranks {
    communicator: Arc<dyn Communicator>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The error that all ranks have got since the last frame.
    known: Option<Vec<u8>>,
    wants_to_stop: bool,
    stops: bool,
}

impl Ranks {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn known(&self, error: Error) -> Error {
        self.state().known = Some(failure::encode(&error));
        error
    }

    fn all_gather<E: Pod>(&self, own: &[E]) -> Result<Vec<E>> {
        let mut all = vec![E::zeroed(); own.len() * self.communicator.size()];
        let done = self.communicator.all_gather(cast_slice(own), cast_slice_mut(&mut all));
        done.map(|()| all).map_err(|error| self.known(error))
    }

    /// Everyone's frame, or else the error of the first rank that has one.
    fn frames(&self, payload: &[u8], own_error: Option<Error>) -> Result<Vec<Frame>> {
        let (mut frame, mut own) =
            (Frame::default(), own_error.as_ref().map(failure::encode).unwrap_or_default());
        (frame[0], frame[1]) = (own.len() as u64, self.state().wants_to_stop.into());
        cast_slice_mut(&mut frame[STATUS_WORDS..])[..payload.len()].copy_from_slice(payload);
        let frames = self.all_gather(&[frame])?;
        let mut state = self.state();
        (state.known, state.stops) = (None, frames.iter().any(|frame| frame[1] != 0));
        drop(state);
        let Some(first) = frames.iter().position(|frame| frame[0] > 0) else { return Ok(frames) };

        own.resize(frames.iter().fold(0, |longest, frame| longest.max(frame[0] as usize)), b' ');
        let all = self.all_gather(&own)?;
        let cause = &all[first * own.len()..][..own.len()];
        let is_everywhere = all.chunks(own.len()).all(|other| other == cause);
        Err(self.known(match own_error {
            Some(error) if is_everywhere || cause == own && matches!(error, Error::Operator(_)) => {
                error
            }
            _ => failure::decode(cause, Some(first)),
        }))
    }
}

impl Group {
    /// Each rank has so many rows, which follow those of the ranks before it.
    pub fn new(communicator: Arc<dyn Communicator>, rows: usize) -> Result<Self> {
        let ranks = (communicator.size() > 1)
            .then(|| Arc::new(Ranks { communicator, state: Mutex::default() }));
        let group = Self { ranks, starts: Arc::default() };
        let ends = group.gather(&[rows as u64])?.into_iter().scan(0, |end, rows| {
            *end += rows as usize;
            Some(*end)
        });
        Ok(Self { starts: [0].into_iter().chain(ends).collect(), ..group })
    }

    pub fn is_alone(&self) -> bool {
        self.ranks.is_none()
    }

    pub fn size(&self) -> usize {
        self.ranks.as_ref().map_or(1, |ranks| ranks.communicator.size())
    }

    /// This rank's rows among all.
    pub fn own_rows(&self) -> Range<usize> {
        let rank = self.ranks.as_ref().map_or(0, |ranks| ranks.communicator.rank());
        self.starts.get(rank..rank + 2).map_or(0..0, |ends| ends[0]..ends[1])
    }

    /// The rows of all ranks, if this one has so many.
    pub fn all_rows(&self, own: usize) -> usize {
        self.starts.last().copied().unwrap_or(own)
    }

    pub fn owner_of(&self, row: usize) -> usize {
        self.starts.partition_point(|&start| start <= row) - 1
    }

    /// Runs `work` on every rank. If it fails on one, it fails on all with that cause.
    pub fn together<R>(&self, work: impl FnOnce() -> Result<R>) -> Result<R> {
        let Some(ranks) = &self.ranks else { return work() };
        ranks.state().known = None;
        match work() {
            Ok(result) => ranks.frames(&[], None).map(|_| result),
            Err(error) if ranks.state().known == Some(failure::encode(&error)) => Err(error),
            Err(error) => Err(ranks.frames(&[], Some(error)).expect_err("it announces an error")),
        }
    }

    /// Each rank's equally many elements, in rank order.
    pub fn gather<E: Pod>(&self, own: &[E]) -> Result<Vec<E>> {
        let Some(ranks) = &self.ranks else { return Ok(own.into()) };
        if size_of_val(own) > size_of::<Frame>() - STATUS_WORDS * size_of::<u64>() {
            return ranks.frames(&[], None).and_then(|_| ranks.all_gather(own));
        }
        let frames = ranks.frames(cast_slice(own), None)?;
        let payloads = frames
            .iter()
            .map(|frame| &cast_slice::<_, u8>(&frame[STATUS_WORDS..])[..size_of_val(own)]);
        Ok(payloads.flat_map(|bytes| cast_slice(bytes).iter().copied()).collect())
    }

    /// Each term, added up over the ranks.
    pub fn totals<W: Scalar>(&self, terms: Vec<W>) -> Result<Vec<W>> {
        if self.is_alone() {
            return Ok(terms);
        }
        let all = self.gather(&terms)?;
        Ok((0..terms.len())
            .map(|k| add_up(all[k..].iter().step_by(terms.len()).copied()))
            .collect())
    }

    pub fn total<W: Scalar>(&self, term: W) -> Result<W> {
        Ok(self.totals(vec![term])?[0])
    }

    /// Makes running sums those of all ranks, in one message.
    pub fn complete<W: Scalar>(
        &self,
        dot: &mut Sum<W>,
        mut squares: Option<&mut Sum<f64>>,
    ) -> Result<()> {
        if self.is_alone() {
            return Ok(());
        }
        let own = squares.as_mut().map_or(Ok(0.0), |squares| squares.replace(0.0))?;
        let totals = self.totals(vec![dot.replace(W::zero())?, W::real(own)])?;
        dot.set(totals[0])?;
        squares.map_or(Ok(()), |squares| squares.set(totals[1].re()))
    }

    pub fn any(&self, is_so: bool) -> Result<bool> {
        Ok(self.gather(&[u8::from(is_so)])?.contains(&1))
    }

    /// The norm of a vector of which each rank has a part.
    pub fn norm<T: Scalar>(&self, own: View<T>) -> Result<f64> {
        let own = vector::norm(own)?;
        if self.is_alone() { Ok(own) } else { vector::norm(View::from(&self.gather(&[own])?)) }
    }

    /// Whether all stop now. One rank's wish travels with the next frame, and so counts a step later.
    pub fn stops(&self, wants_to: bool) -> bool {
        let Some(ranks) = &self.ranks else { return wants_to };
        let mut state = ranks.state();
        state.wants_to_stop |= wants_to;
        state.stops
    }

    pub fn forget_stop(&self) {
        if let Some(ranks) = &self.ranks {
            *ranks.state() = State::default();
        }
    }

    /// Sends each of some ranks so many of the elements in turn, and receives likewise.
    pub fn exchange<E: Pod>(
        &self,
        (sends, mut outgoing): (&[(usize, usize)], &[E]),
        (receives, mut incoming): (&[(usize, usize)], &mut [E]),
        meanwhile: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        let Some(ranks) = &self.ranks else { return meanwhile() };
        let sends =
            sends.iter().map(|&(rank, len)| Some((rank, cast_slice(outgoing.split_off(..len)?))));
        let receives = receives
            .iter()
            .map(|&(rank, len)| Some((rank, cast_slice_mut(incoming.split_off_mut(..len)?))));
        let (sends, mut receives): (Vec<_>, Vec<_>) =
            (sends.flatten().collect(), receives.flatten().collect());
        ranks.frames(&[], None)?;
        let (mut meanwhile, mut outcome) = (Some(meanwhile), Ok(()));
        let mut once = || outcome = meanwhile.take().map_or(Ok(()), |work| work());
        ranks
            .communicator
            .exchange(&sends, &mut receives, &mut once)
            .map_err(|error| ranks.known(error))?;
        outcome
    }

    /// Sends a list to each other rank, and gives the list from each.
    pub fn all_to_all<E: Pod>(&self, lists: &[Vec<E>]) -> Result<Vec<Vec<E>>> {
        let rank = self.ranks.as_ref().map_or(0, |ranks| ranks.communicator.rank());
        let lengths =
            self.gather(&lists.iter().map(|list| list.len() as u64).collect::<Vec<_>>())?;
        let lengths: Vec<_> =
            lengths.chunks(lists.len()).map(|of_sender| of_sender[rank] as usize).collect();
        let mut incoming = crate::cpu::zeros(lengths.iter().sum())?;
        let (sends, receives) =
            (partners(lists.iter().map(Vec::len)), partners(lengths.iter().copied()));
        self.exchange((&sends, &lists.concat()), (&receives, &mut incoming), || Ok(()))?;
        let mut rest = incoming.into_iter();
        Ok(lengths.into_iter().map(|len| rest.by_ref().take(len).collect()).collect())
    }
}

/// The ranks whose message is not empty, with its length.
pub(crate) fn partners(lengths: impl Iterator<Item = usize>) -> Vec<(usize, usize)> {
    lengths.enumerate().filter(|&(_, len)| len > 0).collect()
}
