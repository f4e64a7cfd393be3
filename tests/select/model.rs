//! Random selects, waiting ones included, must do what they do to plain lists.

use std::collections::VecDeque;

use goro::JoinHandle;
use goro::chan::{self, Receiver, Select, Sender};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::fixtures::{in_strict_turns, start_until_it_waits};

const CHANNELS: usize = 3;

#[derive(Clone, Copy, Debug, PartialEq)]
struct Arm {
    channel: usize,
    sends: bool,
}

#[derive(Clone, Debug)]
enum Step {
    Select { arms: Vec<Arm>, is_biased: bool, waits: bool },
    Close(usize),
}

/// The chosen arm, and the message that it sent or received unless its channel was closed.
type Outcome = (usize, Option<usize>);
type Channels = [(Sender<usize>, Receiver<usize>); CHANNELS];

fn select(
    channels: &Channels,
    arms: &[Arm],
    is_biased: bool,
    waits: bool,
    message: usize,
) -> Option<Outcome> {
    let mut select = if is_biased { Select::new_biased() } else { Select::new() };
    for arm in arms {
        let (sender, receiver) = &channels[arm.channel];
        _ = if arm.sends { select.send(sender) } else { select.recv(receiver) };
    }
    let operation = if waits { select.select() } else { select.try_select().ok()? };
    let index = operation.index();
    let (sender, receiver) = &channels[arms[index].channel];
    Some(match arms[index].sends {
        true => (index, operation.send(sender, message).ok().map(|()| message)),
        false => (index, operation.recv(receiver).ok()),
    })
}

struct Waiting {
    arms: Vec<Arm>,
    message: usize,
    handle: JoinHandle<Option<Outcome>>,
}

impl Waiting {
    fn finish(self) -> (Arm, Option<usize>) {
        let (index, message) = self.handle.join().unwrap().unwrap();
        (self.arms[index], message)
    }
}

struct Model {
    channels: Channels,
    capacities: [usize; CHANNELS],
    buffers: [VecDeque<usize>; CHANNELS],
    is_closed: [bool; CHANNELS],
    /// In order of arrival.
    waiting: Vec<Waiting>,
}

impl Model {
    fn partner(&self, arm: Arm) -> Option<usize> {
        let opposite = Arm { sends: !arm.sends, ..arm };
        self.waiting.iter().position(|waiting| waiting.arms.contains(&opposite))
    }

    fn is_ready(&self, arm: Arm) -> bool {
        let blocking_length = if arm.sends { self.capacities[arm.channel] } else { 0 };
        self.is_closed[arm.channel]
            || self.buffers[arm.channel].len() != blocking_length
            || self.partner(arm).is_some()
    }

    /// Does what a ready arm does, and returns its message.
    fn perform(&mut self, arm: Arm, message: usize) -> Option<usize> {
        let partner = self.partner(arm).map(|position| self.waiting.remove(position));
        let (buffer, opposite) = (&mut self.buffers[arm.channel], Arm { sends: !arm.sends, ..arm });
        if arm.sends && self.is_closed[arm.channel] {
            return None;
        }
        buffer.extend(arm.sends.then_some(message));
        if let Some(partner) = partner {
            buffer.extend((!arm.sends).then_some(partner.message));
            let expected = if arm.sends { buffer.pop_front() } else { Some(partner.message) };
            assert_eq!(partner.finish(), (opposite, expected));
        }
        if arm.sends { Some(message) } else { buffer.pop_front() }
    }

    fn select(&mut self, arms: Vec<Arm>, is_biased: bool, waits: bool, message: usize) {
        let first_ready = arms.iter().position(|&arm| self.is_ready(arm));
        if first_ready.is_none() && waits {
            let (channels, copy) = (self.channels.clone(), arms.clone());
            let handle =
                start_until_it_waits(move || select(&channels, &copy, is_biased, true, message));
            return self.waiting.push(Waiting { arms, message, handle });
        }
        let outcome = select(&self.channels, &arms, is_biased, waits, message);
        assert_eq!(outcome.is_some(), first_ready.is_some());
        if let Some((index, actual)) = outcome {
            assert!(self.is_ready(arms[index]) && (!is_biased || first_ready == Some(index)));
            assert_eq!(actual, self.perform(arms[index], message));
        }
    }

    fn close(&mut self, channel: usize) {
        assert_eq!(self.channels[channel].0.close(), !self.is_closed[channel]);
        self.is_closed[channel] = true;
        let is_affected = |one: &mut Waiting| one.arms.iter().any(|arm| arm.channel == channel);
        for waiting in self.waiting.extract_if(.., is_affected) {
            let (arm, message) = waiting.finish();
            assert_eq!((arm.channel, message), (channel, None));
        }
    }
}

fn check(capacities: [usize; CHANNELS], steps: Vec<Step>) {
    let (channels, (buffers, is_closed, waiting)) =
        (capacities.map(chan::bounded), Default::default());
    let mut model = Model { channels, capacities, buffers, is_closed, waiting };
    for (message, step) in steps.into_iter().chain((0..CHANNELS).map(Step::Close)).enumerate() {
        match step {
            Step::Select { arms, is_biased, waits } => {
                model.select(arms, is_biased, waits, message)
            }
            Step::Close(channel) => model.close(channel),
        }
        assert!(model.waiting.iter().all(|waiting| !waiting.handle.is_finished()));
    }
    assert_eq!(model.channels.map(|(_, receiver)| VecDeque::from_iter(receiver)), model.buffers);
}

#[test]
fn selects_behave_as_the_model() {
    in_strict_turns(|| {
        let arm = (0..CHANNELS, any::<bool>()).prop_map(|(channel, sends)| Arm { channel, sends });
        let select = (prop::collection::vec(arm, 1..4), any::<bool>(), any::<bool>());
        let step = prop_oneof![
            50 => select.prop_map(|(arms, is_biased, waits)| Step::Select { arms, is_biased, waits }),
            1 => (0..CHANNELS).prop_map(Step::Close),
        ];
        let script = ([0..2usize, 0..2, 0..3], prop::collection::vec(step, 0..60));
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let result = TestRunner::new(config).run(&script, |(capacities, steps)| {
            check(capacities, steps);
            Ok(())
        });
        result.unwrap();
    });
}
