//! A context's channel, which is made only if somebody asks for it.

use std::sync::LazyLock;
use std::sync::atomic::AtomicPtr;
use std::sync::atomic::Ordering::{Acquire, Release};

use crate::chan::{self, Receiver, Sender};
use crate::sched::Appointment;
use crate::sys::clock::Time;

static NEVER: LazyLock<(Sender<()>, Receiver<()>)> = LazyLock::new(|| chan::bounded(0));
static CLOSED: LazyLock<Receiver<()>> = LazyLock::new(|| chan::bounded(0).1);

/// Release on setting pairs with Acquire on reading.
#[derive(Default)]
pub struct Done(AtomicPtr<Channel>);

pub struct Channel {
    sender: Sender<()>,
    receiver: Receiver<()>,
    timer: Option<Appointment>,
}

impl Done {
    pub fn never() -> &'static Receiver<()> {
        &NEVER.1
    }

    pub fn closed<'a>() -> &'a Receiver<()> {
        &CLOSED
    }

    /// A channel that disconnects by itself at `deadline`.
    pub fn open(deadline: Time) -> Box<Channel> {
        let (sender, receiver) = chan::bounded(0);
        let timer = (deadline != Time::NEVER).then(|| {
            let sender = sender.clone();
            Appointment::new(deadline, move || _ = sender.close())
        });
        Box::new(Channel { sender, receiver, timer })
    }

    /// Takes `channel`, unless it has one. Calls must not overlap.
    pub fn set_once(&self, channel: &mut Option<Box<Channel>>) {
        if let Some(channel) = channel.take_if(|_| self.channel().is_none()) {
            self.0.store(Box::into_raw(channel), Release);
        }
    }

    #[inline]
    fn channel(&self) -> Option<&Channel> {
        // SAFETY: it is null or a box that stays until we are dropped.
        unsafe { self.0.load(Acquire).as_ref() }
    }

    #[inline]
    pub fn get(&self) -> Option<&Receiver<()>> {
        self.channel().map(|channel| &channel.receiver)
    }

    #[inline]
    pub fn close(&self) {
        if let Some(channel) = self.channel() {
            channel.sender.close();
            channel.stop_timer();
        }
    }
}

impl Channel {
    fn stop_timer(&self) {
        if let Some(timer) = &self.timer {
            timer.cancel();
        }
    }
}

impl Drop for Channel {
    fn drop(&mut self) {
        self.stop_timer();
    }
}

impl Drop for Done {
    #[inline]
    fn drop(&mut self) {
        let channel = *self.0.get_mut();
        if !channel.is_null() {
            // SAFETY: `set_once` made it from a box.
            drop(unsafe { Box::from_raw(channel) });
        }
    }
}
