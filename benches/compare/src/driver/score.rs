//! Sums up the times of the scheduler, channel and lock workloads beside Go's.

use crate::rounds::Contest;
use crate::runtime::Runtime;
use crate::workload::Workload;

/// Below this, a ratio is more than 10% behind.
const LEVEL: f64 = 0.9;

/// One workload's rows.
pub struct Score {
    pub workload: &'static Workload,
    pub rows: Vec<Row>,
}

pub struct Row {
    pub procs: usize,
    unit: &'static str,
    pub to_go: f64,
    to_best: f64,
}

pub fn of(contests: &[Contest], goro: Runtime) -> Vec<Score> {
    let rows_of = |contest: &Contest| {
        let times = contest.workload.units.iter().enumerate();
        let times = times.filter(|(_, unit)| !unit.starts_with("bytes"));
        Vec::from_iter(times.filter_map(|(figure, unit)| {
            let to_go = contest.ratio(figure, goro, Runtime::Go)?;
            let (_, to_best) = contest.ratio_to_best(figure, goro)?;
            Some(Row { procs: contest.procs, unit, to_go, to_best })
        }))
    };
    contests
        .chunk_by(|left, right| left.workload.name == right.workload.name)
        .map(|same| Score {
            workload: same[0].workload,
            rows: same.iter().flat_map(rows_of).collect(),
        })
        .filter(|score| score.workload.is_scored && !score.rows.is_empty())
        .collect()
}

impl Score {
    pub fn to_go(&self) -> f64 {
        geometric_mean(self.rows.iter().map(|row| row.to_go))
    }

    fn to_best(&self) -> f64 {
        geometric_mean(self.rows.iter().map(|row| row.to_best))
    }
}

/// Each workload counts once, however many rows it has.
pub fn mean_to_go(scores: &[Score]) -> f64 {
    geometric_mean(scores.iter().map(Score::to_go))
}

fn geometric_mean(ratios: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = ratios.len() as f64;
    (ratios.map(f64::ln).sum::<f64>() / count).exp()
}

/// A Markdown list, unless nothing was scored.
pub fn summary(scores: &[Score]) -> Option<String> {
    let mut rows: Vec<_> = scores
        .iter()
        .flat_map(|score| score.rows.iter().map(|row| (score.workload.name, row)))
        .collect();
    rows.sort_by(|(_, left), (_, right)| left.to_go.total_cmp(&right.to_go));
    let describe = |(name, row): &(&str, &Row)| {
        format!("{:.2} ({name}, {}, {} P)", row.to_go, row.unit, row.procs)
    };
    let worst = describe(rows.first()?);
    let behind = rows.iter().filter(|(_, row)| row.to_go < LEVEL).count();
    Some(format!(
        "- Geometric mean of the times of {} scheduler, channel and lock workloads: **{:.2}** vs Go, \
         {:.2} vs the best peer\n\
         - Of their {} rows vs Go, the median is {:.2} and the worst {worst}; {behind} are below {LEVEL}",
        scores.len(),
        mean_to_go(scores),
        geometric_mean(scores.iter().map(Score::to_best)),
        rows.len(),
        rows[rows.len() / 2].1.to_go,
    ))
}
