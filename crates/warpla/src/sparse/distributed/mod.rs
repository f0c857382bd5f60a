//! What a matrix needs when its rows are spread over ranks.

mod border;
mod colours;
mod ghosted;
mod moving;
mod product;
mod repartition;
mod rows;
mod split;
mod sums;

pub(crate) use border::{Border, Dot, Outside};
pub(crate) use ghosted::Ghosted;
pub(super) use product::Product;
pub use repartition::Renumbering;
pub(crate) use rows::{Rows, distinct};
pub(super) use split::split;
