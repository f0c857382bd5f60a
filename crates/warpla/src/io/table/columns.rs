//! What a table's columns mean.

use crate::io::formats::Wanted;

/// More columns than any table has.
pub(super) const MOST: usize = 8;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    /// The line's own number, as pandas and R add it.
    Counter,
    Row,
    Column,
    Value,
    Imaginary,
}

fn role_named(name: &str, wanted: Wanted) -> Option<Role> {
    let name = name.replace(['_', ' ', '-', '.'], "");
    let endings = ["index", "indices", "idx", "ind", "id", "part", "s"];
    let stem = endings.iter().find_map(|ending| name.strip_suffix(ending)).unwrap_or(&name);
    match (stem, wanted) {
        ("" | "unnamed:0", _) | ("i" | "row" | "k" | "n", Wanted::Vector) => Some(Role::Counter),
        ("i" | "r" | "row" | "from" | "source" | "src", Wanted::Matrix) => Some(Role::Row),
        ("j" | "c" | "col" | "column" | "to" | "target" | "dst", Wanted::Matrix) => {
            Some(Role::Column)
        }
        ("v" | "val" | "value" | "data" | "weight" | "rate" | "re" | "real", _) => {
            Some(Role::Value)
        }
        ("im" | "imag" | "imaginary", _) => Some(Role::Imaginary),
        _ => None,
    }
}

/// For names such as `col_num`, `irow` or `to_state`. Only a whole word counts, or a title's
/// "collected" would be a column.
fn index_hinted(name: &str) -> Option<Role> {
    let word = name.split(|symbol: char| !symbol.is_alphabetic()).next()?;
    let stem = ["number", "num", "no", "state"].iter().find_map(|end| word.strip_suffix(end));
    let stem = stem.unwrap_or(word);
    let bare = stem.strip_prefix(['i', 'j']).unwrap_or(stem);
    role_named(bare, Wanted::Matrix)
        .filter(|role| bare.len() > 1 && matches!(role, Role::Row | Role::Column))
}

/// What the words of a line before the data stand for. It may be only a title.
#[derive(Default)]
pub(super) struct Header(Vec<Option<Role>>);

impl Header {
    pub fn new(names: &[String], wanted: Wanted) -> Self {
        let mut header = Self(names.iter().map(|name| role_named(name, wanted)).collect());
        if wanted == Wanted::Vector || header.names_indices() {
            return header;
        }
        let guessed = header.0.iter().zip(names).map(|(role, name)| role.or(index_hinted(name)));
        let guessed = Self(guessed.collect());
        if guessed.names_indices() {
            return guessed;
        }
        // A letter says little by itself: `v` in `u,v,w` is no value, and `c` in `a,b,c` no column.
        let letters = header.0.iter_mut().zip(names).filter(|(_, name)| name.len() == 1);
        letters.for_each(|(role, _)| *role = None);
        header
    }

    /// Whether it heads several columns, of which the first counts the lines.
    pub fn has_counter(&self) -> bool {
        matches!(self.0[..], [Some(Role::Counter), _, ..])
    }

    fn names_indices(&self) -> bool {
        self.0.contains(&Some(Role::Row)) && self.0.contains(&Some(Role::Column))
    }

    /// The one that counts of two lines. The later may be a remark, or give units.
    pub fn or_later(self, later: Self) -> Self {
        let known = |header: &Self| header.0.iter().flatten().count();
        let is_a_header = later.0.windows(2).any(|pair| Self(pair.into()).names_indices());
        if is_a_header || known(&later) >= known(&self) { later } else { self }
    }
}

pub(super) struct Columns {
    pub roles: Vec<Role>,
    /// Whether a header has named them all, which settles what the numbers alone leave open.
    pub are_named: bool,
}

impl Columns {
    pub fn new(header: Header, count: usize, wanted: Wanted) -> Result<Self, String> {
        let is_sure = wanted == Wanted::Vector || header.names_indices() && header.0[0].is_some();
        let named = match &header.0[..] {
            names if names.len() == count && count > 1 => header.0,
            names if names.windows(2).any(|pair| pair == [Some(Role::Column), Some(Role::Row)]) => {
                return Err(format!(
                    "the header puts the column before the row, but has not these {count} fields"
                ));
            }
            _ => vec![None; count.min(MOST)],
        };
        let needed = match wanted {
            Wanted::Matrix => &[Role::Row, Role::Column, Role::Value][..],
            Wanted::Vector => &[Role::Value],
        };
        // Columns of unknown names take what is left, in order.
        let mut left = needed.iter().copied().filter(|&role| !named.contains(&Some(role)));
        let roles: Option<Vec<_>> = named.iter().map(|role| role.or_else(|| left.next())).collect();
        let is_distinct =
            |roles: &Vec<Role>| (0..roles.len()).all(|k| !roles[..k].contains(&roles[k]));
        let is_reordered =
            |roles: &[Role]| !roles.iter().filter(|role| needed.contains(role)).eq(needed);
        match (roles.filter(is_distinct), left.next(), wanted) {
            // As a title such as "data from simulation" or "converted to rows" would have it.
            (Some(roles), None, _) if !is_sure && is_reordered(&roles) => {
                Err("a line above may be a title, or a header that reorders the columns: \
                     add a header such as 'row,column,value'"
                    .into())
            }
            (Some(roles), None, _) => Ok(Self { roles, are_named: !named.contains(&None) }),
            (.., Wanted::Matrix) if count == 3 => {
                Err("the line above is no header of row, column and value, nor an entry".into())
            }
            (.., Wanted::Matrix) => Err(format!(
                "expected triplets of row, column and value, but the line has {count} fields. \
                 Other columns need a header, such as 'index,row,column,real,imag'"
            )),
            (.., Wanted::Vector) => Err(format!(
                "expected one value a line, but this has {count}. Is there a decimal comma? \
                 Other columns need a header, such as 'index,real,imag'"
            )),
        }
    }
}
