//! A bar chart: a line of panels for each workload, and a panel for each number of goroutines.

use crate::Row;
use crate::report::{best_throughput, contests};

const MARGIN: usize = 16;
const TITLE_HEIGHT: usize = 48;
const PANEL_WIDTH: usize = 250;
const PANEL_HEIGHT: usize = 90;
const LABEL_WIDTH: usize = 58;
const LONGEST_BAR: f64 = 115.0;
const BAR_PITCH: usize = 19;
/// By way. These can be told apart with any common colour blindness.
const COLOURS: [&str; 4] = ["#e69f00", "#0072b2", "#009e73", "#777777"];

pub fn svg(rows: &[Row]) -> String {
    let mut shapes = Vec::new();
    let (mut width, mut y) = (2 * PANEL_WIDTH, TITLE_HEIGHT);
    for line in rows.chunk_by(|one, other| one.case.workload == other.case.workload) {
        for (column, contest) in contests(line).enumerate() {
            let x = MARGIN + column * PANEL_WIDTH;
            shapes.push(format!(r#"<g transform="translate({x} {y})">{}</g>"#, panel(contest)));
            width = width.max(x + PANEL_WIDTH);
        }
        y += PANEL_HEIGHT;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="24" font-size="15">Operations per second. Each panel has its own scale.</text>
{}
</svg>
"#,
        shapes.join("\n")
    )
}

fn panel(contest: &[Row]) -> String {
    let (workload, goroutines) = (contest[0].case.workload.name(), contest[0].case.goroutines);
    let mut shapes = format!(r#"<text y="10" font-weight="bold">{workload} × {goroutines}</text>"#);
    for (index, row) in contest.iter().enumerate() {
        let (top, way) = (18 + index * BAR_PITCH, row.case.way);
        let length = LONGEST_BAR * row.throughput() / best_throughput(contest).max(1.0);
        let value =
            row.outcome.as_ref().map_or("n/a".into(), |_| format!("{:.0}", row.throughput()));
        let (baseline, end) = (top + 12, LABEL_WIDTH as f64 + length + 4.0);
        shapes += &format!(
            r#"<text y="{baseline}">{}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="15" fill="{}"/><text x="{end:.1}" y="{baseline}">{value}</text>"#,
            way.name(),
            COLOURS[way as usize],
        );
    }
    shapes
}
