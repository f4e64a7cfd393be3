//! Draws each workload's ratios to Go as bars, in two columns, the best first.

use crate::score::{Score, mean_to_go};

const COLUMN_WIDTH: f64 = 440.0;
const TOP: f64 = 78.0;
const PITCH: f64 = 25.0;
/// Where a ratio of 1 is, within a column.
const LEVEL: f64 = 180.0;
const PER_DOUBLING: f64 = 42.0;
/// Longer bars are cut off. Their labels are not.
const SHOWN: (f64, f64) = (0.5, 32.0);
/// These can be told apart with any common colour blindness.
const SERIES: [(usize, &str, &str); 2] = [(1, "1 processor", "#56b4e9"), (2, "2", "#0a4f85")];

pub fn svg(scores: &[Score]) -> String {
    let mut sorted: Vec<&Score> = scores.iter().collect();
    sorted.sort_by(|left, right| right.to_go().total_cmp(&left.to_go()));
    let lines = sorted.len().div_ceil(2);
    let (width, height) = (2.0 * COLUMN_WIDTH, TOP + lines as f64 * PITCH + 12.0);
    let mut shapes = vec![format!(
        r#"<text x="16" y="26" font-size="16" font-weight="bold">goro's speed, as a multiple of Go's</text>
<text x="16" y="45">Geometric mean of {} workloads: {:.2}×. The scale is logarithmic.</text>"#,
        scores.len(),
        mean_to_go(scores)
    )];
    for (index, (_, name, colour)) in SERIES.iter().enumerate() {
        let x = width - 170.0 + 100.0 * index as f64;
        shapes.push(format!(
            r#"<rect x="{x}" y="17" width="16" height="10" fill="{colour}"/><text x="{}" y="26">{name}</text>"#,
            x + 21.0
        ));
    }
    for (index, scores) in sorted.chunks(lines).enumerate() {
        let x = index as f64 * COLUMN_WIDTH + LEVEL;
        shapes.push(format!("<g transform=\"translate({x} {TOP})\">\n{}\n</g>", column(scores)));
    }
    format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" font-family="sans-serif" font-size="12" fill="#222">
<rect width="100%" height="100%" fill="white"/>
{}
</svg>
"##,
        shapes.join("\n")
    )
}

fn column(scores: &[&Score]) -> String {
    let height = scores.len() as f64 * PITCH;
    let grid = [(1.0, "Go", "#222"), (4.0, "4×", "#ddd"), (16.0, "16×", "#ddd")];
    let mut shapes = Vec::from(grid.map(|(ratio, label, colour)| {
        let x = position(ratio);
        format!(
            r#"<path d="M{x} -4V{height}" stroke="{colour}"/><text x="{x}" y="-9" text-anchor="middle">{label}</text>"#
        )
    }));
    for (line, score) in scores.iter().enumerate() {
        let top = line as f64 * PITCH;
        let name = score.workload.name;
        shapes.push(format!(r#"<text x="{}" y="{}">{name}</text>"#, 16.0 - LEVEL, top + 14.0));
        for (index, (procs, _, colour)) in SERIES.into_iter().enumerate() {
            let row = score.rows.iter().find(|row| row.procs == procs);
            shapes.extend(row.map(|row| bar(row.to_go, top + 10.5 * index as f64, colour)));
        }
    }
    shapes.join("\n")
}

fn bar(ratio: f64, top: f64, colour: &str) -> String {
    let end = position(ratio);
    let decimals = if ratio < 10.0 { 2 } else { 0 };
    format!(
        r#"<rect x="{:.1}" y="{top}" width="{:.1}" height="9.5" fill="{colour}"/><text x="{:.1}" y="{}" font-size="10">{ratio:.decimals$}</text>"#,
        end.min(0.0),
        end.abs(),
        end.max(0.0) + 4.0,
        top + 8.5,
    )
}

fn position(ratio: f64) -> f64 {
    ratio.clamp(SHOWN.0, SHOWN.1).log2() * PER_DOUBLING
}
