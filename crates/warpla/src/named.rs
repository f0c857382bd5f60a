//! Options that users spell as words, with one spelling for Rust, Python and the command line.

/// Implements `Display` and `FromStr` for an enum. `$what` names it in errors. `_` may stand for `-`.
macro_rules! named {
    ($type:ty, $what:literal, { $($variant:ident => $name:literal),+ $(,)? }) => {
        impl std::fmt::Display for $type {
            fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                formatter.pad(match self {
                    $(Self::$variant => $name),+
                })
            }
        }

        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(name: &str) -> $crate::Result<Self> {
                match &*name.replace('_', "-") {
                    $($name => Ok(Self::$variant),)+
                    _ => Err($crate::Error::InvalidInput(format!(
                        "unknown {} '{name}': choose from {}",
                        $what,
                        [$($name),+].join(", ")
                    ))),
                }
            }
        }
    };
}
pub(crate) use named;
