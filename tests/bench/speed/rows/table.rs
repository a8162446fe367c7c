//! Results, their targets, and the table that shows them.

use kit::measure::median;

#[derive(Clone, Copy)]
pub enum Unit {
    Seconds,
    PerSecond,
    Kibibytes,
    Count,
    Factor,
}

#[derive(Clone, Copy)]
pub enum Target {
    /// The line has no target, and is shown only to explain another.
    None,
    RatioAtLeast(f64),
    RatioAtMost(f64),
    /// The baseline's time divided by ours must be at least this.
    TimesFaster(f64),
    AtMost(f64),
    /// Bounds the difference, not the ratio.
    MoreByAtMost(f64),
}

pub struct Line {
    work: String,
    unit: Unit,
    target: Target,
    ours: Vec<f64>,
    theirs: Vec<f64>,
    beside: String,
}

impl Unit {
    fn show(self, value: f64) -> String {
        match self {
            Self::Seconds if value.abs() >= 1.0 => format!("{value:.2} s"),
            Self::Seconds if value.abs() >= 1e-3 => format!("{:.2} ms", value * 1e3),
            Self::Seconds => format!("{:.1} µs", value * 1e6),
            Self::PerSecond => format!("{value:.0}/s"),
            Self::Kibibytes => format!("{:.1} MiB", value / 1024.0),
            Self::Count => value.to_string(),
            Self::Factor => format!("{value:.2} times"),
        }
    }
}

impl Line {
    /// `ours` has one value for each round.
    pub fn new(work: &str, unit: Unit, ours: &[f64], target: Target) -> Self {
        Self {
            work: work.into(),
            unit,
            target,
            ours: ours.into(),
            theirs: Vec::new(),
            beside: String::new(),
        }
    }

    /// `theirs` has the same rounds, or none.
    pub fn beside(mut self, name: &str, theirs: &[f64]) -> Self {
        (self.beside, self.theirs) = (name.into(), theirs.into());
        self
    }

    pub fn met(&self) -> Option<bool> {
        let compared = || median(self.comparisons());
        match self.target {
            Target::None => None,
            Target::RatioAtLeast(bound) | Target::TimesFaster(bound) => Some(compared() >= bound),
            Target::RatioAtMost(bound) | Target::MoreByAtMost(bound) => Some(compared() <= bound),
            Target::AtMost(bound) => Some(median(self.ours.clone()) <= bound),
        }
    }

    /// Compares round by round, so that a drift in the machine's speed cancels out.
    fn comparisons(&self) -> Vec<f64> {
        let compare = |(ours, theirs): (&f64, &f64)| match self.target {
            Target::MoreByAtMost(_) => ours - theirs,
            Target::TimesFaster(_) => theirs / ours,
            _ => ours / theirs,
        };
        self.ours.iter().zip(&self.theirs).map(compare).collect()
    }

    fn comparison(&self) -> String {
        let show = |value: f64| match self.target {
            Target::MoreByAtMost(_) => format!("{:+.0} ms", value * 1e3),
            _ => format!("{value:.2}"),
        };
        let mut all = self.comparisons();
        all.sort_by(f64::total_cmp);
        // The true median lies between these two rounds with 95% confidence, given six rounds or more.
        let rounds = all.len() as f64;
        let outside = (rounds / 2.0 - 0.98 * rounds.sqrt() - 1.0) as usize;
        match all[outside..all.len() - outside] {
            [] => String::new(),
            [only] => show(only),
            [low, .., high] => format!("{} ({} to {})", show(median(all)), show(low), show(high)),
        }
    }

    fn cells(&self, row: &str) -> [String; 7] {
        let middle = |values: &[f64]| self.unit.show(median(values.to_vec()));
        let beside = match self.theirs[..] {
            [] => self.beside.clone(),
            _ => format!("{}: {}", self.beside, middle(&self.theirs)),
        };
        let target = match self.target {
            Target::None => String::new(),
            Target::RatioAtLeast(bound) => format!("ratio ≥ {bound}"),
            Target::RatioAtMost(bound) => format!("ratio ≤ {bound}"),
            Target::TimesFaster(bound) => format!("≥ {bound} times faster"),
            Target::AtMost(bound) => format!("≤ {}", self.unit.show(bound)),
            Target::MoreByAtMost(bound) => format!("≤ {:+.0} ms", bound * 1e3),
        };
        let met = self.met().map_or("", |met| if met { "yes" } else { "NO" });
        let (work, ours, ratio) = (self.work.clone(), middle(&self.ours), self.comparison());
        [row.into(), work, ours, beside, ratio, target, met.into()]
    }
}

/// The table is Markdown. A row with no lines is one that failed.
pub fn print(results: &[(&str, Option<Vec<Line>>)]) {
    let head = [
        "Row", "Work", "Measured", "Beside", "Ratio", "Target", "Met",
    ];
    let mut table = vec![head.map(String::from)];
    for (row, lines) in results {
        match lines {
            Some(lines) => table.extend(lines.iter().map(|line| line.cells(row))),
            None => table.push([row, "see above", "", "", "", "", "FAILED"].map(String::from)),
        }
    }
    let widths: [usize; 7] = std::array::from_fn(|column| {
        let lengths = table.iter().map(|cells| cells[column].chars().count());
        lengths.max().unwrap()
    });
    table.insert(1, widths.map(|width| "-".repeat(width)));
    for cells in table {
        let padded = cells.iter().zip(widths);
        let padded: Vec<_> = padded.map(|(cell, n)| format!("{cell:n$}")).collect();
        println!("| {} |", padded.join(" | "));
    }
}
