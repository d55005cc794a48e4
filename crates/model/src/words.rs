//! Enums whose variants users name by a word.

/// Defines an enum whose variants users name by a word.
#[macro_export]
macro_rules! words {
    ($(#[$doc:meta])* $name:ident $kind:literal { $($(#[$variant_doc:meta])* $variant:ident = $word:literal,)+ }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, serde::Serialize, serde::Deserialize)]
        pub enum $name { $($(#[$variant_doc])* #[serde(rename = $word)] $variant,)+ }

        impl $name {
            /// Every variant, in order.
            pub const ALL: &'static [Self] = &[$(Self::$variant),+];

            /// The word for this variant.
            pub fn name(self) -> &'static str {
                match self { $(Self::$variant => $word,)+ }
            }

            /// Reads the word in any case.
            pub fn parse(typed: &str) -> Result<Self, $crate::Problem> {
                match $crate::value::word(typed).as_str() {
                    $($word => Ok(Self::$variant),)+
                    _ => Err($crate::Problem::unknown($kind, typed, [$($word),+])),
                }
            }

            /// Like `parse`, but `auto` is a word too, which gives `None`.
            pub fn parse_or_auto(typed: &str) -> Result<Option<Self>, $crate::Problem> {
                $crate::value::unless("auto", typed, Self::parse)
                    .map_err(|_| $crate::Problem::unknown($kind, typed, ["auto", $($word),+]))
            }
        }

        impl From<$name> for $crate::cell::Cell {
            fn from(word: $name) -> Self {
                word.name().into()
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(self.name())
            }
        }
    };
}
