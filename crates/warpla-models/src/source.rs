//! A model's text, parsed but without values for its constants.

use std::path::Path;
use std::sync::Arc;

use warpla::Result;
use warpla::internal::read_text;

use crate::explore::{ExploreOptions, explore};
use crate::model::Model;
use crate::program::Program;
use crate::scope::Constants;
use crate::syntax::{Definition, Description, Named, require_distinct};
use crate::text::{Text, with_deep_stack};
use crate::{jani, prism};

/// The most bytes of a model, or of a file of properties.
const LONGEST_TEXT: usize = 64 << 20;
const PRISM_ENDINGS: [&str; 4] = ["prism", "pm", "sm", "nm"];

/// A model in the PRISM language or in JANI, with its properties.
#[derive(Clone)]
pub struct Source(Arc<Description>);

/// The last ending of a file's name but that of its packing, in lower case.
fn ending(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    let unpacked = name.trim_end_matches(".gz").trim_end_matches(".xz");
    unpacked.rsplit_once('.').map_or(String::new(), |(_, ending)| ending.into())
}

impl Source {
    /// Whether a file is one by its name: `.prism`, `.pm`, `.sm`, `.nm` or `.jani`, packed or not.
    pub fn is_named(path: impl AsRef<Path>) -> bool {
        let ending = ending(path.as_ref());
        ending == "jani" || PRISM_ENDINGS.contains(&&*ending)
    }

    /// Reads a file, which is JANI if it starts with a brace.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        let text = read_text(path.as_ref(), LONGEST_TEXT)?;
        if text.trim_start().starts_with('{') {
            Self::from_jani(path, &text)
        } else {
            Self::from_prism(path, &text)
        }
    }

    /// Parses the PRISM language. Errors give the `name`.
    pub fn from_prism(name: impl AsRef<Path>, text: &str) -> Result<Self> {
        let text = Text::new(name.as_ref(), text);
        with_deep_stack(|| prism::model(&text)).map(|model| Self(model.into()))
    }

    /// Parses JANI. Errors give the `name`.
    pub fn from_jani(name: impl AsRef<Path>, text: &str) -> Result<Self> {
        let text = Text::new(name.as_ref(), text);
        with_deep_stack(|| jani::model(&text)).map(|model| Self(model.into()))
    }

    /// Adds a file of properties in PRISM's language, with its constants, formulas and labels.
    pub fn with_properties(self, path: impl AsRef<Path>) -> Result<Self> {
        let text = Text::new(path.as_ref(), read_text(path.as_ref(), LONGEST_TEXT)?);
        let mut added = with_deep_stack(|| prism::properties(&text))?;
        require_distinct("property", &added.properties)?;
        let mut description = Arc::unwrap_or_clone(self.0);
        let own = &mut description.declarations;
        // A JANI model has the constants and the properties of the file that it was converted with.
        let is_open = |it: &Named<Definition>| matches!(it.item, Definition::Constant(_, None));
        added.definitions.retain(|new| {
            !own.definitions.iter().any(|old| old.name == new.name && is_open(old) && is_open(new))
        });
        own.properties.retain(|old| added.properties.iter().all(|new| new.name != old.name));
        own.definitions.extend(added.definitions);
        own.labels.extend(added.labels);
        own.properties.extend(added.properties);
        Ok(Self(description.into()))
    }

    /// The names of its properties. One that has none is named by its text.
    pub fn properties(&self) -> Vec<&str> {
        self.0.property_names()
    }

    /// Finds the reachable states. A constant needs a value only if something depends on it.
    pub fn explore(&self, constants: &Constants, options: ExploreOptions) -> Result<Model> {
        let program = with_deep_stack(|| Program::new(&self.0, constants))?;
        Ok(Model {
            description: self.0.clone(),
            constants: constants.clone(),
            space: explore(program, options)?.into(),
        })
    }
}
