"""Runs commands and agents that outlive their client, and says truthfully how each ended.

Start at `Client`, or at `AsyncClient` for asyncio. Each is a client of `exeunt api`.
"""

from . import errors, types
from ._client import AsyncClient, Client
from ._error import Error
from ._task import AsyncTask, Task

__all__ = ["AsyncClient", "AsyncTask", "Client", "Error", "Task", "errors", "types"]
