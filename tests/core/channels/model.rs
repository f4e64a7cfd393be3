//! Random operations, waiting ones included, must do what they do to three plain queues.

use std::collections::VecDeque;
use std::time::Duration;

use goro::JoinHandle;
use goro::chan::{Receiver, RecvError, SendError, Sender, TryRecvError, TrySendError};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use super::Flavour;
use crate::fixtures::{in_strict_turns, start_until_it_waits};

#[derive(Clone, Copy, Debug)]
enum Operation {
    Send(Patience),
    Receive(Patience),
    Close,
}

#[derive(Clone, Copy, Debug)]
enum Patience {
    None,
    ZeroTimeout,
    /// Waits, if need be, in a goroutine of its own.
    Endless,
}

type Message = usize;
type WaitingSender = JoinHandle<Result<(), SendError<Message>>>;

/// A real channel, and beside it what it should hold.
struct Model {
    sender: Sender<Message>,
    receiver: Receiver<Message>,
    capacity: usize,
    is_closed: bool,
    buffer: VecDeque<Message>,
    senders: VecDeque<(Message, WaitingSender)>,
    receivers: VecDeque<JoinHandle<Result<Message, RecvError>>>,
}

impl Model {
    fn new(flavour: Flavour) -> Self {
        let (sender, receiver) = flavour.channel();
        Self {
            sender,
            receiver,
            capacity: flavour.0.unwrap_or(usize::MAX),
            is_closed: false,
            buffer: VecDeque::new(),
            senders: VecDeque::new(),
            receivers: VecDeque::new(),
        }
    }

    fn send(&mut self, message: Message, patience: Patience) {
        let expected = if self.is_closed {
            Err(TrySendError::Disconnected(message))
        } else if self.receivers.is_empty() && self.buffer.len() == self.capacity {
            Err(TrySendError::Full(message))
        } else {
            Ok(())
        };
        let actual = match patience {
            Patience::None => self.sender.try_send(message),
            Patience::ZeroTimeout => {
                self.sender.send_timeout(message, Duration::ZERO).map_err(|error| {
                    let kind = if error.is_timeout() {
                        TrySendError::Full
                    } else {
                        TrySendError::Disconnected
                    };
                    kind(error.into_inner())
                })
            }
            Patience::Endless if expected.is_err_and(|error| error.is_full()) => {
                let sender = self.sender.clone();
                let waiting = start_until_it_waits(move || sender.send(message));
                return self.senders.push_back((message, waiting));
            }
            Patience::Endless => self.sender.send(message).map_err(Into::into),
        };
        assert_eq!(actual, expected);
        if actual.is_ok() {
            match self.receivers.pop_front() {
                Some(waiting) => assert_eq!(waiting.join().unwrap(), Ok(message)),
                None => self.buffer.push_back(message),
            }
        }
    }

    fn receive(&mut self, patience: Patience) {
        let admitted = self.senders.pop_front();
        self.buffer.extend(admitted.as_ref().map(|(message, _)| message));
        let absence = if self.is_closed { TryRecvError::Disconnected } else { TryRecvError::Empty };
        let expected = self.buffer.pop_front().ok_or(absence);
        let actual = match patience {
            Patience::None => self.receiver.try_recv(),
            Patience::ZeroTimeout => self.receiver.recv_timeout(Duration::ZERO).map_err(|error| {
                if error.is_timeout() { TryRecvError::Empty } else { TryRecvError::Disconnected }
            }),
            Patience::Endless if expected == Err(TryRecvError::Empty) => {
                let receiver = self.receiver.clone();
                return self.receivers.push_back(start_until_it_waits(move || receiver.recv()));
            }
            Patience::Endless => self.receiver.recv().map_err(Into::into),
        };
        assert_eq!(actual, expected);
        if let Some((_, waiting)) = admitted {
            assert_eq!(waiting.join().unwrap(), Ok(()));
        }
    }

    fn close(&mut self) {
        assert_eq!(self.sender.close(), !self.is_closed);
        self.is_closed = true;
        for (message, waiting) in self.senders.drain(..) {
            assert_eq!(waiting.join().unwrap(), Err(SendError(message)));
        }
        for waiting in self.receivers.drain(..) {
            assert_eq!(waiting.join().unwrap(), Err(RecvError));
        }
    }
}

fn check(flavour: Flavour, operations: Vec<Operation>) {
    let mut model = Model::new(flavour);
    for (message, operation) in operations.into_iter().enumerate() {
        match operation {
            Operation::Send(patience) => model.send(message, patience),
            Operation::Receive(patience) => model.receive(patience),
            Operation::Close => model.close(),
        }
        assert_eq!(model.receiver.len(), model.buffer.len());
        assert_eq!(model.sender.is_full(), model.buffer.len() == model.capacity);
    }
    model.close();
    assert_eq!(VecDeque::from_iter(model.receiver), model.buffer);
}

#[test]
fn channels_behave_as_the_model() {
    in_strict_turns(|| {
        let patience =
            prop::sample::select(&[Patience::None, Patience::ZeroTimeout, Patience::Endless]);
        let operation = prop_oneof![
            30 => patience.clone().prop_map(Operation::Send),
            30 => patience.prop_map(Operation::Receive),
            1 => Just(Operation::Close),
        ];
        let flavour = prop::option::weighted(0.8, 0..4usize).prop_map(Flavour);
        let script = (flavour, prop::collection::vec(operation, 0..80));
        let config =
            Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
        let result = TestRunner::new(config).run(&script, |(flavour, operations)| {
            check(flavour, operations);
            Ok(())
        });
        result.unwrap();
    });
}
