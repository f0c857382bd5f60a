//! Markov models in the PRISM language and in JANI.

use std::collections::BTreeMap;
use std::path::PathBuf;

use pyo3::prelude::*;
use warpla_models::{CheckOptions, Constant, ExploreOptions, Source};

use crate::errors::native;
use crate::markov::{Chain, ChainBuilder, Row};
use crate::ranks::{Ranks, or_alone};
use crate::tensor::Tensor;

#[derive(FromPyObject)]
enum GivenConstant {
    Truth(bool),
    Number(f64),
}

#[pyclass(frozen, module = "warpla._core")]
pub struct Model(warpla_models::Model);

#[pymethods]
impl Model {
    /// Whether a file holds one, by its name.
    #[staticmethod]
    fn is_named(path: PathBuf) -> bool {
        Source::is_named(path)
    }

    #[staticmethod]
    fn read(
        py: Python,
        path: PathBuf,
        constants: BTreeMap<String, GivenConstant>,
        properties: Option<PathBuf>,
        memory_budget: Option<usize>,
    ) -> PyResult<Self> {
        let constants = constants.into_iter().map(|(name, value)| match value {
            GivenConstant::Truth(truth) => (name, Constant::Truth(truth)),
            GivenConstant::Number(number) => (name, Constant::Number(number)),
        });
        native(py, || {
            let source =
                properties.into_iter().try_fold(Source::read(path)?, Source::with_properties)?;
            let mut options = ExploreOptions::default();
            options.memory_budget = memory_budget;
            source.explore(&constants.collect(), options).map(Self)
        })
    }

    fn builder(&self, py: Python, ranks: Option<Ranks>) -> PyResult<ChainBuilder> {
        ChainBuilder::of(py, || self.0.distributed_builder(&or_alone(ranks)))
    }

    /// The kind, and the names of the properties and of the variables.
    fn facts(&self) -> (String, Vec<&str>, Vec<&str>) {
        (self.0.kind().to_string(), self.0.properties(), self.0.variables())
    }

    fn warnings(&self) -> Vec<String> {
        self.0.warnings()
    }

    /// Writes a variable's value in each state, and tells whether those are truths.
    fn valuations(&self, py: Python, name: &str, out: &Tensor) -> PyResult<bool> {
        native(py, || {
            let (values, are_truths) = self.0.valuations(name)?;
            out.array::<i32>("int32")?.view_mut().copy_from((&values).into())?;
            Ok(are_truths)
        })
    }

    /// Writes a byte for each state, which tells whether it satisfies the condition.
    fn mark(&self, py: Python, chain: &Chain, condition: &str, out: &Tensor) -> PyResult<()> {
        native(py, || {
            let set = self.0.states_where(&chain.inner, condition)?;
            let mut mask = out.array::<u8>("uint8")?;
            let mask = mask.view_mut().into_slice().expect("the Python half passes host arrays");
            mask.iter_mut().zip(set).for_each(|(byte, is_in)| *byte = is_in.into());
            Ok(())
        })
    }

    /// The answer, and whether it is a truth. With `out`, the values of all states are written there.
    fn check(
        &self,
        chain: &Bound<Chain>,
        property: &str,
        initial: Option<usize>,
        tolerances: (f64, f64),
        out: Option<&Tensor>,
    ) -> PyResult<(Row, bool)> {
        let inner = &chain.get().inner;
        native(chain.py(), || {
            let mut options = CheckOptions::default();
            (options.rtol, options.atol) = tolerances;
            options.initial = initial;
            options.all_states = out.is_some();
            let found = self.0.check(inner, property, options)?;
            if let Some(out) = out {
                out.scalars()?.view_mut().copy_from((&found.values).into())?;
            }
            let row = (
                found.value,
                found.error,
                found.error_is_bound,
                found.method.to_string(),
                found.steps,
            );
            Ok((row, found.is_truth))
        })
    }

    fn write_drn(&self, py: Python, path: PathBuf) -> PyResult<()> {
        native(py, || self.0.write_drn(path))
    }
}
