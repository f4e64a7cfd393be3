use crate::support::{Service, assert_has, output_of, python};

fn start() -> Service {
    Service::start(env!("CARGO_BIN_EXE_chat"), &[])
}

#[test]
fn everybody_hears_everything_in_one_order() {
    output_of(&mut python("chat.py", &["conversation", start().port()]));
}

#[test]
fn a_member_that_does_not_read_is_evicted() {
    output_of(&mut python("chat.py", &["eviction", start().port()]));
}

#[test]
fn bad_and_oversized_input_is_refused() {
    let server = start();
    assert_has(&server.answer_to(b"GET / HTTP/1.1\r\n\r\n"), "expected a WebSocket handshake");
    output_of(&mut python("chat.py", &["refusals", server.port()]));
}
