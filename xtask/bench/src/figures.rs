//! Samples, and how they stand to a target.

use std::fmt;

/// Measurements of one quantity.
#[derive(Debug, Clone, Default)]
pub struct Samples(Vec<f64>);

impl Samples {
    pub fn push(&mut self, sample: f64) {
        self.0.insert(self.0.partition_point(|&other| other < sample), sample);
    }

    pub fn median(&self) -> f64 {
        self.quantile(0.5)
    }

    /// The sample that this share of the others lie below, or NaN if there are none.
    pub fn quantile(&self, share: f64) -> f64 {
        let rank = self.0.len().saturating_sub(1) as f64 * share;
        self.0.get(rank.round() as usize).copied().unwrap_or(f64::NAN)
    }
}

/// What a figure should be.
#[derive(Debug, Clone, Copy)]
pub enum Target {
    AtLeast(f64),
    AtMost(f64),
}

impl Target {
    /// Prints the figure beside the target. A miss is a result, and no error.
    pub fn judge(self, what: &str, figure: f64) {
        let is_met = match self {
            Self::AtLeast(least) => figure >= least,
            Self::AtMost(most) => figure <= most,
        };
        println!(
            "  {what}: {figure:.3} (target {self}: {})",
            if is_met { "met" } else { "MISSED" }
        );
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(least) => write!(f, "at least {least}"),
            Self::AtMost(most) => write!(f, "at most {most}"),
        }
    }
}
