//! Draws the rows that compare jobwarden with its peers.

use super::sample::{Row, figure};
use super::subjects::Kind;

const BAR_LEFT: f64 = 250.0;
const BAR_WIDTH: f64 = 380.0;
const STEP: usize = 20;

/// Bars for each piece of work that has a peer. Their scale is logarithmic, since peers lie
/// hundreds of times apart.
pub fn draw(rows: &[Row]) -> String {
    let (mut body, mut y) = (String::new(), 8);
    let is_peer = |row: &Row| Kind::PEERS.iter().any(|peer| peer.to_string() == row.subject);
    for group in rows.chunk_by(|a, b| a.work == b.work) {
        if !group.iter().any(is_peer) || group[0].samples.is_empty() {
            continue;
        }
        let medians = || group.iter().map(Row::median);
        let (least, most) =
            (medians().fold(f64::MAX, f64::min) / 2.0, medians().fold(0.0, f64::max));
        let better = if group[0].unit == "MB/s" { "longer" } else { "shorter" };
        y += STEP + 10;
        body += &format!(
            "<text x='12' y='{y}' font-weight='bold'>{} ({better} is better, log scale)</text>\n",
            group[0].work.replace('`', "")
        );
        for row in group {
            y += STEP;
            let width = BAR_WIDTH * (row.median() / least).ln() / (most / least).ln();
            let colour = if is_peer(row) {
                "#d9904a"
            } else if [Kind::Library, Kind::Mcp]
                .iter()
                .any(|ours| row.subject.starts_with(&ours.to_string()))
            {
                "#2f7ed8"
            } else {
                "#9aa3ad"
            };
            body += &format!(
                "<text x='24' y='{y}'>{}</text><rect x='{BAR_LEFT}' y='{}' width='{width:.0}' height='14' fill='{colour}'/>\
                 <text x='{:.0}' y='{y}'>{} {}</text>\n",
                row.subject.replace('`', ""),
                y - 12,
                BAR_LEFT + width + 6.0,
                figure(row.median()),
                row.unit,
            );
        }
    }
    format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='740' height='{}' font-family='sans-serif' font-size='13'>\n\
         <rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n",
        y + STEP
    )
}
