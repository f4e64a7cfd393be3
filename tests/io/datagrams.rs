//! UDP.

use std::io::ErrorKind;
use std::sync::Arc;

use goro::net::UdpSocket;

use crate::fixtures::*;

fn pair() -> (UdpSocket, UdpSocket) {
    let [near, far] = [(); 2].map(|()| UdpSocket::bind(ANY_PORT).unwrap());
    near.connect(far.local_addr().unwrap()).unwrap();
    (near, far)
}

#[test]
fn datagrams_keep_their_bounds_and_their_sender() {
    as_every_caller(|| {
        let (near, far) = pair();
        let sender = near.local_addr().unwrap();
        let near =
            soon(move || ["long one", "", "end"].map(|text| near.send(text.as_bytes()).unwrap()));
        let mut buffer = [0; 4];
        assert_eq!(far.peek_from(&mut buffer).unwrap(), (4, sender));
        assert_eq!((far.recv_from(&mut buffer).unwrap(), &buffer), ((4, sender), b"long"));
        assert_eq!(near.join().unwrap(), [8, 0, 3]);
        assert_eq!([far.recv(&mut buffer).unwrap(), far.recv(&mut buffer).unwrap()], [0, 3]);
    });
}

#[test]
fn each_of_several_receivers_gets_one() {
    as_every_caller(|| {
        let (near, far) = pair();
        let far = Arc::new(far);
        let receivers = start_every_caller(move || far.recv(&mut [0; 8]).unwrap());
        goro::sleep(MOMENT);
        (1..=3).for_each(|length| _ = near.send(&[0; 8][..length]).unwrap());
        let mut lengths = receivers();
        lengths.sort_unstable();
        assert_eq!(lengths, [1, 2, 3]);
    });
}

#[test]
fn an_error_wakes_a_receiver() {
    as_every_caller(|| {
        let (near, far) = pair();
        // Now it turns away what anybody else sends.
        far.connect(far.local_addr().unwrap()).unwrap();
        let clone = near.try_clone().unwrap();
        soon(move || clone.send(b"anybody?").unwrap());
        assert_eq!(kind(near.recv(&mut [0])), ErrorKind::ConnectionRefused);
        assert_eq!(
            near.send(&vec![0; 70_000]).unwrap_err().raw_os_error(),
            Some(nix::libc::EMSGSIZE)
        );
    });
}
