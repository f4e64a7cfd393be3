//! `select!` and `select_biased!`.

/// Waits until one of several channel operations can go on, and does that one alone. If several
/// can, each is as likely as the others.
///
/// | Arm | Is chosen when |
/// |---|---|
/// | `recv(receiver) -> result => body` | there is a message, or the channel is disconnected |
/// | `send(sender, message) -> result => body` | there is room or a receiver, or the channel is disconnected |
/// | `default => body` | no other arm is ready at once |
/// | `default(timeout) => body` | no other arm becomes ready within that [`Duration`](std::time::Duration) |
///
/// `result` is a pattern for what [`recv`](crate::chan::Receiver::recv) or
/// [`send`](crate::chan::Sender::send) would return. As in a `match`, the select's value is that of
/// the chosen body, where `break`, `continue`, `return` and `?` work. It allocates nothing.
///
/// ```
/// use std::time::Duration;
/// use goro::{chan, go, select};
///
/// let (numbers, output) = chan::bounded(0);
/// let (stop, stopped) = chan::bounded::<()>(0);
/// let counter = go!(move || {
///     let mut next = 0;
///     loop {
///         select! {
///             send(numbers, next) -> _ => next += 1,
///             recv(stopped) -> _ => break next,
///             default(Duration::from_secs(60)) => println!("nobody has asked for a minute"),
///         }
///     }
/// });
/// assert_eq!(output.iter().take(3).collect::<Vec<_>>(), [0, 1, 2]);
/// drop(stop);
/// assert_eq!(counter.join().unwrap(), 3);
/// ```
///
/// # When a message is made
///
/// The channels are evaluated once, in order, and then the timeout. A `send` arm's message is
/// evaluated only if that arm is chosen, so the other arms can still use what it would move. If the
/// expression panics or leaves early, nothing is sent and the receiver goes on waiting.
///
/// Keep that expression short. Meanwhile room in the buffer is set aside for it, and on a rendezvous
/// the receiver waits for it, even in `try_recv`, in a poll, or past its timeout.
///
/// ```
/// let (sender, _receiver) = goro::chan::bounded(0);
/// let report = String::from("all is well");
/// goro::select! {
///     send(sender, report) -> _ => unreachable!("nobody is receiving"),
///     default => assert_eq!(report, "all is well"),
/// }
/// ```
#[macro_export]
macro_rules! select {
    ($($arms:tt)*) => {
        $crate::__select!(@arm (Fair [] []) $($arms)*)
    };
}

/// As [`select!`], but the first of the arms that are ready is chosen.
///
/// ```
/// use goro::{chan, select_biased};
///
/// let (urgent_sender, urgent) = chan::unbounded();
/// let (routine_sender, routine) = chan::unbounded();
/// routine_sender.send("sweep").unwrap();
/// urgent_sender.send("fire").unwrap();
/// let job = select_biased! {
///     recv(urgent) -> job => job,
///     recv(routine) -> job => job,
/// };
/// assert_eq!(job, Ok("fire"));
/// ```
#[macro_export]
macro_rules! select_biased {
    ($($arms:tt)*) => {
        $crate::__select!(@arm (Biased [] []) $($arms)*)
    };
}

/// Reads one arm after another into `(order [operations] [default])`, and then writes the code.
#[doc(hidden)]
#[macro_export]
macro_rules! __select {
    // An arm's head. Each expansion's `arm` is a variable of its own.
    (@arm $read:tt recv($channel:expr $(,)?) -> $result:pat => $($rest:tt)*) => {
        $crate::__select!(@body $read (arm receiving $channel, $result,) $($rest)*)
    };
    (@arm $read:tt send($channel:expr, $message:expr $(,)?) -> $result:pat => $($rest:tt)*) => {
        $crate::__select!(@body $read (arm sending $channel, $result, $message) $($rest)*)
    };
    (@arm ($order:tt $arms:tt []) default $(($($timeout:expr $(,)?)?))? => $($rest:tt)*) => {
        $crate::__select!(@body ($order $arms []) [$($($timeout)?)?] $($rest)*)
    };

    // The end.
    (@arm ($order:tt [] [])) => {
        ::core::compile_error!("a select needs at least one arm")
    };
    (@arm ($order:tt $arms:tt [])) => {
        $crate::__select!(@write $order $arms (Endless) {
            ::core::unreachable!("a select without a default has chosen no arm")
        })
    };
    (@arm ($order:tt $arms:tt [[] $body:tt])) => {
        $crate::__select!(@write $order $arms (None) $body)
    };
    (@arm ($order:tt $arms:tt [[$timeout:expr] $body:tt])) => {
        $crate::__select!(@write $order $arms (For($timeout)) $body)
    };

    // Mistakes in a head.
    (@arm $read:tt recv $($rest:tt)*) => {
        ::core::compile_error!("expected `recv(receiver) -> result => body`")
    };
    (@arm $read:tt send $($rest:tt)*) => {
        ::core::compile_error!("expected `send(sender, message) -> result => body`")
    };
    (@arm ($order:tt $arms:tt []) default $($rest:tt)*) => {
        ::core::compile_error!("expected `default => body` or `default(timeout) => body`")
    };
    (@arm $read:tt default $($rest:tt)*) => {
        ::core::compile_error!("a select can have only one `default` arm")
    };
    (@arm $read:tt $found:tt $($rest:tt)*) => {
        ::core::compile_error!(::core::concat!(
            "expected `recv`, `send` or `default`, found `", ::core::stringify!($found), "`"
        ))
    };

    // An operation's body.
    (@body ($order:tt [$($arms:tt)*] $default:tt) ($($head:tt)*) $body:block, $($rest:tt)*) => {
        $crate::__select!(@arm ($order [$($arms)* ($($head)*) $body] $default) $($rest)*)
    };
    (@body ($order:tt [$($arms:tt)*] $default:tt) ($($head:tt)*) $body:block $($rest:tt)*) => {
        $crate::__select!(@arm ($order [$($arms)* ($($head)*) $body] $default) $($rest)*)
    };
    (@body ($order:tt [$($arms:tt)*] $default:tt) ($($head:tt)*) $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@arm ($order [$($arms)* ($($head)*) $body] $default) $($($rest)*)?)
    };

    // The default's body.
    (@body ($order:tt $arms:tt []) $timeout:tt $body:block, $($rest:tt)*) => {
        $crate::__select!(@arm ($order $arms [$timeout $body]) $($rest)*)
    };
    (@body ($order:tt $arms:tt []) $timeout:tt $body:block $($rest:tt)*) => {
        $crate::__select!(@arm ($order $arms [$timeout $body]) $($rest)*)
    };
    (@body ($order:tt $arms:tt []) $timeout:tt $body:expr $(, $($rest:tt)*)?) => {
        $crate::__select!(@arm ($order $arms [$timeout $body]) $($($rest)*)?)
    };

    (@body $($rest:tt)*) => {
        ::core::compile_error!("expected a block, or an expression and a comma, after `=>`")
    };

    // The `match` keeps temporaries in the channels' expressions alive.
    (@write $order:tt
        [$(($arm:ident $kind:ident $channel:expr, $result:pat, $($message:expr)?) $body:tt)*]
        ($($wait:tt)*) $default:tt
    ) => {
        match ($(&$channel,)*) {
            ($($arm,)*) => {
                $(let $arm = $crate::__select_support::$kind($arm);)*
                $crate::__select_support::select(
                    &mut [$($crate::__select_support::erase(&$arm)),*],
                    $crate::__select_support::Order::$order,
                    $crate::__select_support::Wait::$($wait)*,
                );
                $(if $arm.is_chosen() {
                    let $result = $crate::__select!(@result $arm $($message)?);
                    $body
                } else)* {
                    $default
                }
            }
        }
    };
    (@result $arm:ident) => {
        $arm.received()
    };
    // The permit exists before the message does, and is given back if that never comes.
    (@result $arm:ident $message:expr) => {
        $arm.permit().send($message)
    };
}

/// What the macros expand to. Not part of the API.
#[expect(missing_docs, reason = "it is hidden")]
pub mod support {
    use std::ops::Deref;
    use std::time::Duration;

    use super::super::arm::{Arm, Goal, Operation};
    pub use super::super::choose::Order;
    use super::super::choose::choose;
    use crate::chan::{Receiver, Sender};
    use crate::sched::clock;
    use crate::sys::clock::Time;

    pub enum Wait {
        None,
        For(Duration),
        Endless,
    }

    pub struct AnyArm<'a>(&'a (dyn Operation + 'a));

    impl<'a> Deref for AnyArm<'a> {
        type Target = dyn Operation + 'a;

        #[inline(always)]
        fn deref(&self) -> &Self::Target {
            self.0
        }
    }

    #[inline(always)]
    pub fn receiving<T>(receiver: &Receiver<T>) -> Arm<'_, T, false> {
        Arm::on(&receiver.0)
    }

    #[inline(always)]
    pub fn sending<T>(sender: &Sender<T>) -> Arm<'_, T, true> {
        Arm::on(&sender.0)
    }

    #[inline(always)]
    pub fn erase<'a, T, const SENDS: bool>(arm: &'a Arm<'_, T, SENDS>) -> AnyArm<'a> {
        AnyArm(arm)
    }

    #[inline]
    #[track_caller]
    pub fn select(arms: &mut [AnyArm<'_>], order: Order, wait: Wait) {
        let deadline = match wait {
            Wait::None => None,
            Wait::For(timeout) => Some(clock::after(timeout)),
            Wait::Endless => Some(Time::NEVER),
        };
        choose(arms, order, Goal::Completion, deadline);
    }
}
