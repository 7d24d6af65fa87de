//! With the hook in place, each panic is told once. The hook is global, so each test is a process.

use std::panic::catch_unwind;

use exeunt_error_boundary::{capture_panics, catch};

use crate::program::Program;

fn capture() {
    capture_panics(|stray| eprintln!("stray {stray}"));
}

/// The message of each line, which must be a stray panic in this file.
fn uncaught_panics(stderr: &str) -> Vec<&str> {
    let prefix = concat!("stray panicked at ", file!(), ":");
    stderr
        .lines()
        .map(|line| line.strip_prefix(prefix).unwrap().split_once(": ").unwrap().1)
        .collect()
}

#[test]
fn a_caught_panic_prints_nothing_and_gains_its_location() {
    let program = Program::of(|| {
        capture();
        let (failure, line) = (catch(|| panic!("oops")).unwrap_err().to_string(), line!());
        assert!(failure.starts_with(&format!("panicked at {}:{line}:", file!())), "{failure}");
        assert!(failure.ends_with(": oops"), "{failure}");
    });
    assert_eq!(program.run().stderr, "");
}

#[test]
fn a_panic_that_no_catch_receives_is_reported_once() {
    let program = Program::of(|| {
        capture();
        assert_eq!(catch(|| 7).unwrap(), 7);
        catch_unwind(|| panic!("outside")).unwrap_err();
        catch(|| catch_unwind(|| panic!("swallowed")).is_err()).unwrap();
        let last = catch(|| {
            catch_unwind(|| panic!("swallowed first")).unwrap_err();
            catch(|| panic!("nested")).unwrap_err();
            panic!("received");
        });
        assert!(last.unwrap_err().to_string().ends_with(": received"));
        catch_unwind(|| panic!("outside again")).unwrap_err();
    });
    let expected = ["outside", "swallowed", "swallowed first", "outside again"];
    assert_eq!(uncaught_panics(&program.run().stderr), expected);
}

#[test]
fn only_the_first_capture_counts() {
    let program = Program::of(|| {
        capture();
        capture_panics(|_| eprintln!("the second reporter"));
        catch_unwind(|| panic!("once")).unwrap_err();
    });
    // A backtrace calls the previous hook, which would show a second hook stacked on the first.
    let stderr = program.env("RUST_BACKTRACE", "1").run().stderr;
    assert_eq!(stderr.matches("stray ").count(), 1, "{stderr}");
    assert!(!stderr.contains("the second reporter"));
}

#[test]
fn asking_for_a_backtrace_brings_the_standard_output_back() {
    for (wanted, shown) in [("1", true), ("0", false)] {
        let program = Program::of(|| {
            capture();
            catch(|| panic!("oops")).unwrap_err();
        });
        assert_eq!(program.env("RUST_BACKTRACE", wanted).run().stderr.contains("backtrace"), shown);
    }
}
