"""Plays one side of a release's recorded exchange, in ./exchange, against today's other side."""

import json
import re
import struct
import subprocess
import sys
from pathlib import Path

OPEN, MORE, LAST, CLOSE = 1, 2, 3, 5
HEADER = struct.Struct(">BII")


def frames(stream):
    while header := stream.read(HEADER.size):
        kind, channel, length = HEADER.unpack(header)
        yield kind, channel, stream.read(length)


def messages(frames):
    """Each message with its channel, and None where a channel is closed."""
    begun = {}
    for kind, channel, body in frames:
        if kind in (MORE, LAST):
            begun[channel] = begun.get(channel, b"") + body
        if kind in (LAST, CLOSE):
            yield channel, begun.pop(channel) if kind == LAST else None


def send(stream, channel, *kinds_and_bodies):
    for kind, body in kinds_and_bodies:
        stream.write(HEADER.pack(kind, channel, len(body)) + body)
    stream.flush()


def recorded():
    """Both greetings, and each request with its replies."""
    calls = []
    for path in sorted(Path("exchange").glob("*.up"), key=lambda it: int(it.stem)):
        with path.open("rb") as up, path.with_suffix(".down").open("rb") as down:
            greetings = up.readline(), down.readline()
            replies = [it for it in messages(frames(down)) if it[1]]
            for channel, request in messages(frames(up)):
                if request:
                    calls.append((request, [body for of, body in replies if of == channel]))
    return *greetings, calls


def parsed(message):
    text, _, raw = message.partition(b"\n")
    return [json.loads(text), raw]


def fits(old, new):
    """Whether `new` has all of `old`'s fields and types. Pids and times differ from run to run."""
    if type(old) is not type(new):
        return False
    if isinstance(old, dict):
        return all(key in new and fits(value, new[key]) for key, value in old.items())
    if isinstance(old, list):
        return len(old) == len(new) and all(map(fits, old, new))
    return old == new or isinstance(old, (int, str))


def old_client():
    greeting, _, calls = recorded()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen(["exeunt", "relay"], **pipes) as relay:
        relay.stdout.readline()
        relay.stdin.write(greeting)
        heard = messages(frames(relay.stdout))
        for channel, (request, replies) in enumerate(calls, 1):
            send(relay.stdin, channel, (OPEN, b""), (LAST, request))
            got = [parsed(it) for it in iter(lambda: next(heard)[1], None)]
            assert fits([parsed(it) for it in replies], got), (request, replies, got)
    print(len(calls))


def old_relay():
    _, greeting, calls = recorded()
    up, down = sys.stdin.buffer, sys.stdout.buffer
    down.write(greeting)
    down.flush()
    up.readline()
    minted = re.compile(rb"job@(\w+)")
    for channel, request in messages(frames(up)):
        if request:
            # An old relay refuses what it does not know, so only a start's own id may differ.
            def blind(it):
                return parsed(minted.sub(b"", it))

            old, replies = next(call for call in calls if blind(call[0]) == blind(request))
            if found := minted.search(request):
                replies = [it.replace(minted.search(old)[1], found[1]) for it in replies]
            send(down, channel, *[(LAST, it) for it in replies], (CLOSE, b""))


{"client": old_client, "relay": old_relay}[sys.argv[1]]()
