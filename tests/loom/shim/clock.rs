//! Time without a clock: all that matters about a deadline is whether it can come.

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Time(pub u64);

impl Time {
    pub const ZERO: Self = Self(0);
    /// Comes at any point of a model.
    pub const SOON: Self = Self(1);
    /// Comes after the model has ended, so it cannot make up for a lost wake-up.
    pub const LATE: Self = Self(2);
    pub const NEVER: Self = Self(u64::MAX);

    pub fn has_passed(self) -> bool {
        self == Self::ZERO
    }
}
