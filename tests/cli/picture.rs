//! Makes `docs/top.svg` from a real run: `cargo test --test cli -- --ignored picture`.

use std::fmt::Write;
use std::io::{Read, Write as _};

use avt::{Cell, Color};

use crate::home::Home;
use crate::terminal::Terminal;

const COLS: usize = 118;
const ROWS: usize = 18;
const CELL: (usize, usize) = (8, 18);
const MARGIN: usize = 14;
const GROUND: &str = "#14171c";
const INK: &str = "#d5dae2";
const COLOURS: [&str; 8] =
    [GROUND, "#f47067", "#6bc46d", "#e3b341", "#6cb6ff", "#c89bf5", "#56d4dd", INK];

#[test]
#[ignore = "rewrites docs/top.svg, and needs python3 and port 8000"]
fn the_picture_of_top_is_made_from_a_real_run() {
    let home = Home::new();
    let sample = "import unittest\nclass Sums(unittest.TestCase):\n    def test_sum(self): self.assertEqual(1 + 1, 3)\n";
    std::fs::write(home.path().join("test_sums.py"), sample).unwrap();
    std::fs::write(home.path().join("login.py"), "import getpass\ngetpass.getpass()\n").unwrap();
    let agent =
        |name, args: &[&str]| home.start(&[&["--session", "agent", "--name", name], args].concat());
    agent("web", &["--until-port", "8000", "python3 -m http.server -b 127.0.0.1"]);
    agent("login", &["--pty", "--until", "Password", "python3 login.py"]);
    home.run(&["wait", &agent("tests", &["python3 -m unittest"])]);
    home.start(&["--name", "digest", "head -c 20G /dev/zero | sha256sum"]);
    home.finish(&["tar czf src.tgz *.py"]);
    for page in ["/", "/login.py", "/missing"] {
        let mut server = std::net::TcpStream::connect("127.0.0.1:8000").unwrap();
        server.write_all(format!("GET {page} HTTP/1.1\r\n\r\n").as_bytes()).unwrap();
        server.read_to_end(&mut Vec::new()).unwrap();
    }

    let terminal = Terminal::open(&home);
    terminal.resize(COLS as u64, ROWS as u64);
    home.ok(&["wait", "j1", "--until-quiet", "10s"]);
    terminal.enter("jobwarden top");
    terminal.sees(&["GET /missing"]);
    let mut screen = avt::Terminal::new(COLS, ROWS).unwrap();
    screen.feed(terminal.state().as_str());
    std::fs::write(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/top.svg"), svg(&screen)).unwrap();
}

fn svg(screen: &avt::Terminal) -> String {
    let (width, height) = (COLS * CELL.0 + 2 * MARGIN, ROWS * CELL.1 + 2 * MARGIN);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' height='{height}' \
         font-family=\"ui-monospace, Menlo, Consolas, 'DejaVu Sans Mono', monospace\" font-size='13.3'>\n\
         <title>jobwarden top</title>\n<rect width='100%' height='100%' rx='8' fill='{GROUND}'/>\n"
    );
    for (row, line) in screen.screen().visible_rows().enumerate() {
        let mut col = 0;
        for cells in line.cells().chunk_by(|a, b| a.pen() == b.pen()) {
            draw(&mut svg, cells, MARGIN + col * CELL.0, MARGIN + row * CELL.1).unwrap();
            col += cells.len();
        }
    }
    svg + "</svg>\n"
}

/// Each word is placed and sized by itself, so that the columns hold in any font.
fn draw(svg: &mut String, cells: &[Cell], mut x: usize, y: usize) -> std::fmt::Result {
    let pen = cells[0].pen();
    let mut ink = match pen.foreground() {
        Some(Color::Indexed(index)) => COLOURS[usize::from(index) % COLOURS.len()],
        _ if pen.is_faint() => "#8b93a1",
        _ => INK,
    };
    if pen.is_inverse() {
        writeln!(
            svg,
            "<rect x='{x}' y='{y}' width='{}' height='{}' fill='{ink}'/>",
            cells.len() * CELL.0,
            CELL.1
        )?;
        ink = GROUND;
    }
    let weight = if pen.is_bold() { " font-weight='bold'" } else { "" };
    for word in cells.iter().map(Cell::char).collect::<String>().split(' ') {
        let (length, baseline) = (word.chars().count() * CELL.0, y + CELL.1 - 5);
        if !word.is_empty() {
            let word = word.replace('&', "&amp;").replace('<', "&lt;");
            writeln!(
                svg,
                "<text x='{x}' y='{baseline}' textLength='{length}' fill='{ink}'{weight}>{word}</text>"
            )?;
        }
        x += length + CELL.0;
    }
    Ok(())
}
