//! Sums by stack and labels, in bounded memory.

use std::collections::HashMap;
use std::ops::AddAssign;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use crate::sched::with_current;

/// Past this many entries new ones lose their labels, since every goroutine may have its own name.
pub const MAX_LABELLED: usize = 1 << 14;
/// Past this many they lose their stack too.
const MAX_ENTRIES: usize = 1 << 15;

/// Whose a sample is.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Labels {
    pub name: Option<Arc<str>>,
    pub spawn_site: Option<&'static Location<'static>>,
    /// The name of the thread, if that was running no goroutine.
    pub thread: Option<Arc<str>>,
    pub reason: Option<&'static str>,
}

impl Labels {
    /// Those of the calling goroutine, if any. It does not allocate.
    pub fn of_goroutine() -> Self {
        let own = with_current(|goroutine| (goroutine.name().cloned(), goroutine.spawn_site));
        own.map_or_else(Self::default, |(name, site)| Self {
            name,
            spawn_site: Some(site),
            ..Self::default()
        })
    }
}

#[derive(Clone, Copy, Default)]
pub struct Amount {
    /// A sampled event stands for more than one, and not for a whole number.
    pub count: f64,
    pub time: Duration,
}

impl AddAssign for Amount {
    fn add_assign(&mut self, other: Self) {
        self.count += other.count;
        self.time += other.time;
    }
}

#[derive(Clone)]
pub struct Tally {
    pub began: SystemTime,
    pub sums: HashMap<(Arc<[usize]>, Labels), Amount>,
    /// Whether some entry has lost its labels or its stack.
    pub has_overflowed: bool,
}

impl Default for Tally {
    fn default() -> Self {
        Self { began: SystemTime::now(), sums: HashMap::new(), has_overflowed: false }
    }
}

impl Tally {
    pub fn add(&mut self, stack: &[usize], labels: &Labels, amount: Amount) {
        let mut key = (Arc::from(stack), labels.clone());
        if self.sums.len() >= MAX_LABELLED && !self.sums.contains_key(&key) {
            self.has_overflowed = true;
            key.1 = Labels::default();
            if self.sums.len() >= MAX_ENTRIES && !self.sums.contains_key(&key) {
                key.0 = Arc::default();
            }
        }
        *self.sums.entry(key).or_default() += amount;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_tally_gives_up_labels_and_then_stacks_but_no_amount() {
        let mut tally = Tally::default();
        let one = Amount { count: 1.0, time: Duration::ZERO };
        for number in 0..2 * MAX_LABELLED {
            let name = Some(number.to_string().into());
            tally.add(&[1], &Labels { name, ..Labels::default() }, one);
        }
        assert_eq!(tally.sums[&([1].into(), Labels::default())].count, MAX_LABELLED as f64);
        (0..MAX_ENTRIES).for_each(|address| tally.add(&[address, 2], &Labels::default(), one));
        assert!(tally.has_overflowed && tally.sums.len() == MAX_ENTRIES + 1);
        let total: f64 = tally.sums.values().map(|amount| amount.count).sum();
        assert_eq!(total, (2 * MAX_LABELLED + MAX_ENTRIES) as f64);
    }
}
