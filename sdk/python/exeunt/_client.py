"""The two clients."""

from __future__ import annotations

import asyncio
from collections.abc import AsyncGenerator, Generator, Iterable, Mapping
from contextlib import aclosing, closing
from os import PathLike

from . import _async, _sync
from ._link import AsyncLink, Link
from ._record import Record, Ref
from ._server import Command
from ._task import AsyncTask, Task


class Client(_sync.Methods):
    """Any number of threads may share one. Closing it affects no worker and no task."""

    def __init__(
        self, *, program: str | PathLike[str] | None = None, cwd: str | PathLike[str] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        """`program` is the exeunt command. It runs in `cwd`, with `env` added to our variables, and its workers inherit both."""
        super().__init__(Link(Command(program, cwd, env)))

    @property
    def server_pid(self) -> int | None:
        """That of `exeunt api`, if one runs now."""
        return self._link.inner.server_pid

    def as_completed(self, tasks: Iterable[Ref]) -> Generator[Task, None, None]:
        """Gives each task as it finishes."""
        with closing(self._link.iterate(finished(self._link.inner, list(tasks)))) as reports:
            yield from (Task(self._link, report) for report in reports)

    def close(self) -> None:
        self._link.close()

    def __enter__(self) -> Client:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class AsyncClient(_async.Methods):
    """As `Client`, for asyncio. Cancelling a call affects no worker, and one that changes something still runs to its end."""

    def __init__(
        self, *, program: str | PathLike[str] | None = None, cwd: str | PathLike[str] | None = None, env: Mapping[str, str] | None = None
    ) -> None:
        super().__init__(AsyncLink(Command(program, cwd, env)))

    @property
    def server_pid(self) -> int | None:
        """That of `exeunt api`, if one runs now."""
        return self._link.server_pid

    async def as_completed(self, tasks: Iterable[Ref]) -> AsyncGenerator[AsyncTask, None]:
        """Gives each task as it finishes."""
        async with aclosing(finished(self._link, list(tasks))) as reports:
            async for report in reports:
                yield AsyncTask(self._link, report)

    async def close(self) -> None:
        await self._link.close()

    async def __aenter__(self) -> AsyncClient:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()


async def finished(link: AsyncLink, tasks: list[Ref]) -> AsyncGenerator[Record, None]:
    waits = [asyncio.ensure_future(link.call("task.wait", {"task": task})) for task in tasks]
    try:
        for wait in asyncio.as_completed(waits):
            yield await wait
    finally:
        for wait in waits:
            wait.cancel()
        await asyncio.gather(*waits, return_exceptions=True)
