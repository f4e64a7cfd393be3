//! `tracing` spans stay with their goroutine.

use std::cell::RefCell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Mutex, OnceLock};
use std::{io, thread};

use goro::{chan, go};
use tracing::span::{Attributes, Id, Record};
use tracing::subscriber::set_global_default;
use tracing::{Event, Metadata, Span, Subscriber, info, info_span, instrument};
use tracing_core::span::Current;
use tracing_subscriber::layer::{Context, SubscriberExt};
use tracing_subscriber::{Layer, registry};

use crate::fixtures::{MEETINGS, Mover, fail_fast, in_a_crowd, join_all};
use crate::support::on_each_procs;

const CROWD: usize = 10_000;

fn stay_in_own_spans(_: usize, meet: &mut dyn FnMut()) {
    let assert_in = |span: Option<Id>| assert_eq!(Span::current().id(), span, "the wrong span");
    assert_in(None);
    let outer = info_span!("outer").entered();
    assert!(outer.id().is_some());
    let inner = info_span!("inner").entered();
    meet();
    assert_in(inner.id());
    drop(inner);
    meet();
    assert_in(outer.id());
    drop(outer);
    meet();
    assert_in(None);
}

#[test]
fn entered_spans_follow_their_goroutine_and_close_once() {
    static CLOSED: AtomicUsize = AtomicUsize::new(0);
    struct CountClosed;
    impl<S: Subscriber> Layer<S> for CountClosed {
        fn on_close(&self, _: Id, _: Context<'_, S>) {
            CLOSED.fetch_add(1, SeqCst);
        }
    }
    on_each_procs(|| {
        fail_fast();
        set_global_default(registry().with(CountClosed)).unwrap();
        in_a_crowd(CROWD, stay_in_own_spans);
        assert_eq!(CLOSED.load(SeqCst), 2 * CROWD);
    });
}

#[test]
fn events_are_printed_in_the_span_of_their_instrumented_function() {
    static OUTPUT: Mutex<Vec<u8>> = Mutex::new(Vec::new());
    struct Output;
    impl io::Write for Output {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            OUTPUT.lock().unwrap().write(bytes)
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    #[instrument(skip(meet))]
    fn request(id: usize, meet: &mut dyn FnMut()) {
        (0..MEETINGS).for_each(|_| meet());
        info!("{id}");
    }
    on_each_procs(|| {
        let format = tracing_subscriber::fmt().without_time().with_level(false).with_target(false);
        set_global_default(format.with_ansi(false).with_writer(|| Output).finish()).unwrap();
        in_a_crowd(CROWD, request);
        let output = String::from_utf8(OUTPUT.lock().unwrap().clone()).unwrap();
        assert_eq!(output.lines().count(), CROWD);
        for line in output.lines() {
            let id = line.rsplit(' ').next().unwrap();
            assert_eq!(line, format!("request{{id={id}}}: {id}"));
        }
    });
}

/// A subscriber that owes nothing to `tracing-subscriber`.
#[derive(Default)]
struct Handmade {
    last_id: AtomicU64,
    metadata: OnceLock<&'static Metadata<'static>>,
    on_exit: Option<fn()>,
}

thread_local!(static ENTERED: RefCell<Vec<Id>> = const { RefCell::new(Vec::new()) });

impl Subscriber for Handmade {
    fn enabled(&self, _: &Metadata<'_>) -> bool {
        true
    }
    fn new_span(&self, span: &Attributes<'_>) -> Id {
        self.metadata.get_or_init(|| span.metadata());
        Id::from_u64(self.last_id.fetch_add(1, SeqCst) + 1)
    }
    fn record(&self, _: &Id, _: &Record<'_>) {}
    fn record_follows_from(&self, _: &Id, _: &Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, span: &Id) {
        ENTERED.with_borrow_mut(|entered| entered.push(span.clone()));
    }
    fn exit(&self, span: &Id) {
        assert_eq!(ENTERED.with_borrow_mut(Vec::pop).as_ref(), Some(span));
        self.on_exit.inspect(|on_exit| on_exit());
    }
    fn current_span(&self) -> Current {
        let innermost = ENTERED.with_borrow(|entered| entered.last().cloned());
        innermost.map_or_else(Current::none, |id| Current::new(id, self.metadata.wait()))
    }
}

#[test]
fn spans_follow_their_goroutine_with_another_subscriber() {
    on_each_procs(|| {
        fail_fast();
        set_global_default(Handmade::default()).unwrap();
        in_a_crowd(CROWD, stay_in_own_spans);
    });
}

/// The goroutine is woken while it is still leaving its span.
#[test]
fn a_subscriber_may_wait_while_its_goroutine_is_switching() {
    on_each_procs(|| {
        let on_exit = || {
            go!(|| ()).join().unwrap();
            thread::yield_now();
        };
        set_global_default(Handmade { on_exit: Some(on_exit), ..Handmade::default() }).unwrap();
        let (sender, receiver) = chan::bounded(0);
        let producer = go!(move || {
            let span = info_span!("producer").entered();
            (0..200).for_each(|number| sender.send(number).unwrap());
            assert_eq!(Span::current().id(), span.id());
        });
        let consumer = go!(move || {
            info_span!("consumer").in_scope(|| assert!(receiver.iter().eq(0..200)));
        });
        join_all([producer, consumer]);
    });
}

#[test]
fn a_span_does_not_keep_its_goroutine_on_a_thread() {
    on_each_procs(|| {
        set_global_default(registry()).unwrap();
        goro::run(|| {
            let span = info_span!("request").entered();
            Mover::new().assert_moves(5, || assert_eq!(Span::current().id(), span.id()));
        });
    });
}
