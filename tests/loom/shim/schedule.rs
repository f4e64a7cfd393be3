//! `src/chan/schedule.rs` for models without a clock: there is no value of this type.

use std::convert::Infallible;
use std::marker::PhantomData;

use super::clock::Time;

pub struct Schedule<T>(Infallible, PhantomData<T>);

impl<T> Schedule<T> {
    pub fn has_ticks(&self) -> bool {
        match self.0 {}
    }

    pub fn due(&self) -> Time {
        match self.0 {}
    }

    pub fn take_tick(&mut self) -> Option<T> {
        match self.0 {}
    }
}
