//! JSON in which each value knows its place, so that an error in a model can show it.

use std::cell::Cell;
use std::sync::Arc;

use warpla::Result;

use crate::text::{Place, Text};

/// JANI writes a long sum or conjunction as nested pairs, so this is more than an expression may nest.
const MOST_NESTING: usize = 5000;

pub struct Json {
    pub value: Value,
    pub place: Place,
}

pub enum Value {
    Null,
    Truth(bool),
    /// And whether it is written as an integer.
    Number(f64, bool),
    String(String),
    List(Vec<Json>),
    Object(Vec<(String, Json)>),
}

peg::parser! {
    grammar json(text: &Arc<Text>, depth: &Cell<usize>) for str {
        rule _ = quiet!{[' ' | '\t' | '\r' | '\n']*}
        rule string() -> String
            = quiet!{quoted:$("\"" ([^ '"' | '\\'] / "\\" [_])* "\"") {? serde_json::from_str(quoted).or(Err("")) }}
            / expected!("a string")
        rule number() -> Value = digits:$(['-' | '0'..='9'] ['0'..='9' | '.' | 'e' | 'E' | '+' | '-']*) {?
            digits.parse().map(|value| Value::Number(value, !digits.contains(['.', 'e', 'E']))).or(Err(""))
        }
        rule member() -> (String, Json) = key:string() _ ":" _ value:value() { (key, value) }
        rule enter() = {? depth.update(|depth| depth + 1); if depth.get() > MOST_NESTING { Err("at most 5000 levels of nesting") } else { Ok(()) } }
        rule leave() = { depth.update(|depth| depth - 1) }
        rule bare() -> Value
            = quiet!{"{"} enter() _ members:(member() ** ("," _)) "}" leave() { Value::Object(members) }
            / quiet!{"["} enter() _ elements:(value() ** ("," _)) "]" leave() { Value::List(elements) }
            / quiet!{string:string() { Value::String(string) } / number() / "null" { Value::Null }
                / "true" { Value::Truth(true) } / "false" { Value::Truth(false) }}
            / expected!("a value")
        rule value() -> Json = at:position!() value:bare() _ { Json { value, place: text.at(at) } }
        pub rule document() -> Json = _ value:value() (quiet!{![_]} / expected!("the end")) { value }
    }
}

impl Json {
    pub fn parse(text: &Arc<Text>) -> Result<Self> {
        json::document(&text.content, text, &Cell::new(0)).map_err(|error| text.syntax_error(error))
    }

    /// A member of an object, unless it is absent or null.
    pub fn optional(&self, key: &str) -> Option<&Self> {
        let Value::Object(members) = &self.value else { return None };
        let found = members.iter().find(|(name, _)| name == key).map(|(_, value)| value);
        found.filter(|found| !matches!(found.value, Value::Null))
    }

    pub fn get(&self, key: &str) -> Result<&Self> {
        self.optional(key)
            .ok_or_else(|| self.place.error(format!("expected an object with \"{key}\"")))
    }

    pub fn as_str(&self) -> Option<&str> {
        if let Value::String(string) = &self.value { Some(string) } else { None }
    }

    pub fn string(&self) -> Result<&str> {
        self.as_str().ok_or_else(|| self.place.error("expected a string"))
    }

    pub fn string_at(&self, key: &str) -> Result<&str> {
        self.get(key)?.string()
    }

    /// The list in a member, which is empty if that is absent.
    pub fn list_at(&self, key: &str) -> Result<&[Self]> {
        match self.optional(key) {
            None => Ok(&[]),
            Some(Self { value: Value::List(elements), .. }) => Ok(elements),
            Some(other) => Err(other.place.error("expected a list")),
        }
    }

    pub fn is_true_at(&self, key: &str) -> bool {
        self.optional(key).is_some_and(|flag| matches!(flag.value, Value::Truth(true)))
    }
}
