//! The `#` lines that begin a section. All others are comments.

use crate::Result;
use crate::io::lines::Lines;

/// What a section other than the moves holds.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Content {
    Valuations,
    Labels,
    /// Labels as Storm lists them.
    DeclaredLabels,
    StateRewards,
    MoveRewards,
}

pub(super) enum Heading<'a> {
    /// With the model's type, if it is stated.
    Transitions(Option<&'a [u8]>),
    /// Names the rewards of the next section, or leaves them unnamed.
    RewardStructure(Option<&'a [u8]>),
    Section(Content),
}

impl<'a> Heading<'a> {
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let text = line.strip_prefix(b"#")?;
        let words = text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
        Some(match words.take(3).collect::<Vec<_>>()[..] {
            [b"Transitions"] => Self::Transitions(None),
            [b"Transitions", [b'(', name @ .., b')']] => Self::Transitions(Some(name)),
            [b"States"] => Self::Section(Content::Valuations),
            [b"Labels"] => Self::Section(Content::Labels),
            [b"DECLARATION"] => Self::Section(Content::DeclaredLabels),
            [b"State", b"rewards"] => Self::Section(Content::StateRewards),
            [b"Transition", b"rewards"] => Self::Section(Content::MoveRewards),
            [b"Reward", b"structure" | b"structure:", ..] => {
                let name = text.split(|&byte| byte == b'"').nth(1);
                Self::RewardStructure(name.filter(|name| !name.is_empty()))
            }
            _ => return None,
        })
    }
}

/// Moves to the section's next line, if it has one.
#[inline]
pub(super) fn advance_in_section(lines: &mut Lines) -> Result<bool> {
    while lines.advance()? {
        if !lines.text().starts_with(b"#") {
            return Ok(true);
        }
        if Heading::of(lines.text()).is_some() {
            lines.step_back();
            break;
        }
    }
    Ok(false)
}
