//! How sending and receiving fail. A failed send always gives the message back.

use std::error::Error;
use std::fmt;

/// The channel is disconnected: it was closed, or every receiver is gone. Holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SendError<T>(pub T);

/// Why [`Sender::try_send`](super::Sender::try_send) did not send. Holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TrySendError<T> {
    /// The buffer is full or, for a rendezvous, no receiver is waiting.
    Full(T),
    /// The channel was closed, or every receiver is gone.
    Disconnected(T),
}

/// Why [`Sender::send_timeout`](super::Sender::send_timeout) did not send. Holds the message.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SendTimeoutError<T> {
    /// There was no room in time.
    Timeout(T),
    /// The channel was closed, or every receiver is gone.
    Disconnected(T),
}

/// The channel is empty and disconnected: it was closed, or every sender is gone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RecvError;

/// Why [`Receiver::try_recv`](super::Receiver::try_recv) has no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TryRecvError {
    /// There is none right now.
    Empty,
    /// There will never be one.
    Disconnected,
}

/// Why [`Receiver::recv_timeout`](super::Receiver::recv_timeout) has no message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RecvTimeoutError {
    /// None came in time.
    Timeout,
    /// There will never be one.
    Disconnected,
}

const CANNOT_SEND: &str = "the channel is disconnected, so the message was not sent";
const CANNOT_RECEIVE: &str = "the channel is empty and disconnected";

impl<T> SendError<T> {
    /// The message that was not sent.
    pub fn into_inner(self) -> T {
        self.0
    }
}

impl<T> fmt::Debug for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("SendError(..)")
    }
}

impl<T> fmt::Display for SendError<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(CANNOT_SEND)
    }
}

impl<T> Error for SendError<T> {}

impl fmt::Display for RecvError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(CANNOT_RECEIVE)
    }
}

impl Error for RecvError {}

/// Completes an error that is either `Disconnected` or one passing condition.
macro_rules! two_way_error {
    ($error:ident $(<$message:ident>)?, $passing:ident, $is_passing:ident, $text:literal, $final:ident) => {
        impl$(<$message>)? $error$(<$message>)? {
            #[doc = concat!("Whether ", $text, ".")]
            pub fn $is_passing(&self) -> bool {
                matches!(self, Self::$passing { .. })
            }

            /// Whether the channel is disconnected.
            pub fn is_disconnected(&self) -> bool {
                !self.$is_passing()
            }
        }

        impl$(<$message>)? fmt::Display for $error$(<$message>)? {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str(if self.$is_passing() { $text } else { $final })
            }
        }

        impl$(<$message>)? Error for $error$(<$message>)? {}
    };
}

macro_rules! send_error {
    ($error:ident, $passing:ident, $is_passing:ident, $text:literal) => {
        two_way_error!($error<T>, $passing, $is_passing, $text, CANNOT_SEND);

        impl<T> $error<T> {
            /// The message that was not sent.
            pub fn into_inner(self) -> T {
                let (Self::$passing(message) | Self::Disconnected(message)) = self;
                message
            }
        }

        // Leaves the message out, so that `unwrap` works whatever its type.
        impl<T> fmt::Debug for $error<T> {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                let variant =
                    if self.$is_passing() { stringify!($passing) } else { "Disconnected" };
                write!(formatter, "{variant}(..)")
            }
        }

        impl<T> From<SendError<T>> for $error<T> {
            fn from(error: SendError<T>) -> Self {
                Self::Disconnected(error.0)
            }
        }
    };
}

macro_rules! receive_error {
    ($error:ident, $passing:ident, $is_passing:ident, $text:literal) => {
        two_way_error!($error, $passing, $is_passing, $text, CANNOT_RECEIVE);

        impl From<RecvError> for $error {
            fn from(_: RecvError) -> Self {
                Self::Disconnected
            }
        }
    };
}

send_error!(TrySendError, Full, is_full, "the channel is full");
send_error!(SendTimeoutError, Timeout, is_timeout, "the send timed out");
receive_error!(TryRecvError, Empty, is_empty, "the channel is empty");
receive_error!(RecvTimeoutError, Timeout, is_timeout, "the receive timed out");

macro_rules! select_errors {
    ($($error:ident, $method:literal, $text:literal;)*) => {$(
        #[doc = concat!("From [`Select::", $method, "`](super::Select::", $method, "): ", $text, ".")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub struct $error;

        impl fmt::Display for $error {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.write_str($text)
            }
        }

        impl Error for $error {}
    )*};
}

select_errors! {
    TrySelectError, "try_select", "no operation is ready";
    SelectTimeoutError, "select_timeout", "no operation became ready in time";
    TryReadyError, "try_ready", "no operation is ready";
    ReadyTimeoutError, "ready_timeout", "no operation became ready in time";
}
