"""Members of the chat room. Usage: chat.py SCENARIO PORT. Needs websockets 15 or later."""

import asyncio
import socket
import sys

from websockets.asyncio.client import connect
from websockets.exceptions import ConnectionClosed

PORT = int(sys.argv[2])


async def join(**options):
    sock = socket.create_connection(("127.0.0.1", PORT))
    member = await connect(f"ws://127.0.0.1:{PORT}", sock=sock, ping_interval=None, **options)
    assert (await member.recv()).endswith("has joined")
    return member


async def close_code(member):
    try:
        while True:
            await member.recv()
    except ConnectionClosed as closed:
        return closed.rcvd and closed.rcvd.code


async def conversation():
    members = [await join(max_queue=None) for _ in range(5)]

    async def talk(member):
        for number in range(100):
            await member.send(f"héllo {number}")
        await (await member.ping())
        heard = []
        while len(heard) < 500:
            if not (line := await member.recv()).startswith("*"):
                heard.append(line)
        return heard

    first, *others = await asyncio.gather(*map(talk, members))
    assert all(heard == first for heard in others)
    for name in [f"guest{id}:" for id in range(1, 6)]:
        said = [line for line in first if line.startswith(name)]
        assert said == [f"{name} héllo {number}" for number in range(100)], said
    await members[4].close()
    assert members[4].close_code == 1000
    assert await members[0].recv() == "* guest5 has left"


async def eviction():
    slow, speaker = await join(), await join()
    slow.transport.pause_reading()
    text = "x" * 60_000
    for _ in range(2000):
        await speaker.send(text)
        if (line := await speaker.recv()) != f"guest2: {text}":
            break
    assert line == "* guest1 was evicted for being slow", line[:80]
    assert await speaker.recv() == f"guest2: {text}"
    slow.transport.resume_reading()
    assert await close_code(slow) is None


async def refusals():
    for code, misbehave in [
        (1009, lambda member: member.send("x" * 65_537)),
        (1009, lambda member: member.send(["x" * 40_000] * 2)),
        (1003, lambda member: member.send(b"binary")),
        (1007, lambda member: member.send(b"\xff", text=True)),
    ]:
        member = await join()
        try:
            await misbehave(member)
        except ConnectionClosed:
            pass
        assert await close_code(member) == code, code


asyncio.run(globals()[sys.argv[1]]())
