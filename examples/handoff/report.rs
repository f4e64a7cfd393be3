//! The results as a table, and as JSON.

use crate::Row;
use crate::measure::Figures;

impl Row {
    pub fn throughput(&self) -> f64 {
        self.outcome.as_ref().map_or(0.0, Figures::throughput)
    }
}

/// The rows that differ only in their way.
pub fn contests(rows: &[Row]) -> impl Iterator<Item = &[Row]> {
    rows.chunk_by(|one, other| one.case.competes_with(other.case))
}

pub fn best_throughput(contest: &[Row]) -> f64 {
    contest.iter().map(Row::throughput).fold(0.0, f64::max)
}

pub fn table(rows: &[Row]) -> String {
    let headings = Figures::COLUMNS.map(|(_, heading, _)| format!("{heading:>12}")).concat();
    let mut lines = vec![format!("workload goroutines  way     {headings}")];
    for contest in contests(rows) {
        lines.push(String::new());
        for row in contest {
            let cells = row.outcome.as_ref().map_or_else(
                |reason| format!("  could not run: {reason}"),
                |figures| {
                    let cells = figures.0.iter().zip(Figures::COLUMNS);
                    cells.map(|(value, (.., decimals))| format!("{value:12.decimals$}")).collect()
                },
            );
            let is_best = row.outcome.is_ok() && row.throughput() == best_throughput(contest);
            lines.push(format!("{}{cells}{}", row.case, if is_best { "  fastest" } else { "" }));
        }
    }
    lines.join("\n")
}

pub fn json(rows: &[Row]) -> String {
    let object = |Row { case, outcome }: &Row| {
        let mut members = vec![
            format!(r#""workload": "{}""#, case.workload.name()),
            format!(r#""goroutines": {}"#, case.goroutines),
            format!(r#""way": "{}""#, case.way.name()),
        ];
        match outcome {
            Ok(figures) => members.extend(
                (figures.0.iter().zip(Figures::COLUMNS))
                    .map(|(value, (key, _, decimals))| format!(r#""{key}": {value:.decimals$}"#)),
            ),
            Err(reason) => {
                let plain = reason.replace(|it: char| it.is_control() || "\"\\".contains(it), " ");
                members.push(format!(r#""error": "{plain}""#));
            }
        }
        format!("  {{{}}}", members.join(", "))
    };
    format!("[\n{}\n]\n", rows.iter().map(object).collect::<Vec<_>>().join(",\n"))
}
