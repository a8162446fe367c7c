//! Runs `tests/bench/state`, and compares its figures with their targets.

use std::process::Command;

use super::Effort;
use super::table::{Line, Target, Unit};
use kit::measure::binary;
use kit::*;

const GROWTH: Target = Target::RatioAtMost(12.0);
const SOURCE_KIBIBYTES: f64 = 64.0 * 1024.0;

/// One line of the script's table.
struct Figures {
    seconds: f64,
    peak_by_size: f64,
}

fn figures(report: &str, megabytes: &str, command: &str) -> Figures {
    let mut lines = report
        .lines()
        .map(|it| Vec::from_iter(it.split_whitespace()));
    let words = lines.find(|words| words.starts_with(&[megabytes, "MB", command]));
    let words = words.unwrap_or_else(|| panic!("no {command} at {megabytes} MB in:\n{report}"));
    let numbers: Vec<f64> = words[2..].iter().filter_map(|w| w.parse().ok()).collect();
    Figures {
        seconds: numbers[0],
        peak_by_size: numbers[numbers.len() - 1],
    }
}

pub fn check_and_scrub(effort: Effort) -> Vec<Line> {
    let mut script = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/bench/state"));
    script.arg(binary().unwrap());
    script.args(["--rounds", &effort.of(7).to_string()]);
    let run = Process::spawn(&mut script).wait_within(seconds(900));
    let report = run.success().stdout;
    let jq = figures(&report, "100", "jq");
    let lines = |command| {
        let [large, small] = ["100", "10"].map(|size| figures(&report, size, command));
        let time = |work: &str, target| Line::new(work, Unit::Seconds, &[large.seconds], target);
        let (work, peak) = ("peak memory over the file's size", [large.peak_by_size]);
        [
            time(
                &format!("`state {command}`, 100 MB"),
                Target::TimesFaster(if command == "check" { 7.0 } else { 3.0 }),
            )
            .beside("`jq .`", &[jq.seconds]),
            time("growth (10 is linear)", GROWTH).beside("10 MB", &[small.seconds]),
            Line::new(work, Unit::Count, &peak, Target::AtMost(3.0)),
        ]
    };
    let states = ["check", "scrub"].into_iter().flat_map(lines);
    let (_, sources) = report
        .split_once("peak MiB\n")
        .expect("the table of sources");
    states
        .chain(sources.lines().flat_map(source_lines))
        .collect()
}

fn source_lines(row: &str) -> [Line; 2] {
    let words = Vec::from_iter(row.split_whitespace());
    let [large, small, mebibytes] = [1, 2, 4].map(|at| words[at].parse::<f64>().unwrap());
    [
        Line::new(
            &format!("`state check`, {}", words[0]),
            Unit::Seconds,
            &[large],
            GROWTH,
        )
        .beside("a tenth", &[small]),
        Line::new(
            "peak memory",
            Unit::Kibibytes,
            &[mebibytes * 1024.0],
            Target::AtMost(SOURCE_KIBIBYTES),
        ),
    ]
}
