"""Calls to whichever server runs now. A wait or a stream goes on with the next one."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Generator, Mapping
from contextlib import aclosing
from typing import Any, TypeVar

from ._error import Error
from ._record import from_json
from ._server import Command, Server
from ._tables import KINDS

T = TypeVar("T")

WINDOW = 32
"""The most items of a stream that are on their way to us, or unread."""
RESTART_PAUSE = 0.05


class AsyncLink:
    def __init__(self, command: Command) -> None:
        self._command = command
        self._server: Server | None = None
        self._lock = asyncio.Lock()
        self._is_closed = False

    @property
    def server_pid(self) -> int | None:
        return self._server.process.pid if self._server and not self._server.reader.done() else None

    async def call(self, method: str, params: Mapping[str, Any]) -> Any:
        async with aclosing(self.stream(method, params)) as results:
            return await anext(results)

    async def stream(self, method: str, given: Mapping[str, Any]) -> AsyncGenerator[Any, None]:
        """Gives a stream's items, or any other call's result."""
        params, kind = {name: value for name, value in given.items() if value is not None}, KINDS[method]
        deadline = time.monotonic() + params["timeout"] if "timeout" in params else None
        if kind == "stream":
            params["window"] = WINDOW
        while True:
            server = await self._connect()
            id, messages = server.request(method, params)
            message = None
            try:
                while (message := await messages.get()) and "params" in message:
                    params.update(message["params"]["resume"])
                    if "item" in message["params"]:
                        yield from_json(message["params"]["item"])
                        server.notify("more", {"id": id, "items": 1})
            finally:
                server.forget(id)
                if message is None or "params" in message:
                    server.notify("cancel", {"id": id})
            if message and "error" in message:
                raise Error.of(message["error"].get("data") or {"code": "link", "message": "the client was closed"})
            if message:
                if kind != "stream":
                    yield from_json(message["result"])
                return
            if kind not in ("wait", "stream"):
                why = f"`exeunt api` ended during {method}, which may or may not have been carried out"
                raise Error.of({"code": "unconfirmed", "message": why})
            await asyncio.sleep(RESTART_PAUSE)
            if deadline is not None:
                params["timeout"] = max(0, deadline - time.monotonic())

    async def close(self) -> None:
        async with self._lock:
            self._is_closed = True
            if self._server:
                await self._server.close()

    async def _connect(self) -> Server:
        async with self._lock:
            if self._is_closed:
                raise Error.of({"code": "link", "message": "the client was closed"})
            if self._server is None or self._server.reader.done():
                if self._server:
                    await self._server.close()
                self._server = await Server.start(self._command)
            return self._server


class Link:
    """The same for a program without asyncio. One thread runs the loop, for any number of calls and of callers."""

    def __init__(self, command: Command) -> None:
        self.inner = AsyncLink(command)
        self._loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self._loop.run_forever, name="exeunt", daemon=True)
        self._thread.start()

    def call(self, method: str, params: Mapping[str, Any]) -> Any:
        if self._loop.is_closed():
            raise Error.of({"code": "link", "message": "the client was closed"})
        return self._run(self.inner.call(method, params))

    def stream(self, method: str, params: Mapping[str, Any]) -> Generator[Any, None, None]:
        return self.iterate(self.inner.stream(method, params))

    def iterate(self, items: AsyncGenerator[T, None]) -> Generator[T, None, None]:
        async def close() -> None:
            # After a Ctrl-C, the step that was cancelled has yet to end.
            while getattr(items, "ag_running", False):
                await asyncio.sleep(0)
            await items.aclose()

        try:
            while not self._loop.is_closed():
                yield self._run(anext(items))
            raise Error.of({"code": "link", "message": "the client was closed"})
        except StopAsyncIteration:
            return
        finally:
            if not self._loop.is_closed():
                asyncio.run_coroutine_threadsafe(close(), self._loop)

    def close(self) -> None:
        async def close() -> None:
            await self.inner.close()
            # The calls of other threads have their errors by now, or are about to.
            await asyncio.gather(*asyncio.all_tasks() - {asyncio.current_task()}, return_exceptions=True)
            await self._loop.shutdown_asyncgens()

        if not self._loop.is_closed():
            self._run(close())
            self._loop.call_soon_threadsafe(self._loop.stop)
            self._thread.join()
            self._loop.close()

    def _run(self, work: Awaitable[T]) -> T:
        async def run() -> T:
            return await work

        future = asyncio.run_coroutine_threadsafe(run(), self._loop)
        try:
            return future.result()
        finally:
            future.cancel()
