//! A bar chart: a line of panels for each workload, and a panel for each number of goroutines.

use crate::Row;
use crate::measuring::chart::{self, Bar, Panel};
use crate::report::contests;

pub fn svg(rows: &[Row]) -> String {
    let lines = rows.chunk_by(|one, other| one.case.workload == other.case.workload);
    let lines: Vec<_> = lines.map(|line| contests(line).map(panel).collect()).collect();
    chart::svg("Operations per second. Each panel has its own scale.", &lines)
}

fn panel(contest: &[Row]) -> Panel {
    let bar = |row: &Row| Bar {
        label: row.case.way.name().into(),
        colour: row.case.way as usize,
        value: row.throughput(),
        range: None,
        caption: row.outcome.as_ref().map_or("n/a".into(), |_| format!("{:.0}", row.throughput())),
    };
    let (workload, goroutines) = (contest[0].case.workload.name(), contest[0].case.goroutines);
    Panel {
        heading: format!("{workload} × {goroutines}"), bars: contest.iter().map(bar).collect()
    }
}
