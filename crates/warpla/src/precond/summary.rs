//! What was built: a tree of facts, which every report shows in the same way.

use std::fmt;

use serde::{Serialize, Serializer};
use serde_json::{Map, Value};

/// A solver or a preconditioner as it was built, with the parts that it holds.
///
/// It displays as an indented tree, and serialises as nested dictionaries that each have a `type`.
#[derive(Clone, Debug, PartialEq)]
pub struct Summary {
    name: &'static str,
    pub(super) facts: Map<String, Value>,
    parts: Vec<(String, Summary)>,
}

impl Summary {
    pub(crate) fn new(name: &'static str) -> Self {
        Self { name, facts: Map::new(), parts: Vec::new() }
    }

    pub(crate) fn with(mut self, key: &str, value: impl Into<Value>) -> Self {
        self.facts.insert(key.into(), value.into());
        self
    }

    /// `role` says what the part does there, such as `inner`.
    pub(crate) fn with_part(mut self, role: impl Into<String>, part: Self) -> Self {
        self.parts.push((role.into(), part));
        self
    }

    /// Its type, such as `ilu`.
    pub fn name(&self) -> &'static str {
        self.name
    }

    /// As nested dictionaries.
    pub fn to_json(&self) -> Value {
        let name = ("type".into(), self.name.into());
        let parts = self.parts.iter().map(|(role, part)| (role.clone(), part.to_json()));
        Value::Object([name].into_iter().chain(self.facts.clone()).chain(parts).collect())
    }

    /// Facts that are null, false or zero are left out.
    fn write(&self, formatter: &mut fmt::Formatter<'_>, depth: usize) -> fmt::Result {
        formatter.write_str(self.name)?;
        let indent = "  ".repeat(depth + 1);
        for (key, value) in &self.facts {
            match value {
                Value::Null | Value::Bool(false) => {}
                Value::Number(number) if number.as_f64() == Some(0.0) => {}
                Value::Number(number) if number.is_f64() => write!(
                    formatter,
                    "\n{indent}{key}: {:.3e}",
                    value.as_f64().unwrap_or_default()
                )?,
                Value::String(text) => write!(formatter, "\n{indent}{key}: {text}")?,
                _ => write!(formatter, "\n{indent}{key}: {value}")?,
            }
        }
        self.parts.iter().try_for_each(|(role, part)| {
            write!(formatter, "\n{indent}{role}: ")?;
            part.write(formatter, depth + 1)
        })
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.write(formatter, 0)
    }
}

impl Serialize for Summary {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_json().serialize(serializer)
    }
}
