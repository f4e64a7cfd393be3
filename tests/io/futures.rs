//! Sockets under futures, with goro's own waker and with others.

use std::future::poll_fn;
use std::io::{self, Read, Write};
use std::mem::MaybeUninit;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use goro::chan::{self, Sender};
use goro::net::{Shutdown, TcpStream};
use goro::{block_on, go};

use crate::fixtures::{as_every_caller, assert_closed, connection, pattern, soon};

async fn read(stream: &TcpStream) -> io::Result<Vec<u8>> {
    let mut buffer = [MaybeUninit::uninit(); 5000];
    let count = poll_fn(|task| stream.poll_read(task, &mut buffer)).await?;
    // SAFETY: the read has filled that many.
    Ok(buffer[..count].iter().map(|byte| unsafe { byte.assume_init() }).collect())
}

async fn echo(stream: &TcpStream) {
    loop {
        let bytes = read(stream).await.unwrap();
        if bytes.is_empty() {
            return stream.shutdown(Shutdown::Write).unwrap();
        }
        let mut rest = &bytes[..];
        while !rest.is_empty() {
            rest = &rest[poll_fn(|task| stream.poll_write(task, rest)).await.unwrap()..];
        }
    }
}

/// Has `drive` echo single bytes, for which it waits to read, and then a flood, for which it waits
/// to write.
fn check_echo(drive: impl FnOnce(&TcpStream)) {
    let (near, far) = connection();
    socket2::SockRef::from(&near).set_send_buffer_size(32 << 10).unwrap();
    let client = go!(move || {
        crate::fixtures::round_trips(&far, 50);
        let (sent, mut received) = (pattern(300_000), Vec::new());
        goro::scope(|scope| {
            go!(scope, || (&far).write_all(&sent).and_then(|()| far.shutdown(Shutdown::Write)));
            goro::sleep(crate::fixtures::MOMENT);
            (&far).read_to_end(&mut received).unwrap();
        });
        assert!(sent == received);
    });
    drive(&near);
    client.join().unwrap();
}

#[test]
fn block_on_is_woken_by_a_socket() {
    as_every_caller(|| {
        check_echo(|stream| block_on(echo(stream)));
        let (near, _far) = connection();
        let clone = near.try_clone().unwrap();
        soon(move || clone.close());
        assert_closed(block_on(read(&near)));
    });
}

#[test]
fn another_executor_is_woken_by_a_socket() {
    crate::fixtures::on_each_backend_with(&[1, 8], || {
        let executor = tokio::runtime::Builder::new_current_thread().build().unwrap();
        check_echo(|stream| executor.block_on(echo(stream)));
    });
}

/// Calls goro, which would not be allowed inside the poller.
struct Signal(Sender<()>);

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.0.send(()).unwrap();
    }
}

#[test]
fn only_the_last_waker_is_kept_and_it_may_call_goro() {
    as_every_caller(|| {
        let (near, mut far) = connection();
        let leave_waker = || {
            let (sender, woken) = chan::bounded(0);
            let waker = Waker::from(Arc::new(Signal(sender)));
            let polled =
                near.poll_read(&mut Context::from_waker(&waker), &mut [MaybeUninit::uninit()]);
            assert!(matches!(polled, Poll::Pending));
            woken
        };
        let (replaced, last) = (leave_waker(), leave_waker());
        assert!(replaced.recv().is_err());
        far.write_all(b"!").unwrap();
        last.recv().unwrap();
        assert_eq!(block_on(read(&near)).unwrap(), b"!");
    });
}
