//! Serialises errors, so that every rank can end with the same kind and cause.

use std::collections::BTreeSet;
use std::sync::{Mutex, PoisonError};

use serde_json::{Value, json};

use crate::Error;

pub(super) fn encode(error: &Error) -> Vec<u8> {
    let fields = match error {
        Error::NotFinite { what, row, column } => json!(["not finite", what, row, column]),
        Error::ZeroPivot { preconditioner, row, advice } => {
            json!(["zero pivot", preconditioner, row, advice])
        }
        Error::Singular { column, nullity } => json!(["singular", "", column, nullity]),
        Error::OutOfMemory { device, bytes } => json!(["memory", device, bytes]),
        Error::TooMuchFill { budget, advice } => json!(["fill", advice, budget]),
        Error::Overflow(message) => json!(["overflow", message]),
        Error::Interrupted => json!(["interrupted"]),
        Error::NotConverged(message) => json!(["not converged", message]),
        Error::DeviceUnavailable(message) => json!(["device", message]),
        Error::Cuda(message) => json!(["cuda", message]),
        Error::Operator(cause) => json!(["operator", cause.to_string()]),
        other => json!(["input", other.to_string()]),
    };
    fields.to_string().into_bytes()
}

/// Interns a string as `&'static str` by leaking it. These are the library's own few phrases, so
/// the leak is bounded.
fn lasting(text: &Value) -> &'static str {
    static KNOWN: Mutex<BTreeSet<&'static str>> = Mutex::new(BTreeSet::new());
    let mut known = KNOWN.lock().unwrap_or_else(PoisonError::into_inner);
    let text = text.as_str().unwrap_or("");
    if !known.contains(text) {
        known.insert(String::from(text).leak());
    }
    known.get(text).expect("it was just put there")
}

/// Rebuilds an error that arose on `rank`. Its row numbers are global.
pub(super) fn decode(bytes: &[u8], rank: usize) -> Error {
    let fields: Value = serde_json::from_slice(bytes).unwrap_or_default();
    let text = fields[1].as_str().unwrap_or("");
    let number = |at: usize| fields[at].as_u64().map(|n| n as usize);
    let message = format!("on rank {rank}: {text}");
    let amount = number(2).unwrap_or(0);
    match fields[0].as_str().unwrap_or("") {
        "not finite" => {
            Error::NotFinite { what: lasting(&fields[1]), row: amount, column: number(3) }
        }
        "zero pivot" => Error::ZeroPivot {
            preconditioner: lasting(&fields[1]),
            row: amount,
            advice: lasting(&fields[3]),
        },
        "singular" => Error::Singular { column: amount, nullity: number(3).unwrap_or(1) },
        "memory" => Error::OutOfMemory { device: format!("{text} of rank {rank}"), bytes: amount },
        "fill" => Error::TooMuchFill { budget: amount, advice: lasting(&fields[1]) },
        "overflow" => Error::Overflow(message),
        "interrupted" => Error::Interrupted,
        "not converged" => Error::NotConverged(message),
        "device" => Error::DeviceUnavailable(message),
        "cuda" => Error::Cuda(message),
        "operator" => Error::Operator(message.into()),
        _ => Error::InvalidInput(message),
    }
}
