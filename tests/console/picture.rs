//! The picture in the README, which is this test's screen. To make it again:
//!
//! ```sh
//! EXEUNT_PICTURE=$PWD/docs/console.svg cargo test -p exeunt --test black-box console::picture
//! ```

use std::fmt::Write;
use std::{env, fs};

use exeunt_screen::Snapshot;

use super::{User, console};
use crate::support::{BIN, Finish, Home, Terminal, program};

/// Stand-ins, each of which does just enough to look like its namesake.
const PROGRAMS: &[(&str, &str)] = &[
    ("coder", include_str!("coder.py")),
    ("cargo", "#!/bin/sh\n[ $1 = test ] && exit 101; exit 0"),
    ("npm", "#!/bin/sh\nexec sleep 600"),
    (
        "train",
        "#!/bin/sh\nprintf '\\033]7501;state=working:msg=%s\\007' $(printf 'epoch 7 of 20' | base64); exec sleep 600",
    ),
    (
        "migrate",
        "#!/bin/sh\nprintf '\\033]7501;state=blocked:msg=%s\\007' $(printf 'Drop the old table?' | base64); exec sleep 600",
    ),
];

const SCENE: &str = r#"set -e; chmod +x bin/*; mkdir shop billing ranking; cd shop
git init -q .; git -c user.name=test -c user.email=test@example.org commit -q --allow-empty -m first
for host in gpu staging; do
  exeunt host add $host -- env EXEUNT_HOME=$HOME/$host "$BIN" relay
done
exeunt wait "$(exeunt run -d --on staging --name tests --cwd ~/billing -- cargo test --workspace)" || true
exeunt run -d --name web -- npm run dev
exeunt dispatch --on gpu --name ranker --cwd ~/ranking -- train
exeunt run -d --on staging --name schema --cwd ~/billing -- migrate
exeunt group set agents --parallel 1
agent() { exeunt task spawn --acp --approve prompt --name $1 --worktree $1 --group agents "$2" -- coder; }
exeunt task wait "$(agent docs 'Explain the retry policy')"
agent checkout 'Fix the flaky checkout test'
agent search 'Rank results by recency'
exeunt task spawn --name report --needs checkout,search -- ./report"#;

#[test]
fn the_picture_is_of_the_real_program() {
    let Some(_) = program("python3").and(program("git")) else { return };
    let home = Home::new();
    fs::create_dir(home.dir().join("bin")).unwrap();
    for (name, text) in PROGRAMS {
        fs::write(home.dir().join("bin").join(name), text).unwrap();
    }
    home.program("bash").args(["-c", SCENE]).env("BIN", BIN).finish().passes();

    let mut user = User { home: &home, terminal: Terminal::run(console(&home, &[]), 112, 30) };
    for text in
        ["epoch 7 of 20", "Drop the old table?", "exit 101", "dispatch", "› ◆ asks", "asked: "]
    {
        user.wait_text(text);
    }
    let picture = svg(&user.screen.snapshot());
    assert!(picture.contains("checkout") && picture.contains("queued"));
    if let Some(path) = env::var_os("EXEUNT_PICTURE") {
        fs::write(path, picture).unwrap();
    }
}

const CELL: (usize, usize) = (9, 19);
const PADDING: usize = 14;
const BACKGROUND: &str = "#16181d";
const PALETTE: [&str; 8] =
    ["#16181d", "#f07178", "#98d379", "#f2c866", "#6cb2f5", "#c792ea", "#5fcfdd", "#d8dce4"];

#[derive(Clone, Copy, Default)]
struct Pen {
    colour: Option<usize>,
    bold: bool,
    dim: bool,
    reverse: bool,
}

impl Pen {
    /// The console uses only these attributes, and the first eight colours.
    fn set(&mut self, parameters: &str) {
        let mut numbers = parameters.split([';', ':']).map(|it| it.parse().unwrap_or(0));
        while let Some(number) = numbers.next() {
            match number {
                0 => *self = Self::default(),
                1 => self.bold = true,
                2 => self.dim = true,
                7 => self.reverse = true,
                30..=37 => self.colour = Some(number - 30),
                38 => self.colour = numbers.nth(1),
                other => panic!("the picture has no attribute {other}"),
            }
        }
    }
}

/// Every word is placed by itself, so the columns hold in any font.
fn svg(screen: &Snapshot) -> String {
    let (width, height) = (112 * CELL.0 + 2 * PADDING, screen.lines.len() * CELL.1 + 2 * PADDING);
    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {width} {height}' width='{width}' \
         font-family='DejaVu Sans Mono, Menlo, Consolas, monospace' font-size='15'>\n\
         <title>exeunt console</title>\n<rect width='{width}' height='{height}' rx='8' fill='{BACKGROUND}'/>\n"
    );
    let mut pen = Pen::default();
    for (row, line) in screen.ansi.lines().enumerate() {
        let (mut x, top) = (PADDING, PADDING + row * CELL.1);
        for (place, mut text) in line.split("\x1b[").enumerate() {
            if let Some((parameters, rest)) = text.split_once('m').filter(|_| place > 0) {
                pen.set(parameters);
                text = rest;
            }
            let mut fill = if pen.dim { "#8089a0" } else { PALETTE[pen.colour.unwrap_or(7)] };
            let width = text.chars().count() * CELL.0;
            if pen.reverse {
                let (left, width, height) = (x - 2, width + 4, CELL.1);
                writeln!(svg, "<rect x='{left}' y='{top}' width='{width}' height='{height}' rx='2' fill='{fill}'/>").unwrap();
                fill = BACKGROUND;
            }
            let (y, weight) = (top + 14, if pen.bold { " font-weight='bold'" } else { "" });
            let mut left = x;
            for word in text.split(' ') {
                let length = word.chars().count() * CELL.0;
                if length > 0 {
                    let word = word.replace('&', "&amp;").replace('<', "&lt;");
                    writeln!(svg, "<text x='{left}' y='{y}' textLength='{length}' fill='{fill}'{weight}>{word}</text>").unwrap();
                }
                left += length + CELL.0;
            }
            x += width;
        }
    }
    svg + "</svg>\n"
}
