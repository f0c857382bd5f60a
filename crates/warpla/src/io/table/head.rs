//! What lies above a table's data, and which columns hold its values.

use super::cells::Cells;
use super::{Rules, Table, is_rule, is_skipped, names, next_data};
use crate::io::lines::Lines;
use crate::io::{Format, text};
use crate::{Result, cpu};

const MOST_TITLES: usize = 1000;
/// The header must be among this many lines above the data.
const NEAREST: usize = 16;
/// This many bytes of a line decide its separator, and whether it is data.
const SAMPLE_BYTES: usize = 4096;

impl Table {
    /// Reads down to the first line of data, and gives its cells.
    pub(super) fn read_head(&mut self, lines: &mut Lines, rules: &Rules) -> Result<Cells> {
        let mut first = self.skip_titles(lines, rules)?;
        let has_more = next_data(lines, true)?;
        if has_more && let Some(separator) = self.take_numbers_as_header(&first, lines, rules)? {
            first = self.start_data(lines, separator)?;
        } else if has_more {
            lines.step_back();
        }
        self.choose_columns(&first, has_more, rules).map(|()| first)
    }

    fn skip_titles(&mut self, lines: &mut Lines, rules: &Rules) -> Result<Cells> {
        let mut titles = 0;
        while titles < MOST_TITLES && lines.advance()? {
            if !is_skipped(lines.text()) && !is_rule(lines.text()) {
                let sample = self.split(lines.untrimmed(), rules)?;
                self.find_header(lines, sample.separator, rules)?;
                if self.is_data(&sample, rules) {
                    return self.start_data(lines, sample.separator);
                }
                titles += 1;
            }
            self.titles.insert(0, (lines.number(), text::lossy(lines.untrimmed())));
            self.titles.truncate(NEAREST);
        }
        Err(lines.invalid("no line holds numbers: the file is empty, or in no known format"))
    }

    fn start_data(&mut self, lines: &mut Lines, separator: u8) -> Result<Cells> {
        self.first_line = lines.number();
        self.separator = separator;
        let mut cells = Cells::of(b"", separator)?;
        cells.read(lines).map(|()| cells)
    }

    /// Splits the line's start at the separator that gives the most numbers. Ties go to the later
    /// one.
    fn split(&self, line: &[u8], rules: &Rules) -> Result<Cells> {
        let wants_one = rules.wanted.len() == 1 && rules.options.columns.is_empty();
        let is_one_value = wants_one && (rules.is_value)(line.trim_ascii());
        let is_possible = |separator: &u8| match separator {
            b',' if rules.options.format == Some(Format::DecimalComma) => false,
            b',' => !is_one_value || self.titles.first().is_some_and(|it| it.1.contains(',')),
            // A tab differs from a blank only under a header with tabs, or where lines may vary in
            // length and so would not reveal a missing value.
            b'\t' if rules.wanted.is_empty() && !line.starts_with(b"\t") => true,
            b'\t' => self.titles.iter().any(|(_, title)| title.contains('\t')),
            _ => true,
        };
        let sample = &line[..line.len().min(SAMPLE_BYTES)];
        let separators = b", |;\t".iter().copied().filter(is_possible);
        let splits = cpu::collect(separators.map(|separator| Cells::of(sample, separator)))?;
        // Words of a note may be numbers too, so a leading number counts for most.
        let leads = |cells: &Cells| {
            cells.iter().find(|it| !it.is_empty()).is_some_and(|it| rules.is_data(it))
        };
        let score = |cells: &Cells| (leads(cells), rules.count_data(cells));
        Ok(splits.into_iter().max_by_key(score).expect("blanks are always possible"))
    }

    fn is_data(&self, cells: &Cells, rules: &Rules) -> bool {
        let numbers = rules.count_data(cells);
        let is_mostly = 2 * numbers > cells.iter().filter(|cell| !cell.is_empty()).count();
        let leading = if cells.separator == b' ' { 2 } else { 1 };
        let is_led = (0..leading).all(|place| rules.is_data(cells.get(place)));
        numbers > 0 && (self.is_named || is_mostly || is_led)
    }

    fn set_header(&mut self, line: u64, names: Vec<String>, rules: &Rules) {
        let places = rules.find(&names);
        self.is_named = places.is_some();
        self.used = places.unwrap_or_default();
        self.header_line = line;
        self.names = names;
    }

    /// pandas heads its columns with `0,1,2`. Such a first line is the header if the current one
    /// adds an index, or if the option columns has those names. Then this gives the separator.
    fn take_numbers_as_header(
        &mut self,
        first: &Cells,
        lines: &Lines,
        rules: &Rules,
    ) -> Result<Option<u8>> {
        let cells = first.iter().map(text::lossy);
        let indices = cells.clone().take_while(|cell| names::is_index(cell)).count();
        if self.is_named || !names::count_from(cells.clone().skip(indices), 0) {
            return Ok(None);
        }
        let mut names = cpu::listed(cells)?;
        let own = self.split(lines.untrimmed(), rules)?.separator;
        let below = Cells::of(lines.untrimmed(), if indices > 0 { first.separator } else { own })?;
        // Other than between tabs, a line with one more cell may as well have a decimal comma.
        let has_index = below.get(0) == b"0" || lines.text().contains(&b'\t');
        let is_header = if indices > 0 {
            // Empty cells above empty cells are a margin.
            !below.get(indices - 1).is_empty()
        } else if has_index
            && rules.count_data(&below) == names.len() + 1
            && !(rules.is_value)(lines.text())
        {
            names.insert(0, String::new());
            true
        } else {
            rules.options.format.is_none() && rules.find(&names).is_some()
        };
        if is_header {
            self.set_header(self.first_line, names, rules);
        }
        Ok(is_header.then_some(below.separator))
    }

    /// Finds the header that the current line would have as data: the nearest line that names the
    /// wanted columns, or else one that has a word for each column.
    fn find_header(&mut self, lines: &Lines, of_data: u8, rules: &Rules) -> Result<()> {
        let data = Cells::of(lines.untrimmed(), of_data)?;
        let width = data.len();
        // R quotes the names of its rows and no numbers, and its header has no cell for them.
        let is_quoted = lines.text().starts_with(b"\"");
        let is_from_r =
            lines.text().strip_prefix(b"\"1\"").is_some_and(|rest| !rest.contains(&b'"'));
        let has_index = is_from_r && width > 1 && width != rules.wanted.len();
        let mut header = (0, vec![String::new(); has_index.into()]);
        let mut line_below = lines.number();
        for (line, title) in &self.titles {
            let comment = title.trim_start().strip_prefix(['#', '%']);
            let (mut names, separator) = names_in(comment.unwrap_or(title), of_data)?;
            let is_known = rules.find(&names).is_some() || width > 3 && names::only_count(&names);
            let is_counted = is_known && of_data != b',' && data.get(0) == b"1";
            if names.len() + 1 == width && (is_quoted && title.starts_with('"') || is_counted) {
                names.insert(0, String::new());
            }
            // Notes may be empty in the first line, and a decimal comma would add a cell to it.
            let fits = names.len() == width || separator != b' ' && names.len() >= width.min(3);
            let is_apart = line + 1 < std::mem::replace(&mut line_below, *line);
            let is_number = |name: &String| text::real(name.as_bytes()).is_some();
            let is_spoiled = names.first().is_some_and(is_number) && !names::only_count(&names);
            let is_prose = comment.is_some() || is_apart || is_sentence(title);
            let is_title = match separator {
                _ if names.iter().any(|name| name.starts_with(['-', '(', '[', '*', '='])) => true,
                b' ' => separator != of_data || is_prose || is_spoiled,
                _ => separator != of_data && names.iter().any(|name| name.contains(' ')),
            };
            if fits && rules.find(&names).is_some() {
                header = (*line, names);
                break;
            } else if fits && width > 1 && header.0 == 0 && !is_title {
                header = (*line, names);
            }
        }
        self.set_header(header.0, header.1, rules);
        Ok(())
    }

    /// Settles the columns from the first line of data. `has_more` tells whether another follows.
    fn choose_columns(&mut self, first: &Cells, has_more: bool, rules: &Rules) -> Result<()> {
        // A cell that starts with a letter is a note. An empty cell counts as one only under a
        // header, or in the left margin. What may be a list must not lose a spoiled value, so its
        // only note is a word at the end.
        let may_be_list = rules.wanted.is_empty() && self.names.is_empty();
        let margin = first.iter().take_while(|cell| cell.is_empty()).count();
        let is_last_word = |place, cell: &[u8]| {
            place + 1 == first.len() && cell.len() > 1 && !cell.iter().any(u8::is_ascii_digit)
        };
        let is_note = |place: usize| match first.get(place) {
            _ if may_be_list && !has_more => false,
            [] => self.header_line > 0 || place < margin,
            cell if may_be_list && !is_last_word(place, cell) => false,
            cell => !rules.is_data(cell) && text::lossy(cell).starts_with(char::is_alphabetic),
        };
        let given = &rules.options.columns;
        if !self.is_named && given.is_empty() {
            let places = names::leading_indices(&self.names)..first.len();
            self.used = cpu::listed(places.filter(|&place| !is_note(place)))?;
            self.margin = if self.names.is_empty() { margin } else { 0 };
        } else if !self.is_named {
            let places: Option<_> = given.iter().map(|place| place.parse().ok()).collect();
            let missing = format!("no header above has the columns {given:?}");
            self.used = places.ok_or_else(|| self.invalid(self.first_line, missing))?;
            self.is_named = true;
        }
        self.width = self.used.len();
        self.is_list = may_be_list && self.width == first.len();
        let values = self.used.iter().map(|&place| text::lossy(first.get(place)));
        self.is_numbered = self.names.is_empty() && names::count_from(values, 0);
        match self.width {
            0 => Err(self.invalid(self.first_line, "the line has an index, but no value")),
            _ => Ok(()),
        }
    }

    /// Fails if the line above the data may be a header that lacks a name for the index, or damaged
    /// data such as `$1.5`, `1.5 kN` or `1 l 2x`.
    pub(super) fn check_line_above(&self, rules: &Rules) -> Result<()> {
        let Some((line, title)) = self.titles.first() else { return Ok(()) };
        let width = self.width;
        let is_blank = is_skipped(title.trim().as_bytes());
        let is_short = width > 3 && names_in(title, self.separator)?.0.len() + 1 == width;
        let is_open = !self.is_named && rules.options.format.is_none();
        if is_short && is_open && self.is_counted && !is_blank && !is_sentence(title) {
            let readings = "above a first column that only counts the lines, or that holds values";
            return Err(self.either(*line, readings, "the option columns, or a name for each"));
        }
        let title = title.trim();
        let is_number = |word: &str| text::number(word.as_bytes()).is_some();
        let is_float = |word: &&str| is_number(word) && word.contains('.');
        let words: Vec<_> = title.split_whitespace().take(width + 8).collect();
        let rules_above = self.titles.iter().filter(|it| is_rule(it.1.trim().as_bytes())).count();
        let is_column = width == 1 && !rules.wanted.is_empty();
        let may_be_data = match words[..] {
            _ if line + 1 < self.first_line || *line == self.header_line => false,
            _ if is_rule(title.as_bytes()) => is_column && rules_above == 1,
            _ if is_blank || title.contains("--") || title.contains("==") => false,
            [first, ..] if width > 1 => words.len() == width && is_number(first),
            _ if self.is_named && title.starts_with([',', ';']) => true,
            [only] => only.starts_with(char::is_numeric) || !only.contains(char::is_alphabetic),
            _ => words.first().is_some_and(|it| is_number(it)) || words.iter().any(is_float),
        };
        let readings = format!("a title, or {} may be a value", text::quote(title.as_bytes()));
        if may_be_data { Err(self.either(*line, &readings, "a leading '# '")) } else { Ok(()) }
    }
}

/// A line's cells and its separator. That is the data's, unless the line has only another.
fn names_in(line: &str, of_data: u8) -> Result<(Vec<String>, u8)> {
    let candidates = [of_data, b',', b';', b'|'].into_iter().filter(|&it| it != b' ');
    let separator = { candidates }.find(|it| line.as_bytes().contains(it)).unwrap_or(b' ');
    let cells = Cells::of(line.as_bytes(), separator)?;
    Ok((cpu::listed(cells.iter().map(text::lossy))?, separator))
}

/// Whether a line reads like a sentence. With blanks as separators, only its capitals tell
/// `Imported from Excel` from a row of names.
fn is_sentence(line: &str) -> bool {
    let is_small_word = |word: &str| word.len() > 1 && word.chars().all(char::is_lowercase);
    line.trim_start().starts_with(char::is_uppercase) && line.split_whitespace().any(is_small_word)
}
