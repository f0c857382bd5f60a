//! The names that a header may give its columns.

/// Two space-separated lists of names for one column. The second is used only if the header has no
/// name from the first.
pub(super) type Names = [&'static str; 2];

const ROW: Names = ["row i irow", "r from source src"];
const COLUMN: Names = ["column col j icol jcol", "c to target dst"];
const VALUE: Names = ["value val real re", "v data weight rate s x a"];
const IMAGINARY: Names = ["imag im", "imaginary img valueimag"];
pub(super) const TRIPLET: [Names; 3] = [ROW, COLUMN, VALUE];
pub(super) const VECTOR: [Names; 1] = [[VALUE[0], VALUE[0]]];
/// The names of a column that numbers the lines. The leading space makes the empty name one of
/// them.
pub(super) const INDEX: &str = " unnamed0 i row k n node dof";

/// Whether a name is in a list, ignoring units, punctuation and some endings: `Row index` matches
/// `row`, and `index` matches the empty name.
pub(super) fn is_among(name: &str, known: &str) -> bool {
    let name = name.split(['(', '[']).next().unwrap_or_default().to_lowercase();
    let name = name.replace(|symbol: char| !symbol.is_alphanumeric(), "");
    let endings = " index indices idx ind id number num no state part s".split(' ');
    let mut stems = endings.filter_map(|ending| name.strip_suffix(ending));
    stems.any(|stem| known.split(' ').any(|known| known == stem))
}

/// Whether pandas, R or a person gives this name to a first column that numbers the lines.
pub(super) fn is_index(name: &str) -> bool {
    ["", "index", "id", "no", "unnamed: 0"].iter().any(|known| name.eq_ignore_ascii_case(known))
}

pub(super) fn leading_indices(names: &[String]) -> usize {
    names.iter().take_while(|name| is_index(name)).count()
}

/// The places of the wanted columns, and then of any imaginary part.
pub(super) fn find(names: &[String], wanted: &[Names]) -> Option<Vec<usize>> {
    let only = |lists: &Names| {
        let list = lists.iter().find(|list| names.iter().any(|name| is_among(name, list)))?;
        let mut places = (0..names.len()).filter(|&place| is_among(&names[place], list));
        places.next().filter(|_| places.next().is_none())
    };
    let mut places: Vec<_> = wanted.iter().map_while(only).collect();
    // After two indices, a third and last column is the value, whatever its name.
    if names.len() == 3 && matches!(places[..], [0, 1] | [1, 0]) && !is_among(&names[2], "nnz") {
        places.push(2);
    }
    // A real part suggests an imaginary one, which must not be left out under another name.
    let imaginary = only(&IMAGINARY);
    let lacks_part =
        imaginary.is_none() && names.iter().rev().skip(1).any(|it| is_among(it, "real re"));
    (places.len() == wanted.len() && !lacks_part)
        .then(|| places.into_iter().chain(imaginary).collect())
}

/// Whether the words are the whole numbers from `base` on.
pub(super) fn count_from(words: impl IntoIterator<Item: AsRef<str>>, base: usize) -> bool {
    words.into_iter().zip(base..).all(|(word, k)| word.as_ref().parse() == Ok(k))
}

/// Whether the names only count the columns, as `0,1,2` and `V1,V2,V3` do.
pub(super) fn only_count(names: &[String]) -> bool {
    let numbers = names.iter().map(|name| name.trim_start_matches(|it: char| !it.is_numeric()));
    count_from(numbers.clone(), 0) || count_from(numbers, 1)
}

/// Whether a line has a word for the column just before one for the row.
pub(super) fn puts_column_first(line: &str) -> bool {
    let words = line.split([' ', '\t', ',', ';', '|']).filter(|word| !word.is_empty());
    words.clone().zip(words.skip(1)).any(|(a, b)| is_among(a, COLUMN[0]) && is_among(b, ROW[0]))
}
