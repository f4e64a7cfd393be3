//! Lines of small bar charts, as SVG.

const MARGIN: usize = 16;
const TITLE_HEIGHT: usize = 48;
const PANEL_WIDTH: usize = 250;
const HEADING_HEIGHT: usize = 18;
const LABEL_WIDTH: f64 = 58.0;
const LONGEST_BAR: f64 = 115.0;
const BAR_PITCH: usize = 19;
/// These can be told apart with any common colour blindness.
const COLOURS: [&str; 4] = ["#e69f00", "#0072b2", "#009e73", "#777777"];

/// Bars that share a scale.
pub struct Panel {
    pub heading: String,
    pub bars: Vec<Bar>,
}

pub struct Bar {
    pub label: String,
    /// From 0 to 3.
    pub colour: usize,
    pub value: f64,
    /// Drawn as a whisker.
    pub range: Option<(f64, f64)>,
    /// Stands after the bar.
    pub caption: String,
}

impl Bar {
    fn end(&self) -> f64 {
        self.range.map_or(self.value, |(_, most)| most)
    }
}

pub fn svg(title: &str, lines: &[Vec<Panel>]) -> String {
    let mut shapes = Vec::new();
    let (mut width, mut y) = (3 * PANEL_WIDTH, TITLE_HEIGHT);
    for line in lines {
        for (column, panel) in line.iter().enumerate() {
            let x = MARGIN + column * PANEL_WIDTH;
            shapes.push(format!(r#"<g transform="translate({x} {y})">{}</g>"#, draw(panel)));
            width = width.max(x + PANEL_WIDTH);
        }
        let most_bars = line.iter().map(|panel| panel.bars.len()).max().unwrap_or(0);
        y += HEADING_HEIGHT + most_bars * BAR_PITCH + MARGIN;
    }
    format!(
        r#"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" font-family="sans-serif" font-size="12">
<rect width="100%" height="100%" fill="white"/>
<text x="{MARGIN}" y="24" font-size="15">{title}</text>
{}
</svg>
"#,
        shapes.join("\n")
    )
}

fn draw(panel: &Panel) -> String {
    let scale = LONGEST_BAR / panel.bars.iter().map(Bar::end).fold(1.0, f64::max);
    let x = |value: f64| LABEL_WIDTH + scale * value;
    let mut shapes = format!(r#"<text y="10" font-weight="bold">{}</text>"#, panel.heading);
    for (index, bar) in panel.bars.iter().enumerate() {
        let Bar { label, caption, .. } = bar;
        let top = HEADING_HEIGHT + index * BAR_PITCH;
        let (baseline, length, end) = (top + 12, scale * bar.value, x(bar.end()) + 4.0);
        shapes += &format!(
            r#"<text y="{baseline}">{label}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="15" fill="{}"/><text x="{end:.1}" y="{baseline}">{caption}</text>"#,
            COLOURS[bar.colour],
        );
        if let Some((least, most)) = bar.range {
            let (left, right, y) = (x(least), x(most), top + 4);
            shapes += &format!(
                r#"<path d="M{left:.1} {y}v7m0 -3.5H{right:.1}m0 -3.5v7" stroke="black" fill="none"/>"#
            );
        }
    }
    shapes
}
