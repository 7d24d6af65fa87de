"""A task's report, with the calls that most often follow it."""

from __future__ import annotations

from . import types
from ._link import AsyncLink, Link
from ._record import Record


class Task(types.TaskReport):
    """A task as it was when a call gave it."""

    def __init__(self, link: Link, report: Record) -> None:
        super().__init__(report.to_json())
        self._link = link

    def wait(self, timeout: float | None = None) -> Task:
        """Gives it once it has finished, or with `timed_out`."""
        return Task(self._link, self._link.call("task.wait", {"task": self, "timeout": timeout}))

    def diff(self, *, stat: bool = False) -> str:
        """Its worktree against its base."""
        return str(self._link.call("diff", {"name": self, "stat": stat}).text)


class AsyncTask(types.TaskReport):
    """A task as it was when a call gave it."""

    def __init__(self, link: AsyncLink, report: Record) -> None:
        super().__init__(report.to_json())
        self._link = link

    async def wait(self, timeout: float | None = None) -> AsyncTask:
        """Gives it once it has finished, or with `timed_out`."""
        return AsyncTask(self._link, await self._link.call("task.wait", {"task": self, "timeout": timeout}))

    async def diff(self, *, stat: bool = False) -> str:
        """Its worktree against its base."""
        return str((await self._link.call("diff", {"name": self, "stat": stat})).text)
