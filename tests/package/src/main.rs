//! Runs the library, linked in.

fn main() {
    assert_eq!(newcomer::exercise(1000), 499_500);
}
