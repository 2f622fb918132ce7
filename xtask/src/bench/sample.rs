//! Measurements, and the rows that show them.

use std::time::Instant;

use anyhow::Result;

/// How long `work` takes, in milliseconds.
pub fn timed<T>(work: impl FnOnce() -> Result<T>) -> Result<(f64, T)> {
    let began = Instant::now();
    let result = work()?;
    Ok((began.elapsed().as_secs_f64() * 1000.0, result))
}

/// The value below which this share of the samples lies.
pub fn quantile(samples: &[f64], share: f64) -> f64 {
    let mut sorted = samples.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted
        .get(((sorted.len().saturating_sub(1)) as f64 * share).round() as usize)
        .copied()
        .unwrap_or(f64::NAN)
}

pub fn figure(value: f64) -> String {
    let decimals = if value >= 100.0 {
        0
    } else if value >= 10.0 {
        1
    } else if value >= 1.0 {
        2
    } else {
        3
    };
    format!("{value:.decimals$}")
}

#[derive(Debug, Clone, Default)]
pub struct Row {
    pub work: String,
    pub subject: String,
    pub unit: &'static str,
    pub samples: Vec<f64>,
    /// To the first row of the same work.
    pub ratio: Option<f64>,
    pub notes: String,
}

impl Row {
    pub fn new(work: &str, subject: impl ToString, unit: &'static str, samples: Vec<f64>) -> Self {
        Self { work: work.into(), subject: subject.to_string(), unit, samples, ..Self::default() }
    }

    pub fn noting(self, notes: impl Into<String>) -> Self {
        Self { notes: notes.into(), ..self }
    }

    pub fn median(&self) -> f64 {
        quantile(&self.samples, 0.5)
    }

    pub fn markdown(&self, above: Option<&Self>) -> String {
        let work = if above.is_some_and(|above| above.work == self.work) { "" } else { &self.work };
        let [low, median, high] =
            [0.25, 0.5, 0.75].map(|share| figure(quantile(&self.samples, share)));
        let value = match self.samples.len() {
            0 => String::new(),
            // Too few for quartiles.
            1..=3 => format!("{median} {}", self.unit),
            _ => format!("{median} {} ({low} to {high})", self.unit),
        };
        let ratio = self.ratio.map_or(String::new(), |ratio| {
            if ratio < 0.1 { format!("{ratio:.3}") } else { format!("{ratio:.2}") }
        });
        format!("| {work} | {} | {value} | {ratio} | {} |", self.subject, self.notes)
    }
}

/// Gives each row its ratio to the first.
pub fn compared(mut rows: Vec<Row>) -> Vec<Row> {
    let base = rows.first().map_or(f64::NAN, Row::median);
    rows.iter_mut().skip(1).for_each(|row| row.ratio = Some(row.median() / base));
    rows
}
