//! The results as a table, set against the common advice, and as a chart.

use crate::case::{Load, Procs, Run, Runtime};
use crate::measuring::chart::{self, Bar, Panel};

/// What Go's users are often told: a load, processors per core, and the gain in percent.
const ADVICE: [(Load, usize, i32); 3] =
    [(Load::Cpu, 2, -6), (Load::Cpu, 4, -22), (Load::Io, 2, 38)];

/// One load on one runtime.
pub struct Sweep {
    load: Load,
    runtime: Runtime,
    cores: usize,
    points: Vec<Point>,
}

/// All runs of one case.
struct Point {
    procs: Procs,
    runs: usize,
    median: f64,
    /// The quartiles.
    middle_half: (f64, f64),
    final_procs: f64,
}

impl Point {
    fn new(runs: &[Run]) -> Self {
        let quantile = |figure: fn(&Run) -> f64, share: f64| {
            let mut figures: Vec<_> = runs.iter().map(figure).collect();
            figures.sort_by(f64::total_cmp);
            let place = share * (figures.len() - 1) as f64;
            let (below, above) = (figures[place as usize], figures[place.ceil() as usize]);
            below + (above - below) * place.fract()
        };
        let throughput = |share| quantile(|run| run.throughput, share);
        Self {
            procs: runs[0].case.procs,
            runs: runs.len(),
            median: throughput(0.5),
            middle_half: (throughput(0.25), throughput(0.75)),
            final_procs: quantile(|run| run.final_procs, 0.5),
        }
    }

    /// Half the distance between the quartiles. One run says nothing about it.
    fn noise(&self) -> String {
        let percent = 50.0 * (self.middle_half.1 - self.middle_half.0) / self.median;
        if self.runs > 1 { format!("±{percent:.1}%") } else { "±?".into() }
    }

    fn gain_over(&self, other: Option<&Self>) -> String {
        let other = other.filter(|other| other.median > 0.0);
        let percent = other.map(|other| 100.0 * (self.median / other.median - 1.0));
        percent.map_or("n/a".into(), |percent| format!("{percent:+.1}%"))
    }
}

impl Sweep {
    fn at(&self, multiple: usize) -> Option<&Point> {
        self.points.iter().find(|point| point.procs == Procs::Fixed(multiple * self.cores))
    }

    fn label(&self, point: &Point) -> String {
        match point.procs {
            Procs::Fixed(count) => format!("{}×", (100 * count / self.cores) as f64 / 100.0),
            Procs::Auto => "auto".into(),
        }
    }

    fn rows(&self) -> impl Iterator<Item = String> {
        self.points.iter().map(|point| {
            let (load, runtime, label) = (self.load, self.runtime, self.label(point));
            let Point { final_procs, median, runs, .. } = point;
            let (noise, gain) = (point.noise(), point.gain_over(self.at(1)));
            format!("{load:<9}{runtime:<8}{label:>7}{final_procs:>5}{median:>12.0}{noise:>9}{gain:>12}{runs:>6}")
        })
    }

    fn verdict_on_auto(&self) -> Option<String> {
        let (auto, fixed) =
            self.points.split_last().filter(|(last, _)| last.procs == Procs::Auto)?;
        let best = fixed.iter().max_by(|one, other| one.median.total_cmp(&other.median))?;
        let (gain, label) = (auto.gain_over(Some(best)), self.label(best));
        Some(format!("  {}: {gain} {} against {label}", self.load, auto.noise()))
    }

    fn panel(&self) -> Panel {
        let bar = |point: &Point| Bar {
            label: self.label(point),
            colour: if point.procs == Procs::Auto { 2 } else { self.runtime as usize },
            value: point.median,
            range: Some(point.middle_half),
            caption: match point.procs == Procs::Fixed(self.cores) {
                true => format!("{:.0}/s", point.median),
                false => point.gain_over(self.at(1)),
            },
        };
        let heading = format!("{} on {}", self.load, self.runtime);
        Panel { heading, bars: self.points.iter().map(bar).collect() }
    }
}

pub fn sweeps(runs: &mut [Run], cores: usize) -> Vec<Sweep> {
    runs.sort_by_key(|run| run.case);
    let subject = |run: &Run| (run.case.load, run.case.runtime);
    let sweep = |runs: &[Run]| {
        let (load, runtime) = subject(&runs[0]);
        let points = runs.chunk_by(|one, other| one.case == other.case).map(Point::new).collect();
        Sweep { load, runtime, cores, points }
    };
    runs.chunk_by(|one, other| subject(one) == subject(other)).map(sweep).collect()
}

pub fn text(sweeps: &[Sweep]) -> String {
    let mut lines =
        vec!["load     runtime   cores   Ps  per second    noise  against 1×  runs".into()];
    for sweep in sweeps {
        lines.push(String::new());
        lines.extend(sweep.rows());
    }
    lines.push("\nFigures are medians. Noise is half the distance between the quartiles.".into());
    let mut section = |heading: &str, entries: Vec<String>| {
        lines.extend((!entries.is_empty()).then(|| format!("\n{heading}\n{}", entries.join("\n"))));
    };
    let advice = ADVICE.into_iter().filter_map(|advice| verdict_on_advice(sweeps, advice));
    section("The common advice for Go:", advice.collect());
    let auto = sweeps.iter().filter_map(Sweep::verdict_on_auto);
    section("`auto` and the best fixed value:", auto.collect());
    lines.join("\n")
}

fn verdict_on_advice(
    sweeps: &[Sweep],
    (load, multiple, claim): (Load, usize, i32),
) -> Option<String> {
    let finding = |sweep: &Sweep| {
        let point = sweep.at(multiple)?;
        Some(format!("{} {} {}", sweep.runtime, point.gain_over(sweep.at(1)), point.noise()))
    };
    let found: Vec<_> =
        sweeps.iter().filter(|sweep| sweep.load == load).flat_map(finding).collect();
    (!found.is_empty())
        .then(|| format!("  {load} at {multiple}×: said {claim:+}%, found {}", found.join(", ")))
}

pub fn chart(sweeps: &[Sweep]) -> String {
    let line =
        |runtime| sweeps.iter().filter(move |sweep| sweep.runtime == runtime).map(Sweep::panel);
    let mut lines =
        Vec::from([Runtime::Goro, Runtime::Go].map(|runtime| Vec::from_iter(line(runtime))));
    lines.retain(|line| !line.is_empty());
    chart::svg(
        "Throughput by processors per core: median and quartiles. Each panel has its own scale.",
        &lines,
    )
}
