//! JANI's variables and assignments. An array becomes one variable for each element.

use std::collections::{BTreeMap, HashMap};

use warpla::Result;

use super::expression::{expression, expression_at};
use crate::json::{Json, Value};
use crate::operator::{Operator, Type};
use crate::syntax::{Definition, Form, Named, Node, Renaming, Transient, Variable};

/// An element that is chosen by the state costs one level of nesting for each.
const LONGEST_ARRAY: usize = 256;

/// The length of each array.
#[derive(Default)]
pub struct Arrays(HashMap<String, usize>);

pub fn type_of(json: &Json) -> Result<Type> {
    match json.optional("base").filter(|_| !is_array(json)).unwrap_or(json).as_str() {
        Some("bool") => Ok(Type::Bool),
        Some("int") => Ok(Type::Int),
        Some("real") => Ok(Type::Real),
        _ => Err(json.place.error("this type is not supported here")),
    }
}

fn is_array(of_type: &Json) -> bool {
    of_type.optional("kind").and_then(Json::as_str) == Some("array")
}

/// The elements of an array that is written out, or is constructed with a literal length.
fn elements(json: &Json) -> Result<Vec<Node>> {
    let is_short = |length: f64| (1.0..=LONGEST_ARRAY as f64).contains(&length);
    let length = json.optional("length").map(|length| &length.value);
    match (json.optional("op").and_then(Json::as_str), length) {
        (Some("av"), _) if is_short(json.list_at("elements")?.len() as f64) => {
            json.list_at("elements")?.iter().map(expression).collect()
        }
        (Some("ac"), Some(&Value::Number(length, true))) if is_short(length) => {
            let (name, body) = (json.string_at("var")?, expression_at(json, "exp")?);
            let element = |index| Form::Let(name.into(), index, body.clone());
            Ok((0..length as usize)
                .map(|index| Node::new(element(index), json.place.clone()))
                .collect())
        }
        _ => Err(json.place.error(format!(
            "expected an array whose length is written out, from 1 to {LONGEST_ARRAY}"
        ))),
    }
}

/// The definitions that a variable brings.
pub fn declare(
    json: &Json,
    name: &str,
    module: Option<usize>,
    arrays: &mut Arrays,
) -> Result<Vec<Named<Definition>>> {
    let named = |name: String, item| Named { name, place: json.place.clone(), item };
    let scalar = |name: String, of_type: &Json, initial: Option<Node>| {
        let [least, most] = ["lower-bound", "upper-bound"]
            .map(|key| of_type.optional(key).map(expression).transpose());
        let item = match (type_of(of_type)?, json.is_true_at("transient"), initial) {
            (_, true, None) => {
                return Err(json.place.error("a transient variable needs an initial value"));
            }
            (of_type, true, Some(default)) => {
                Definition::Transient(Transient { of_type, default, in_states: Vec::new() })
            }
            (Type::Real, false, _) => {
                return Err(of_type.place.error("a real variable must be transient"));
            }
            (of_type, false, initial) => {
                Definition::Variable(Variable { of_type, range: [least?, most?], initial, module })
            }
        };
        Ok(named(name, item))
    };
    let of_type = json.get("type")?;
    if !is_array(of_type) {
        return Ok(vec![scalar(
            name.into(),
            of_type,
            json.optional("initial-value").map(expression).transpose()?,
        )?]);
    }
    let values = elements(json.get("initial-value")?)?;
    arrays.0.insert(name.into(), values.len());
    let mut definitions = vec![named(name.into(), Definition::Array(values.len()))];
    for (index, value) in values.into_iter().enumerate() {
        definitions.push(scalar(format!("{name}[{index}]"), of_type.get("base")?, Some(value))?);
    }
    Ok(definitions)
}

impl Arrays {
    /// A destination's assignments, to single variables.
    pub fn assignments(&self, list: &[Json], renaming: &Renaming) -> Result<Vec<Named<Node>>> {
        let level = |json: &Json| match json.optional("index").map(|index| &index.value) {
            Some(&Value::Number(level, _)) => level,
            _ => 0.0,
        };
        if let Some(later) = list.iter().find(|json| level(json) != level(&list[0])) {
            return Err(later.place.error(
                "assignments with different indices, which follow each other, are not supported",
            ));
        }
        let mut assignments = Vec::new();
        let mut of_elements = BTreeMap::<String, Node>::new();
        for json in list {
            let target = json.get("ref")?;
            let local = target.optional("exp").unwrap_or(target).string()?;
            let name = renaming.get(local).map_or(local, String::as_str);
            let place = &target.place;
            match (self.0.get(name), target.optional("index")) {
                (None, None) => assignments.push(Named {
                    name: local.into(),
                    place: place.clone(),
                    item: expression_at(json, "value")?,
                }),
                (None, Some(_)) => return Err(place.error(format!("'{local}' is not an array"))),
                (Some(&length), None) => {
                    let values = elements(json.get("value")?)?;
                    if values.len() != length {
                        return Err(
                            place.error(format!("the array '{local}' has {length} elements"))
                        );
                    }
                    of_elements.extend(
                        values
                            .into_iter()
                            .enumerate()
                            .map(|(k, value)| (format!("{name}[{k}]"), value)),
                    );
                }
                (Some(&length), Some(index)) => {
                    let (index, value) = (expression(index)?, expression_at(json, "value")?);
                    // Reading the chosen element makes an index that is out of range an error.
                    let chosen =
                        Node::new(Form::Element(local.into(), index.clone()), place.clone());
                    let is_valid = Node::apply(Operator::Equal, vec![chosen.clone(), chosen]);
                    for k in 0..length {
                        let element = format!("{name}[{k}]");
                        let kept = of_elements.remove(&element).unwrap_or_else(|| {
                            Node::new(Form::Name(element.clone()), place.clone())
                        });
                        let is_chosen = Node::apply(
                            Operator::Equal,
                            vec![index.clone(), Node::whole(k, place.clone())],
                        );
                        let is_chosen = if k == 0 {
                            Node::apply(Operator::And, vec![is_valid.clone(), is_chosen])
                        } else {
                            is_chosen
                        };
                        of_elements.insert(
                            element,
                            Node::apply(Operator::Choose, vec![is_chosen, value.clone(), kept]),
                        );
                    }
                }
            }
        }
        assignments.extend(of_elements.into_iter().map(|(name, item)| Named {
            name,
            place: item.place.clone(),
            item,
        }));
        Ok(assignments)
    }
}
