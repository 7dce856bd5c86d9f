"""`bot.gate(function)`: the same function, but each call of it waits in the inbox until a person decides."""

import enum
import functools
import inspect
import json
import os
import sys
import threading
from collections.abc import Callable
from typing import Any

from mirrorbot.gate.owners import Owner, Ticket
from mirrorbot.lib.errors import BadInput, GateClosed, Refused
from mirrorbot.lib.types import Json
from mirrorbot.plugin import commands, function_commands
from mirrorbot.store.records import DENIED, WITHDRAWN


def gated(owner: Owner, function: Callable[..., Any]) -> Callable[..., Any]:
    _table_for(function, function)  # a function that cannot be a command is refused now, not at its first call

    @functools.wraps(function)
    def waiting(*arguments: Any, **keywords: Any) -> Any:
        return _Call(owner, function, function, arguments, keywords).wait()

    @functools.wraps(function)
    async def awaiting(*arguments: Any, **keywords: Any) -> Any:
        import asyncio  # these are slow to import, and a program with a coroutine has them already
        from concurrent.futures import ThreadPoolExecutor

        def on_the_loop(**given: Any) -> Any:
            return asyncio.run_coroutine_threadsafe(function(**given), loop).result()

        loop, call = asyncio.get_running_loop(), _Call(owner, function, on_the_loop, arguments, keywords)
        # Use a thread of its own: the loop's default pool is small, and many calls may wait for hours.
        threads = ThreadPoolExecutor(1)
        try:
            return await loop.run_in_executor(threads, call.wait)
        finally:
            threading.Thread(target=call.withdraw).start()  # it may wait for a lock, which must not block the loop
            threads.shutdown(wait=False)

    return awaiting if inspect.iscoroutinefunction(function) else waiting


class _Call:
    def __init__(
        self, owner: Owner, function: Callable[..., Any], run: Callable[..., Any], arguments: Any, keywords: Json
    ) -> None:
        def keeping_its_value(**given: Any) -> Any:
            self._value = run(**given)
            return self._value

        given = inspect.signature(function).bind(*arguments, **keywords).arguments
        try:  # a copy, so that what runs is what was shown even if the caller changes a list meanwhile
            plain = json.loads(json.dumps(given, default=_value_of_an_enum, allow_nan=False))
        except (TypeError, ValueError) as error:
            raise BadInput(f"the arguments of {function.__name__} must be JSON: {error}") from error
        caller = f"program {os.path.basename(sys.argv[0] if sys.argv else '')}".strip()
        table = _table_for(function, keeping_its_value)
        self._offer = functools.partial(owner.offer, {"cmd": function.__name__, **plain}, caller, table)
        self._owner, self._tickets, self._is_withdrawn = owner, list[Ticket](), False

    def wait(self) -> Any:
        self._tickets.append(ticket := self._offer())
        if self._is_withdrawn:  # while it was being offered
            self.withdraw()
        ending = ticket.wait()
        reason = f": {ending.text}" if ending.text else ""
        if ending.status == DENIED:
            raise Refused(f"a person denied this, so nothing ran{reason}")
        if ending.status == WITHDRAWN:
            raise GateClosed(f"{ticket.id} was withdrawn, and nothing ran{reason}")
        if ending.error:
            raise ending.error
        return self._value

    def withdraw(self) -> None:
        self._is_withdrawn = True
        self._owner.withdraw(self._tickets)


def _table_for(function: Callable[..., Any], run: Callable[..., Any]) -> commands.Table:
    """Return a table with one command, which has the name, annotations and preview of `function` but calls `run`."""
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise BadInput(f"{function.__name__} cannot be gated, since it yields")

    @functools.wraps(function)
    def stand_in(**given: Any) -> Any:
        return run(**given)

    return function_commands.table_of([stand_in if hasattr(function, "__name__") else function], commands.PROGRAM)


def _value_of_an_enum(value: Any) -> Any:
    if isinstance(value, enum.Enum):
        return value.value
    raise TypeError(f"a {type(value).__name__} is not")
