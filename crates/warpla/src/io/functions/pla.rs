//! Espresso's PLA format, with binary inputs. The first input changes slowest.

use super::{FunctionFile, FunctionFormat};
use crate::io::input::Input;
use crate::spectral::Table;
use crate::{Array, Result, cpu, interrupt};

/// The most values in all outputs together, as bits.
const MOST_BITS: u32 = 34;

/// What the cubes have said of a value.
const ON: u8 = 1;
const OFF: u8 = 2;
const OPEN: u8 = 4;

#[derive(Default)]
struct Pla {
    inputs: Option<usize>,
    outputs: Option<usize>,
    promised: Option<usize>,
    input_names: Vec<String>,
    output_names: Vec<String>,
    /// The sets that the cubes give. None for the default.
    sets: Option<u8>,
    /// Whether cubes add up by exclusive or.
    is_esop: bool,
    marks: Vec<u8>,
    cubes: usize,
    /// The characters of a cube that goes on in the next line.
    cube: Vec<char>,
}

impl Pla {
    /// Returns whether the file goes on.
    fn keyword(&mut self, line: &str) -> Result<bool, String> {
        let mut words = line.split_whitespace();
        let keyword = words.next().unwrap_or("").to_lowercase();
        let first = words.clone().next().unwrap_or("").to_lowercase();
        let count = || first.parse().map(Some).map_err(|_| format!("{keyword} needs a count"));
        match &*keyword {
            ".i" | ".o" | ".type" if !self.marks.is_empty() => {
                return Err(format!("{keyword} comes after a cube"));
            }
            ".i" => self.inputs = count()?,
            ".o" => self.outputs = count()?,
            ".p" => self.promised = count()?,
            ".ilb" => self.input_names.extend(words.map(Into::into)),
            ".ob" => self.output_names.extend(words.map(Into::into)),
            ".type" => {
                self.is_esop = first == "esop";
                self.sets = Some(match &*first {
                    "f" | "esop" => ON,
                    "r" => OFF,
                    "fd" => ON | OPEN,
                    "fr" => ON | OFF,
                    "dr" => OPEN | OFF,
                    "fdr" => ON | OPEN | OFF,
                    _ => {
                        return Err(format!(
                            "unknown .type {first:?}: choose from f, r, fd, fr, dr, fdr, esop"
                        ));
                    }
                });
            }
            ".e" | ".end" => return Ok(false),
            // These steer the minimiser, and do not change the function.
            ".phase" | ".pair" | ".model" => {}
            ".mv" => {
                return Err(
                    "multiple-valued inputs (.mv) are not read: write the values as digits".into(),
                );
            }
            _ => return Err(format!("the keyword {keyword:?} is not supported")),
        }
        Ok(true)
    }

    /// The inputs and outputs, with room for their values.
    fn shape(&mut self) -> Result<(usize, usize), String> {
        let (Some(inputs), Some(outputs @ 1..)) = (self.inputs, self.outputs) else {
            return Err("the counts .i and .o must come first, with at least one output".into());
        };
        if inputs > MOST_BITS as usize || outputs as u64 > 1 << (MOST_BITS as usize - inputs) {
            return Err(format!(
                "{outputs} outputs of {inputs} inputs are more than the limit of 2^{MOST_BITS} values"
            ));
        }
        if self.marks.is_empty() {
            self.marks = cpu::zeros(outputs << inputs).map_err(|error| error.to_string())?;
        }
        Ok((inputs, outputs))
    }

    fn sets(&self) -> u8 {
        self.sets.unwrap_or(ON | OPEN)
    }

    fn cube_line(&mut self, line: &str) -> Result<(), String> {
        let (inputs, outputs) = self.shape()?;
        let fields: Vec<_> = line
            .split(|c: char| c.is_whitespace() || c == '|')
            .filter(|field| !field.is_empty())
            .collect();
        if self.cube.is_empty() && fields.len() == 2 && fields[0].len() != inputs {
            return Err(format!("a cube must have {inputs} inputs, not {}", fields[0].len()));
        }
        self.cube.extend(fields.iter().flat_map(|field| field.chars()));
        let (cube, wanted) = (&self.cube, inputs + outputs);
        if cube.len() > wanted {
            return Err(format!(
                "a cube must have {inputs} inputs and {outputs} outputs, but this or the line before does not"
            ));
        }
        if cube.len() < wanted {
            return Ok(());
        }
        let (mut fixed, mut free) = (0, 0);
        for &c in &cube[..inputs] {
            if !"01-2xX".contains(c) {
                return Err(format!("an input must be 0, 1 or -, not {c:?}"));
            }
            (fixed, free) =
                (fixed << 1 | usize::from(c == '1'), free << 1 | usize::from(!"01".contains(c)));
        }
        let sets = self.sets();
        for (&c, marks) in cube[inputs..].iter().zip(self.marks.chunks_mut(1 << inputs)) {
            let mark = sets
                & match c {
                    '1' | '4' => ON,
                    '0' => OFF,
                    '-' | '2' => OPEN,
                    '~' | '3' => 0,
                    _ => return Err(format!("an output must be 0, 1, - or ~, not {c:?}")),
                };
            let subsets =
                std::iter::successors(Some(free), |&part| (part > 0).then(|| (part - 1) & free));
            for part in subsets.take_while(|_| mark != 0) {
                let own = &mut marks[fixed | part];
                *own = if self.is_esop { *own ^ mark } else { *own | mark };
                if *own & (ON | OFF) == ON | OFF {
                    return Err(format!("an output is both 0 and 1 at {:0inputs$b}", fixed | part));
                }
            }
        }
        self.cubes += 1;
        self.cube.clear();
        Ok(())
    }

    fn finish(mut self) -> Result<FunctionFile, String> {
        let (inputs, outputs) = self.shape()?;
        if !self.cube.is_empty() {
            return Err("the last cube is cut off".into());
        }
        if let Some(promised) = self.promised.filter(|&promised| promised > self.cubes) {
            return Err(format!(
                "the file is cut off: .p promises {promised} cubes, but there are {}",
                self.cubes
            ));
        }
        for (keyword, names, count) in
            [(".ilb", &self.input_names, inputs), (".ob", &self.output_names, outputs)]
        {
            if !names.is_empty() && names.len() != count {
                return Err(format!("{keyword} must give {count} names, not {}", names.len()));
            }
        }
        // What no cube covers belongs to the set that the cubes do not give.
        let unmarked =
            [OFF, ON, OPEN].into_iter().find(|set| self.sets() & set == 0).unwrap_or(OPEN);
        let mut dont_cares = 0;
        for own in &mut self.marks {
            let mark = if *own == 0 { unmarked } else { *own };
            dont_cares += usize::from(mark == OPEN);
            *own = mark & ON;
        }
        let shape = if outputs == 1 { vec![1 << inputs] } else { vec![outputs, 1 << inputs] };
        let file = FunctionFile::new(
            Table::new(Array::from(self.marks), 1 << inputs),
            shape,
            FunctionFormat::Pla,
        );
        Ok(FunctionFile {
            input_names: self.input_names,
            output_names: self.output_names,
            dont_cares,
            ..file
        })
    }
}

pub(super) fn read<'a>(
    input: &Input,
    lines: impl Iterator<Item = (u64, &'a str)>,
) -> Result<FunctionFile> {
    let (mut pla, mut goes_on) = (Pla::default(), true);
    for (number, line) in lines {
        interrupt::check()?;
        let outcome = match line.starts_with('.') {
            _ if !goes_on => Err("there is more after the end".into()),
            true => pla.keyword(line),
            false => pla.cube_line(line).map(|()| true),
        };
        goes_on = outcome.map_err(|message| input.invalid(Some(number), message))?;
    }
    pla.finish().map_err(|message| input.invalid(None, message))
}
