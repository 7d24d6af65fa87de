"""One process of `exeunt api`, and the calls that it has in hand."""

from __future__ import annotations

import asyncio
import itertools
import json
import os
import shutil
import sysconfig
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

from ._error import Error
from ._record import to_json

MAX_REQUEST = 16 << 20
MAX_RESPONSE = 1 << 30

Messages: TypeAlias = "asyncio.Queue[dict[str, Any] | None]"
"""A call's progress and then its response, or None if the server has ended first."""


@dataclass
class Command:
    program: str | os.PathLike[str] | None
    cwd: str | os.PathLike[str] | None
    env: Mapping[str, str] | None

    def find(self) -> str | os.PathLike[str]:
        """The wheel puts the command among this environment's scripts, which may not be on the PATH."""
        return self.program or shutil.which("exeunt", path=sysconfig.get_path("scripts")) or "exeunt"


class Server:
    def __init__(self, process: asyncio.subprocess.Process) -> None:
        assert process.stdin and process.stdout
        self.process, self._input = process, process.stdin
        self._ids = itertools.count(1)
        self._calls: dict[int, Messages] = {}
        self._refusal: Error | None = None
        self.reader = asyncio.ensure_future(self._read(process.stdout))

    @classmethod
    async def start(cls, command: Command) -> Server:
        """Returns once it has answered, so that a call which fails here was never sent."""
        pipe, env = asyncio.subprocess.PIPE, {**os.environ, **(command.env or {})}
        try:
            # In a session of its own, a Ctrl-C that is meant for this program does not end it.
            process = await asyncio.create_subprocess_exec(
                command.find(), "api", "--json", stdin=pipe, stdout=pipe, cwd=command.cwd, env=env,
                limit=MAX_RESPONSE, start_new_session=True,
            )
        except OSError as error:
            raise Error.of({"code": "not_installed", "message": f"cannot start `exeunt api`: {error}"}) from error
        server = cls(process)
        id, messages = server.request("cancel", {"id": 0})
        if await messages.get() is None:
            await server.close()
            raise server._refusal or Error.of({"code": "link", "message": f"`exeunt api` ended with status {process.returncode}"})
        server.forget(id)
        return server

    def request(self, method: str, params: Mapping[str, Any]) -> tuple[int, Messages]:
        id = next(self._ids)
        self._write({"id": id, "method": method, "params": params})
        self._calls[id] = asyncio.Queue()
        return id, self._calls[id]

    def notify(self, method: str, params: Mapping[str, Any]) -> None:
        if not self.reader.done() and not self._input.is_closing():
            self._write({"method": method, "params": params})

    def forget(self, id: int) -> None:
        del self._calls[id]

    async def close(self) -> None:
        """It cancels the waits, and finishes the calls that change something."""
        self._input.close()
        await self.reader
        await self.process.wait()

    def _write(self, message: Mapping[str, Any]) -> None:
        line = json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False, allow_nan=False, default=to_json).encode()
        # The server could not say which request it had refused.
        if len(line) > MAX_REQUEST:
            raise Error.of({"code": "over_limit", "message": f"a request holds at most {MAX_REQUEST >> 20} MiB"})
        self._input.write(line + b"\n")

    async def _read(self, output: asyncio.StreamReader) -> None:
        try:
            while (line := await output.readline()).endswith(b"\n"):
                message = json.loads(line)
                if "jsonrpc" not in message:
                    self._refusal = Error.of(message["error"])
                elif messages := self._calls.get(message.get("params", message)["id"]):
                    messages.put_nowait(message)
        finally:
            for messages in self._calls.values():
                messages.put_nowait(None)
