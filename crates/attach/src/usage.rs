//! What turns use.

use std::fmt;
use std::ops::Add;

use serde::{Deserialize, Serialize};

/// What was used, as far as the executor reported it.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema))]
#[serde(default)]
#[non_exhaustive]
pub struct Usage {
    /// Tokens, in and out.
    pub tokens: u64,
    /// Tool calls begun.
    pub tool_calls: u64,
    /// Requests for permission that were denied.
    pub denials: u64,
    /// What it cost, if the executor said.
    pub cost: Option<Cost>,
}

impl Add for Usage {
    type Output = Self;

    fn add(self, more: Self) -> Self {
        let cost = match (self.cost, more.cost) {
            (Some(Cost { millionths, currency }), Some(more)) if currency == more.currency => {
                Some(Cost { millionths: millionths.saturating_add(more.millionths), currency })
            }
            // Two currencies have no sum. Each turn's record still has its own cost.
            (cost, more) => cost.or(more),
        };
        Self {
            tokens: self.tokens.saturating_add(more.tokens),
            tool_calls: self.tool_calls.saturating_add(more.tool_calls),
            denials: self.denials.saturating_add(more.denials),
            cost,
        }
    }
}

/// An amount of money, to a millionth of its unit. In JSON it is `{"amount":0.25,"currency":"USD"}`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(with = "CostJson"))]
#[serde(into = "CostJson", try_from = "CostJson")]
pub struct Cost {
    millionths: u64,
    currency: [u8; 3],
}

impl Cost {
    /// `None` unless the amount is zero or more, and the currency is three letters, as in ISO 4217.
    pub fn new(amount: f64, currency: &str) -> Option<Self> {
        let currency: [u8; 3] = currency.to_ascii_uppercase().as_bytes().try_into().ok()?;
        let is_valid = amount >= 0.0 && currency.iter().all(u8::is_ascii_alphabetic);
        is_valid.then(|| Self { millionths: (amount * 1e6).round() as u64, currency })
    }

    /// The amount, in units of the currency.
    pub fn amount(self) -> f64 {
        self.millionths as f64 / 1e6
    }

    /// The currency's code.
    pub fn currency(&self) -> &str {
        str::from_utf8(&self.currency).unwrap_or_default()
    }
}

impl fmt::Display for Cost {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let decimals = if self.amount() < 1.0 { 4 } else { 2 };
        write!(f, "{:.decimals$} {}", self.amount(), self.currency())
    }
}

#[derive(Serialize, Deserialize)]
#[cfg_attr(feature = "schemars", derive(schemars::JsonSchema), schemars(inline))]
struct CostJson {
    amount: f64,
    currency: String,
}

impl From<Cost> for CostJson {
    fn from(cost: Cost) -> Self {
        Self { amount: cost.amount(), currency: cost.currency().to_owned() }
    }
}

impl TryFrom<CostJson> for Cost {
    type Error = &'static str;

    fn try_from(CostJson { amount, currency }: CostJson) -> Result<Self, Self::Error> {
        Self::new(amount, &currency).ok_or("that is no amount of a currency")
    }
}
