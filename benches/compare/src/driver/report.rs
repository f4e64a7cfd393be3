//! Lays the results out as a Markdown table.

use crate::options::Options;
use crate::rounds::Contest;
use crate::runtime::Runtime;

const ABSENT: &str = "-";
const SINGLE_SAMPLE_MARK: &str = "†";

type Row = Vec<String>;

pub fn legend(options: &Options, contests: &[Contest]) -> String {
    let mut legend = format!(
        "Medians; rounds: {}; scale: {}. Lower figures are better. A ratio above 1 means goro is better.",
        options.rounds, options.scale
    );
    let has_single_sample = |contest: &Contest| {
        contest.entrants.iter().any(|entrant| contest.workload.is_sampled_once_on(entrant.runtime))
    };
    if contests.iter().any(has_single_sample) {
        legend += &format!(" {SINGLE_SAMPLE_MARK} marks a single sample.");
    }
    legend
}

pub fn table(contests: &[Contest], runtimes: &[Runtime], goro: Option<Runtime>) -> String {
    let mut rows = vec![header(runtimes, goro)];
    for same_workload in contests.chunk_by(|left, right| left.workload.name == right.workload.name)
    {
        for figure in 0..same_workload[0].workload.units.len() {
            rows.extend(same_workload.iter().map(|contest| row(contest, figure, runtimes, goro)));
        }
    }
    align(&rows)
}

fn header(runtimes: &[Runtime], goro: Option<Runtime>) -> Row {
    let mut header = vec!["Workload".to_owned(), "Ps".to_owned()];
    header.extend(runtimes.iter().map(Runtime::to_string));
    if let Some(goro) = goro {
        header.extend([format!("{goro} vs Go"), format!("{goro} vs best peer")]);
    }
    header
}

fn row(contest: &Contest, figure: usize, runtimes: &[Runtime], goro: Option<Runtime>) -> Row {
    let workload = contest.workload;
    let mut row =
        vec![format!("{}, {}", workload.name, workload.units[figure]), contest.procs.to_string()];
    row.extend(runtimes.iter().map(|&runtime| median_cell(contest, figure, runtime)));
    if let Some(goro) = goro {
        row.extend(ratio_cells(contest, figure, goro));
    }
    row
}

fn median_cell(contest: &Contest, figure: usize, runtime: Runtime) -> String {
    match contest.entrant(runtime).map(|entrant| entrant.median(figure)) {
        None => ABSENT.to_owned(),
        Some(None) => "fails".to_owned(),
        Some(Some(median)) if contest.workload.is_sampled_once_on(runtime) => {
            rounded(median) + SINGLE_SAMPLE_MARK
        }
        Some(Some(median)) => rounded(median),
    }
}

fn ratio_cells(contest: &Contest, figure: usize, goro: Runtime) -> [String; 2] {
    let to_go = contest.ratio(figure, goro, Runtime::Go).map(|ratio| format!("{ratio:.2}"));
    let to_best =
        contest.ratio_to_best(figure, goro).map(|(peer, ratio)| format!("{ratio:.2} ({peer})"));
    [to_go, to_best].map(|cell| cell.unwrap_or_else(|| ABSENT.to_owned()))
}

fn rounded(value: f64) -> String {
    let decimals = match value {
        100.0.. => 0,
        10.0.. => 1,
        _ => 2,
    };
    format!("{value:.decimals$}")
}

/// Pads the cells, so that the table also reads well in a terminal. The first row is the header.
fn align(rows: &[Row]) -> String {
    let widths: Vec<usize> = (0..rows[0].len())
        .map(|column| rows.iter().map(|row| row[column].chars().count()).fold(0, usize::max))
        .collect();
    let line = |row: &Row| -> String {
        let mut line = format!("| {:<width$} |", row[0], width = widths[0]);
        for (cell, width) in row.iter().zip(&widths).skip(1) {
            line += &format!(" {cell:>width$} |");
        }
        line
    };
    let mut rule: Row = widths.iter().map(|&width| format!("{:->width$}", ":")).collect();
    rule[0] = "-".repeat(widths[0]);
    let mut lines: Vec<String> = rows.iter().map(line).collect();
    lines.insert(1, line(&rule));
    lines.join("\n")
}
