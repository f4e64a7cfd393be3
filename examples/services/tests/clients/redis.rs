use crate::support::{Service, assert_has, client, file_of, numbered_lines, output_of, run};

fn start() -> Service {
    Service::start(env!("CARGO_BIN_EXE_redis"), &[])
}

fn cli(server: &Service, words: &str, input: &str) -> String {
    let mut command = client(&format!("redis-cli -h 127.0.0.1 -p {} {words}", server.port()));
    output_of(command.stdin(file_of(input).reopen().unwrap()))
}

#[test]
fn redis_cli_gets_what_it_set() {
    let server = start();
    let script = "ping\nmset a 1 b two\nincr a\nincr b\ndel a c\nget b\nset a\n";
    let answers = cli(&server, "", script);
    let answers: Vec<_> = answers.lines().filter(|line| !line.is_empty()).collect();
    let not_a_number = "ERR value is not an integer or out of range";
    let too_few = "ERR unknown command 'SET', or wrong number of arguments";
    assert_eq!(answers, ["PONG", "OK", "2", not_a_number, "1", "two", too_few]);

    let value = numbered_lines(10_000);
    assert_eq!(cli(&server, "-x set large", &value), "OK\n");
    assert!(cli(&server, "get large", "") == value + "\n");
    assert_has(&cli(&server, "--pipe", &"INCR piped\r\n".repeat(5000)), "errors: 0, replies: 5000");
    assert_eq!(cli(&server, "get piped", ""), "5000\n");
}

#[test]
fn redis_benchmark_loses_no_command() {
    let server = start();
    for depth in [1, 16] {
        let load =
            format!("-p {} -n 1600 -c 20 -P {depth} -t ping,set,get,incr,mset", server.port());
        let report = run(&format!("redis-benchmark -h 127.0.0.1 --csv {load}"));
        // A heading, and two kinds of ping.
        assert_eq!(report.lines().count(), 7, "{report}");
        assert_eq!(cli(&server, "get counter:__rand_int__", ""), "1600\n");
        cli(&server, "del counter:__rand_int__", "");
    }
}

#[test]
fn bad_and_oversized_commands_are_refused() {
    let server = start();
    for (command, reason) in [
        ("*1025\r\n".into(), "expected '*' and a length of at most 1024"),
        ("*1\r\n$-5\r\n".into(), "expected '$' and a length of at most 4194304"),
        ("*2\r\n$3\r\nGET\r\n$4194302\r\n".into(), "expected '$' and a length of at most 4194301"),
        ("*1\r\n$2\r\nPING\r\n".into(), "a string is longer than it says"),
        ("x".repeat(100_000), "a line is too long"),
    ] {
        let answer = server.answer_to(format!("PING\r\n{command}").as_bytes());
        assert_eq!(answer, format!("+PONG\r\n-ERR Protocol error: {reason}\r\n"));
    }
}
