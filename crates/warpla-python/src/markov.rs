//! Markov chains.

use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Mutex, PoisonError};

use pyo3::prelude::*;
use warpla::erased::apply_in_type;
use warpla::internal::listed;
use warpla::markov::{self, Answer, Measure, PerState, Reward, Set};
use warpla::{Array, Error, Operator, View, gallery, io};

use crate::dtype::with_index;
use crate::errors::native;
use crate::ranks::{Ranks, or_alone};
use crate::shortcut::Shortcut;
use crate::tensor::Tensor;

/// A host tensor's elements.
fn elements<E: warpla::Element>(array: &Array<E>) -> &[E] {
    array.view().as_slice().expect("the Python half passes host arrays")
}

/// Bits, the lowest of each byte first.
fn has_bit(bits: &[u8], state: usize) -> bool {
    bits[state / 8] >> (state % 8) & 1 == 1
}

#[pyclass(frozen, module = "warpla._core")]
pub struct ChainBuilder(Mutex<Option<markov::Builder>>);

impl ChainBuilder {
    pub fn of(
        py: Python,
        make: impl FnOnce() -> warpla::Result<markov::Builder> + Send,
    ) -> PyResult<Self> {
        native(py, || Ok(Self(Some(make()?).into())))
    }

    fn with<R: Send>(
        &self,
        py: Python,
        work: impl FnOnce(&mut markov::Builder) -> warpla::Result<R> + Send,
    ) -> PyResult<R> {
        native(py, || {
            let mut builder = self.0.lock().unwrap_or_else(PoisonError::into_inner);
            work(builder.as_mut().expect("the Python half builds last"))
        })
    }
}

#[pymethods]
impl ChainBuilder {
    #[new]
    fn new(
        py: Python,
        kind: &str,
        states: usize,
        own: (usize, usize),
        ranks: Option<Ranks>,
    ) -> PyResult<Self> {
        Self::of(py, || {
            markov::Builder::distributed(&or_alone(ranks), kind.parse()?, states, own.0..own.1)
        })
    }

    #[staticmethod]
    fn read(py: Python, path: PathBuf, kind: Option<&str>, ranks: Option<Ranks>) -> PyResult<Self> {
        Self::of(py, || {
            io::read_distributed_model(&or_alone(ranks), path, kind.map(str::parse).transpose()?)
        })
    }

    #[staticmethod]
    fn generate(py: Python, name: &str, ranks: Option<Ranks>) -> PyResult<Self> {
        Self::of(py, || gallery::distributed_chain(&or_alone(ranks), name))
    }

    fn add_moves(
        &self,
        py: Python,
        sources: &Tensor,
        targets: &Tensor,
        rates: &Tensor,
    ) -> PyResult<()> {
        with_index!(sources.dtype, I => self.with(py, |builder| {
            let [sources, targets] = [sources, targets].map(|states| states.array::<I>(sources.dtype));
            builder.add_moves(elements(&sources?), elements(&targets?), elements(&rates.scalars()?))
        }))
    }

    fn initial_state(&self, py: Python, state: usize) -> PyResult<()> {
        self.with(py, |builder| builder.initial_state(state).map(drop))
    }

    fn initial_distribution(&self, py: Python, chances: &Tensor) -> PyResult<()> {
        self.with(py, |builder| {
            builder.initial_distribution(elements(&chances.scalars()?)).map(drop)
        })
    }

    fn label(&self, py: Python, name: &str, bits: &[u8]) -> PyResult<()> {
        self.with(py, |builder| {
            let bits = View::from(bits).to_vec()?;
            let first = builder.local_states().start;
            builder.label(name, move |state| has_bit(&bits, state - first));
            Ok(())
        })
    }

    fn reward(&self, py: Python, name: &str, values: &Tensor) -> PyResult<()> {
        self.with(py, |builder| {
            let values = values.scalars::<f64>()?.to_vec()?;
            let first = builder.local_states().start;
            builder.reward(name, move |state| values[state - first]);
            Ok(())
        })
    }

    fn build(&self, py: Python, device: &str) -> PyResult<Chain> {
        native(py, || {
            let builder = self.0.lock().unwrap_or_else(PoisonError::into_inner).take();
            let inner = builder.expect("the Python half builds once").build(device.parse()?)?;
            Ok(Chain { inner, ran_on_callers_stream: false.into() })
        })
    }
}

#[derive(FromPyObject)]
enum GivenSet {
    Expression(String),
    Bits(pyo3::pybacked::PyBackedBytes),
}

#[derive(FromPyObject)]
enum GivenReward {
    Named(String),
    Values(Py<Tensor>),
}

#[derive(FromPyObject)]
enum GivenStart {
    State(usize),
    Distribution(Py<Tensor>),
}

/// Mirrors `_question.py`.
#[derive(FromPyObject)]
struct Question {
    /// As on the command line.
    name: String,
    times: Option<Vec<f64>>,
    after: f64,
    target: Option<GivenSet>,
    avoid: Option<GivenSet>,
    reward: Option<GivenReward>,
}

/// The value, the error, whether that is a bound, the method and the steps.
pub type Row = (f64, f64, bool, String, usize);

fn row<V>(answer: &Answer<V>, value: f64) -> Row {
    (value, answer.error, answer.error_is_bound, answer.method.to_string(), answer.steps)
}

#[pyclass(frozen, module = "warpla._core")]
pub struct Chain {
    pub inner: markov::Chain,
    ran_on_callers_stream: AtomicBool,
}

impl Drop for Chain {
    fn drop(&mut self) {
        let device = self.inner.device();
        if self.ran_on_callers_stream.load(Relaxed) && !crate::wait_for_callers(device) {
            std::mem::forget(self.inner.clone());
        }
    }
}

impl Chain {
    fn query(&self, (rtol, atol): (f64, f64)) -> markov::Query<'_> {
        self.inner.query().rtol(rtol).atol(atol)
    }

    fn mask(&self, set: &Option<GivenSet>) -> warpla::Result<Vec<bool>> {
        let Some(GivenSet::Bits(bits)) = set else { return Ok(Vec::new()) };
        listed((0..self.inner.local_states().len()).map(|state| has_bit(bits, state)))
    }

    fn answer<V: From<PerState>>(
        &self,
        query: markov::Query<V>,
        question: &Question,
    ) -> warpla::Result<Vec<Answer<V>>> {
        let Question { name, times, after, target, avoid, reward } = question;
        let masks = [self.mask(target)?, self.mask(avoid)?];
        let values = match reward {
            Some(GivenReward::Values(tensor)) => tensor.get().scalars()?,
            _ => Array::from(Vec::new()),
        };
        let reward = reward.as_ref().map(|reward| match reward {
            GivenReward::Named(name) => Reward::Named(name),
            GivenReward::Values(_) => Reward::Values(elements(&values)),
        });
        let target = as_set(target, &masks[0]);
        let avoid = as_set(avoid, &masks[1]);
        let measure = target.map(Measure::Target).or(reward.map(Measure::Reward));
        Ok(match (name.as_str(), times.as_deref(), target, reward, measure) {
            ("steady", .., Some(measure)) => vec![query.steady_state(measure)?],
            ("transient", Some(times), .., Some(measure)) => query.transient(times, measure)?,
            ("cumulative", Some(times), _, Some(reward), _) => query.cumulative(times, reward)?,
            ("reach", times, Some(target), ..) if *after != 0.0 => {
                query.reach_between(*after, times.unwrap_or(&[f64::INFINITY]), target, avoid)?
            }
            ("reach", Some(times), Some(target), ..) => query.reach_within(times, target, avoid)?,
            ("reach", None, Some(target), ..) => vec![query.reach(target, avoid)?],
            ("time-to", _, Some(target), ..) => vec![query.time_to(target)?],
            ("reward-to", _, Some(target), Some(reward), _) => {
                vec![query.reward_to(target, reward)?]
            }
            _ => return Err(Error::InvalidInput("a time, target or reward cannot be None".into())),
        })
    }
}

fn as_set<'a>(set: &'a Option<GivenSet>, mask: &'a [bool]) -> Option<Set<'a>> {
    set.as_ref().map(|set| match set {
        GivenSet::Expression(expression) => Set::Expression(expression),
        GivenSet::Bits(_) => Set::Mask(mask),
    })
}

#[pymethods]
impl Chain {
    /// The kind, the states, the transitions, the bytes and the device.
    fn facts(&self) -> (String, usize, usize, usize, String) {
        let chain = &self.inner;
        let (kind, device) = (chain.kind().to_string(), chain.device().to_string());
        (kind, chain.states(), chain.transitions(), chain.bytes(), device)
    }

    /// The ends of this rank's states.
    fn local_states(&self) -> (usize, usize) {
        (self.inner.local_states().start, self.inner.local_states().end)
    }

    /// Of the labels, and of the rewards.
    fn names(&self) -> (Vec<&str>, Vec<&str>) {
        (self.inner.labels(), self.inner.rewards())
    }

    /// Marks the own states of a set in `out`, which has a zero byte for each.
    fn mark(&self, py: Python, expression: &str, out: &Tensor) -> PyResult<()> {
        let first = self.inner.local_states().start;
        native(py, || {
            let mut mask = out.array::<u8>("uint8")?;
            let mask = mask.view_mut().into_slice().expect("the Python half passes host arrays");
            self.inner
                .states_where(expression)?
                .into_iter()
                .for_each(|state| mask[state - first] = 1);
            Ok(())
        })
    }

    fn reward_values(&self, py: Python, name: &str, out: &Tensor) -> PyResult<()> {
        native(py, || {
            out.scalars()?.view_mut().copy_from((&self.inner.reward_values(name)?).into())
        })
    }

    fn apply(&self, py: Python, x: &Tensor, y: &Tensor) -> PyResult<()> {
        native(py, || {
            let chain = &self.inner;
            apply_in_type(chain.ranks(), &x.vectors()?, &mut y.vectors()?, |x, y| chain.apply(x, y))
        })
    }

    /// The same on the caller's stream, unless the vectors are not just what is needed.
    fn apply_directly<'py>(
        &self,
        shortcut: &Shortcut,
        x: &Bound<'py, PyAny>,
        out: Option<Bound<'py, PyAny>>,
    ) -> PyResult<Option<Bound<'py, PyAny>>> {
        let chain = &self.inner;
        // SAFETY: `build` waited for the chain, and `drop` waits on its behalf.
        unsafe {
            shortcut.product(chain.device(), chain.shape(), x, out, |x, y| {
                self.ran_on_callers_stream.store(true, Relaxed);
                chain.apply(x, y)
            })
        }
    }

    /// The same chain with another start: a state, or else a distribution.
    fn starting(&self, py: Python, start: GivenStart) -> PyResult<Self> {
        native(py, || {
            let inner = match start {
                GivenStart::State(state) => self.inner.starting_at(state)?,
                GivenStart::Distribution(tensor) => {
                    self.inner.starting_from(elements(&tensor.get().scalars()?))?
                }
            };
            Ok(Self { inner, ran_on_callers_stream: false.into() })
        })
    }

    /// With `out`, the values of all states are written there, for one time after another.
    fn ask(
        &self,
        py: Python,
        question: Question,
        tolerances: (f64, f64),
        out: Option<&Tensor>,
    ) -> PyResult<Vec<Row>> {
        native(py, || {
            let query = self.query(tolerances);
            let Some(out) = out else {
                let answers = self.answer(query, &question)?;
                return Ok(answers.iter().map(|answer| row(answer, answer.value)).collect());
            };
            let answers = self.answer(query.all_states(), &question)?;
            for (number, Answer { value: PerState { values, .. }, .. }) in
                answers.iter().enumerate()
            {
                let mut own =
                    out.part::<f64>(number * values.len()..(number + 1) * values.len())?;
                own.view_mut().copy_from(values.into())?;
            }
            Ok(answers.iter().map(|answer| row(answer, answer.value.at_start)).collect())
        })
    }

    /// Writes them one after another. Without times it is the long-run one.
    fn distributions(
        &self,
        py: Python,
        times: Option<Vec<f64>>,
        tolerances: (f64, f64),
        out: &Tensor,
    ) -> PyResult<Vec<Row>> {
        native(py, || {
            let query = self.query(tolerances);
            let states = self.inner.local_states().len();
            let answers = match times {
                Some(times) => query.transient_distributions(&times)?,
                None => vec![query.steady_distribution()?],
            };
            for (number, answer) in answers.iter().enumerate() {
                let mut own = out.part::<f64>(number * states..(number + 1) * states)?;
                own.view_mut().copy_from(answer.value.view())?;
            }
            Ok(answers.iter().map(|answer| row(answer, f64::NAN)).collect())
        })
    }
}
