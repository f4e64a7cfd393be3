//! A snapshot as text.

use std::collections::HashMap;
use std::fmt::{self, Write};
use std::time::Duration;

use super::goroutines::{Member, Snapshot, Stack, State};
use super::symbols::Symbols;

/// Lists of ids are wrapped at about this many.
const RANGES_PER_LINE: usize = 10;

/// What every goroutine is doing: its id, name, state, what it waits for and for how long, where it
/// was spawned, and its backtrace. Plain threads that wait on goro follow.
///
/// Goroutines with the same stack share an entry. The program is not stopped, and this needs no
/// processor. SIGQUIT prints the same text.
///
/// ```
/// let dump = goro::run(goro::diag::dump);
/// assert!(dump.contains(r#"goroutine 1 "main" [running]"#));
/// ```
#[must_use]
pub fn dump() -> String {
    let mut text = String::new();
    let written = crate::grow_stack(|| write_snapshot(&mut text, Snapshot::take()));
    written.expect("a string takes any text");
    text
}

fn write_snapshot(text: &mut String, mut snapshot: Snapshot) -> fmt::Result {
    let (count, mut symbols) = (snapshot.goroutines(), Symbols::default());
    writeln!(text, "{count} goroutine{}", if count == 1 { "" } else { "s" })?;
    snapshot.groups.sort_unstable_by_key(|group| group.members[0].id);
    for group in &snapshot.groups {
        write_heading(text, group.state, &group.members)?;
        write_place(text, group.state, &group.stack, &mut symbols)?;
        writeln!(text, "  spawned at {}", group.spawn_site)?;
    }
    for thread in &snapshot.threads {
        write!(text, "\nthread {} {:?} [{}", thread.id, thread.name, thread.state.label())?;
        write_waited(text, thread.waited.into_iter())?;
        text.write_str("]:\n")?;
        write_place(text, thread.state, &thread.stack, &mut symbols)?;
    }
    Ok(())
}

/// Names are quoted and escaped, so that none can pass for more of the dump.
fn write_heading(text: &mut String, state: State, members: &[Member]) -> fmt::Result {
    match members {
        [Member { id, name: Some(name), .. }] => write!(text, "\ngoroutine {id} {name:?}")?,
        [Member { id, .. }] => write!(text, "\ngoroutine {id}")?,
        _ => write!(text, "\n{} goroutines", members.len())?,
    }
    write!(text, " [{}", state.label())?;
    write_waited(text, members.iter().filter_map(|member| member.waited))?;
    let is_pinned = matches!(state, State::WaitsAsThread(_));
    text.write_str(if is_pinned { ", on its own thread]:\n" } else { "]:\n" })?;
    if members.len() > 1 { write_members(text, members) } else { Ok(()) }
}

fn write_waited(text: &mut String, times: impl Iterator<Item = Duration> + Clone) -> fmt::Result {
    let [Some(least), Some(most)] = [times.clone().min(), times.max()].map(|it| it.map(rounded))
    else {
        return Ok(());
    };
    if least == most { write!(text, ", {most}") } else { write!(text, ", {least} to {most}") }
}

fn rounded(time: Duration) -> String {
    match time.as_secs() {
        0..60 => format!("{:.1}s", time.as_secs_f64()),
        seconds @ 60..3600 => format!("{}m{:02}s", seconds / 60, seconds % 60),
        seconds => format!("{}h{:02}m", seconds / 3600, seconds / 60 % 60),
    }
}

/// A line for each name, in the order of their first ids.
fn write_members(text: &mut String, members: &[Member]) -> fmt::Result {
    let (mut lists, mut positions) = (Vec::new(), HashMap::new());
    for same in members.chunk_by(|one, next| one.name == next.name) {
        let name = same[0].name.as_deref();
        let position = *positions.entry(name).or_insert(lists.len());
        if position == lists.len() {
            lists.push((name, Vec::new()));
        }
        lists[position].1.extend(same.iter().map(|member| member.id));
    }
    for (name, ids) in lists {
        text.write_str(if ids.len() == 1 { "  id " } else { "  ids " })?;
        write_ids(text, &ids)?;
        name.map_or(Ok(()), |name| write!(text, " {name:?}"))?;
        text.write_char('\n')?;
    }
    Ok(())
}

/// Goroutines that a loop spawns in turn with others have ids at even steps.
fn write_ids(text: &mut String, mut ids: &[u64]) -> fmt::Result {
    for written in 0.. {
        let Some(&first) = ids.first() else { break };
        if written > 0 {
            text.write_str(if written % RANGES_PER_LINE == 0 { ",\n      " } else { ", " })?;
        }
        let step = ids.get(1).map_or(1, |second| second - first);
        let steps = ids.windows(2).take_while(|pair| pair[1] - pair[0] == step).count();
        let steps = if step == 1 || steps >= 3 { steps } else { 0 };
        match (steps, step) {
            (0, _) => write!(text, "{first}")?,
            (_, 1) => write!(text, "{first}-{}", ids[steps])?,
            _ => write!(text, "{first}-{} step {step}", ids[steps])?,
        }
        ids = &ids[steps + 1..];
    }
    Ok(())
}

fn write_place(
    text: &mut String,
    state: State,
    stack: &Stack,
    symbols: &mut Symbols,
) -> fmt::Result {
    if let Some(wait) = state.wait() {
        writeln!(text, "  waits at {}", wait.site)?;
    }
    for frame in symbols.telling_frames(&stack.0) {
        writeln!(text, "    {}", frame.function)?;
        if let (Some(file), Some(line)) = (frame.file, frame.line) {
            writeln!(text, "        {}:{line}", file.display())?;
        }
    }
    if stack.is_cut_short() {
        text.write_str("    (outer frames left out)\n")?;
    } else if stack.0.is_empty() && state != State::New {
        text.write_str("    (its stack could not be read)\n")?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_become_ranges() {
        let mut text = String::new();
        write_ids(&mut text, &[1, 2, 3, 5, 10, 13, 16, 19, 20, 21, 40]).unwrap();
        assert_eq!(text, "1-3, 5, 10-19 step 3, 20-21, 40");
    }

    #[test]
    fn times_are_rounded_to_suit_their_size() {
        let texts = [1_240, 61_000, 7_500_000].map(Duration::from_millis).map(rounded);
        assert_eq!(texts, ["1.2s", "1m01s", "2h05m"]);
    }
}
