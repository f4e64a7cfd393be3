"""Clients of the TLS proxy. Usage: tls_proxy.py SCENARIO PORT CERTIFICATE."""

import socket
import ssl
import sys


def connect():
    context = ssl.create_default_context(cafile=sys.argv[3])
    context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
    plain = socket.create_connection(("127.0.0.1", int(sys.argv[2])))
    return context.wrap_socket(plain, server_hostname="127.0.0.1", suppress_ragged_eofs=False)


def write_then_read():
    tls = connect()
    tls.sendall(b"u" * (16 << 20))
    assert tls.makefile("rb").read() == b"d" * (16 << 20) + b"!"


def cut_off():
    try:
        connect().recv(1)
    except (ssl.SSLError, ConnectionError) as error:
        assert not isinstance(error, ssl.SSLCertVerificationError)
    else:
        sys.exit("a request that was cut off ended as if it were whole")


def two_echoes():
    """The second waits until stdin is closed."""
    tls = connect()
    for word in [b"one", b"two"]:
        tls.sendall(word)
        print(tls.recv(3).decode(), flush=True)
        sys.stdin.read()
    tls.unwrap()


globals()[sys.argv[1]]()
