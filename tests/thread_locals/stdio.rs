//! The locks of stdout and stderr, which belong to a thread.

use std::io::{self, Write};

use goro::go;

use crate::fixtures::{Mover, WAITS, join_all, mature};
use crate::support::{Child, PROCS};

const PRINTERS: usize = 4;

fn print_while_holding(lock: fn() -> Box<dyn Write>, print: fn(&str)) {
    for is_mature in [false, true] {
        goro::run(|| {
            let mover = Mover::new();
            if is_mature {
                mature();
            }
            let mut held = lock();
            let printer = move || (0..WAITS).for_each(|_| print("<other>"));
            let mut printers = Vec::new();
            mover.assert_stays(|| {
                writeln!(held, "<guard>").unwrap();
                print("<holder>");
                printers.extend((printers.len() < PRINTERS).then(|| go!(printer)));
            });
            drop(held);
            join_all(printers);
        });
    }
}

#[track_caller]
fn assert_all_printed(output: &str) {
    let counts = ["<guard>\n", "<holder>\n", "<other>\n"].map(|line| output.matches(line).count());
    assert_eq!(counts, [2 * WAITS, 2 * WAITS, 2 * WAITS * PRINTERS], "{output}");
}

#[test]
fn a_goroutine_keeps_stdout_locked_while_it_and_others_print() {
    let child = Child::running(|| {
        print_while_holding(|| Box::new(io::stdout().lock()), |line| println!("{line}"));
    });
    for procs in PROCS {
        assert_all_printed(
            &child.run(&[("GOMAXPROCS", &procs.to_string())]).assert_passed().stdout,
        );
    }
}

#[test]
fn a_goroutine_keeps_stderr_locked_while_it_and_others_print() {
    let child = Child::running(|| {
        print_while_holding(|| Box::new(io::stderr().lock()), |line| eprintln!("{line}"));
    });
    for procs in PROCS {
        assert_all_printed(
            &child.run(&[("GOMAXPROCS", &procs.to_string())]).assert_passed().stderr,
        );
    }
}
