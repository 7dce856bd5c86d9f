"""`s`: what a hook may see and do. Every hook gets a `Context`; some get one of the two wider kinds."""

from collections.abc import Callable
from contextlib import ExitStack
from typing import Any, Protocol

from mirrorbot.lib.errors import Failed
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Result, Table
from mirrorbot.robot.pose import Pose, Trail
from mirrorbot.store.history import History


class Context(Protocol):
    state: Json
    """What is saved. Write only your own keys."""
    settings: Settings
    item: Json
    """The item in hand; within a batch, the call in hand, in the form of an item."""
    in_batch: bool
    """Whether `item` is one call of a batch."""
    is_rehearsal: bool
    """Whether a batch is being gone through before any of it runs."""
    by_person: bool
    """Whether the command is a person's own, and not the model's."""
    caller: str
    """Who offered the item, if that is a proxy's client or a program's gated function; else empty."""
    history: History
    lasting: bool
    """Whether the Bot outlives one command."""

    @property
    def memo(self) -> Json:
        """This layer's unsaved dictionary, which lasts as long as the Bot and is shared by its threads."""

    @property
    def scratch(self) -> Json:
        """This layer's unsaved dictionary for this one operation."""

    @property
    def task(self) -> str | None:
        """The text of the person's task, while it is open."""

    @property
    def task_id(self) -> str:
        """Differs from one task to the next, and stays after its end."""

    @property
    def robot(self) -> bool:
        """Whether there is a robot to drive."""

    @property
    def pose(self) -> Pose: ...

    def preview(self, steps: list[Json]) -> tuple[Pose, Trail]:
        """Where primitives would lead in the sandbox."""

    def keep(self, key: str, default: Any) -> None:
        """For `fresh`: add a missing key, or its missing members, and name one of the wrong type."""

    def log(self, cmd: str = "-", marker: str = "", **fields: Any) -> Json:
        """Add a line to driver.log, written together with the state."""

    def tell(self, line: str) -> None:
        """Add a line to the result that the person sees."""

    def add_to_conversation(self, label: str, text: str) -> None:
        """Show a person's words on the page."""

    def warn(self, text: str) -> None: ...

    def person_wrote(self, text: str) -> None:
        """Call the hook of that name: a person's text is on its way to the model."""

    def forget_transcript(self) -> None:
        """For a new task."""


class Proposing(Context, Protocol):
    """From the `commands` hook to `hold`."""

    layer_names: list[str]

    @property
    def table(self) -> Table:
        """The commands by name. The first use may start a tool server or greet a device."""

    @property
    def has_tools(self) -> bool:
        """Whether the model is given real work: tools, or the user's own functions."""

    @property
    def expects_long_replies(self) -> bool:
        """With real work, or when the model is asked for text."""

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        """One model call, and the text of its reply."""

    def echo(self, text: str) -> str:
        """The model's own words, as they may be sent back to it."""

    def pin(self, text: str) -> None:
        """Keep a person's words in the transcript for the rest of the task."""


class Approving(Context, Protocol):
    """From the `recheck` hook to `after_approve`."""

    trail: Trail
    outcome: str
    """From `after_run` on: done, failed, or a resolution's ran or not-ran."""
    results: list[Result]
    """From the `result` hook on: one for each call."""
    advice: str
    """Set it to add to the error of an item that failed."""
    went_outside: bool
    units_done: int
    call_number: int
    """That of the call in hand, from 1."""
    until_item_ends: ExitStack
    """What is entered here is left when the item is over, however it ends."""

    def outside(self) -> None:
        """Say that an effect outside the process is about to start."""

    def take_turn(self, what: str) -> None:
        """Until the item is over, no other agent's approval gets past its own `take_turn` at the same thing."""

    def end_after_this_unit(self, failure: Failed) -> None:
        """As raising `failure` from `step`, but the unit still counts."""

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        """Until the item is over, the first Ctrl-C calls `stop` and lets the call in hand end."""

    def say_how_far(self, text: str) -> None:
        """Show the person how a long call is getting on."""

    def reach_goal(self) -> None:
        """Log and show `goal reached`."""
