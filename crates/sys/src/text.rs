//! Storing a type as its text.

/// Implements the conversions that `#[serde(try_from = "String", into = "String")]` needs, through
/// each type's `FromStr` and `Display`.
#[macro_export]
macro_rules! string_conversions {
    ($($type:ty),+) => {$(
        impl TryFrom<String> for $type {
            type Error = <Self as std::str::FromStr>::Err;

            fn try_from(text: String) -> Result<Self, Self::Error> {
                text.parse()
            }
        }

        impl From<$type> for String {
            fn from(value: $type) -> Self {
                value.to_string()
            }
        }
    )+};
}
