//! Every goroutine as data, grouped by where it is and what it does there.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::symbols::STACK_NEEDED;
use crate::goroutine::with_room;
use crate::sched::inspect::{DEEPEST, Inspector};
pub use crate::sched::inspect::{State, Wait};

/// Each goroutine is seen at one moment, but not all at the same. The program goes on meanwhile.
pub struct Snapshot {
    /// The largest first.
    pub groups: Vec<Group>,
    /// The plain threads that wait on goro, by id.
    pub threads: Vec<WaitingThread>,
}

/// Goroutines that differ only in id, name and time waited.
pub struct Group {
    pub state: State,
    pub spawn_site: &'static Location<'static>,
    pub stack: Stack,
    /// By id. Never empty.
    pub members: Vec<Member>,
}

pub struct Member {
    pub id: u64,
    pub name: Option<Arc<str>>,
    /// If it waits. Good to a tenth of a second.
    pub waited: Option<Duration>,
}

pub struct WaitingThread {
    /// The kernel's.
    pub id: i32,
    pub name: String,
    pub state: State,
    pub waited: Option<Duration>,
    pub stack: Stack,
}

/// Addresses for [`Symbols`](super::symbols::Symbols), innermost first, goro's own included. Empty
/// for a new goroutine, and if it could not be read.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Stack(pub Vec<usize>);

impl Stack {
    /// Whether it has outer frames beyond these.
    pub fn is_cut_short(&self) -> bool {
        self.0.len() == DEEPEST
    }
}

impl Snapshot {
    /// Needs no processor, and does not start the runtime.
    pub fn take() -> Self {
        Self::of_sample(1)
    }

    /// The same, with one goroutine in so many, chosen at random.
    pub fn of_sample(one_in: usize) -> Self {
        with_room(STACK_NEEDED, || {
            let mut inspector = Inspector::new();
            Self { groups: groups(&mut inspector, one_in), threads: threads(&mut inspector) }
        })
    }

    pub fn goroutines(&self) -> usize {
        self.groups.iter().map(|group| group.members.len()).sum()
    }
}

fn groups(inspector: &mut Inspector, one_in: usize) -> Vec<Group> {
    let mut found = HashMap::<_, Vec<Member>>::new();
    // Reused, so that only a group's first member costs an allocation.
    let mut key = (State::New, Location::caller(), Stack::default());
    inspector.goroutines(one_in, |goroutine, sighting| {
        (key.0, key.1) = (sighting.state, goroutine.spawn_site);
        sighting.stack.clone_into(&mut key.2.0);
        let name = goroutine.name().cloned();
        let member = Member { id: goroutine.id, name, waited: sighting.waited };
        match found.get_mut(&key) {
            Some(members) => members.push(member),
            None => _ = found.insert(key.clone(), vec![member]),
        }
    });
    let mut groups = Vec::with_capacity(found.len());
    for ((state, spawn_site, stack), mut members) in found {
        members.sort_unstable_by_key(|member| member.id);
        groups.push(Group { state, spawn_site, stack, members });
    }
    groups.sort_unstable_by_key(|group| (Reverse(group.members.len()), group.members[0].id));
    groups
}

fn threads(inspector: &mut Inspector) -> Vec<WaitingThread> {
    let mut threads = Vec::new();
    inspector.threads(|thread, sighting| {
        let name = if thread.0.cast_unsigned() == std::process::id() {
            "main".to_owned()
        } else {
            thread.stat().map(|stat| stat.name).unwrap_or_default()
        };
        let (state, waited, stack) =
            (sighting.state, sighting.waited, Stack(sighting.stack.into()));
        threads.push(WaitingThread { id: thread.0, name, state, waited, stack });
    });
    threads.sort_unstable_by_key(|thread| thread.id);
    threads
}

impl State {
    /// A word or two: the reason if it waits.
    pub fn label(&self) -> &'static str {
        match self {
            Self::New => "new",
            Self::Runnable => "runnable",
            Self::Running => "running",
            Self::Preempted => "preempted",
            Self::SystemCall => "syscall",
            Self::Parked(wait) | Self::WaitsAsThread(wait) => wait.reason,
        }
    }

    pub fn wait(&self) -> Option<&Wait> {
        match self {
            Self::Parked(wait) | Self::WaitsAsThread(wait) => Some(wait),
            _ => None,
        }
    }
}
