//! Channels. Each test runs on every flavour, and where it matters with every kind of caller.

mod delivery;
mod disconnection;
mod messages;
mod model;
mod timeouts;

use goro::chan::{self, Receiver, Sender};

use crate::fixtures::Caller;
use crate::support::on_each_procs;

/// A capacity, or `None` for unbounded.
#[derive(Clone, Copy, Debug)]
struct Flavour(Option<usize>);

impl Flavour {
    const ALL: [Self; 4] = [Self(Some(0)), Self(Some(1)), Self(Some(5)), Self(None)];

    /// Those whose senders can be made to wait.
    fn bounded() -> impl Iterator<Item = Self> {
        Self::ALL.into_iter().filter(|flavour| flavour.0.is_some())
    }

    fn channel<T>(self) -> (Sender<T>, Receiver<T>) {
        self.0.map_or_else(chan::unbounded, chan::bounded)
    }

    /// How many messages fill the buffer, or a fair number if none does.
    fn room(self) -> usize {
        self.0.unwrap_or(100)
    }

    /// A channel whose buffer holds the numbers below [`room`](Self::room).
    fn filled(self) -> (Sender<usize>, Receiver<usize>) {
        let (sender, receiver) = self.channel();
        (0..self.room()).for_each(|number| sender.try_send(number).unwrap());
        (sender, receiver)
    }
}

#[derive(Clone, Copy, Debug)]
struct Case {
    flavour: Flavour,
    sending: Caller,
    receiving: Caller,
}

fn for_each_flavour(body: impl Fn(Flavour)) {
    on_each_procs(|| {
        for flavour in Flavour::ALL {
            // The last line printed tells which one failed.
            println!("{flavour:?}");
            body(flavour);
        }
    });
}

fn for_each_case(body: impl Fn(Case)) {
    for_each_flavour(|flavour| {
        for sending in Caller::BOTH {
            for receiving in Caller::BOTH {
                println!("from a {sending:?} to a {receiving:?}");
                body(Case { flavour, sending, receiving });
            }
        }
    });
}
