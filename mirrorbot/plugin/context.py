"""`s`: all that a layer may see and do. Every hook gets a `Context`, and some get one of the two wider kinds."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Protocol

from mirrorbot.lib.errors import Failed, Remedy
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.types import Json
from mirrorbot.plugin.commands import Table
from mirrorbot.plugin.hooks import Layer
from mirrorbot.store.queries import History
from mirrorbot.store.records import Agent, Call, Item, Result, Task
from mirrorbot.store.store import Store
from mirrorbot.store.transaction import Transaction


class Context(Protocol):
    state: Json
    """The saved state. Write only your own keys."""
    settings: Settings
    layers: Sequence[Layer]
    store: Store
    """For locks, and for a transaction that does not wait for this operation's commit."""
    agent: Agent
    has_team: bool
    current_task: Task | None
    """The agent's latest task, open or not."""
    item: Json
    """The current item. Within a batch it is the current call, in the form of an item."""
    in_batch: bool
    is_rehearsal: bool
    """Whether a batch is only being checked, call by call, before any of it runs."""
    by_person: bool
    """Whether the command is a person's own, and not the model's."""
    caller: str
    """Who offered the item, if that is a proxy's client or a program's gated function. Otherwise it is empty."""
    lasting: bool
    """Whether the Bot outlives one command."""
    shown_task: str
    """For a verb's `controls`: the ID of the task whose conversation is on the page, which may be an earlier one."""

    @property
    def history(self) -> History: ...

    @property
    def other_histories(self) -> list[History]:
        """The histories of the other homes whose items show in this home's inbox."""

    @property
    def pending(self) -> Item | None:
        """The agent's own pending item."""

    @property
    def in_flight(self) -> Item | None:
        """The item that is running or has an unknown outcome, which blocks the agent's other items."""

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
        """An ID that differs from one task to the next. It is kept after the task ends."""

    @property
    def robot(self) -> bool:
        """Whether there is a robot to drive."""

    @property
    def pose(self) -> Any:
        """A `mirrorbot.robot.pose.Pose`."""

    def preview(self, steps: list[Json]) -> tuple[Any, Any]:
        """Return the pose and the trail that steps would lead to in the sandbox."""

    def inside(self, x: int, y: int) -> bool:
        """Whether the robot may enter this cell."""

    def keep(self, key: str, default: Any) -> None:
        """For `fresh`: add a missing key or its missing members, and raise for one of the wrong type."""

    def log(self, cmd: str = "-", marker: str = "", **fields: Any) -> Json:
        """Add a line to driver.log, together with the state."""

    def on_commit(self, write: Callable[[Transaction], object]) -> None:
        """Call `write` inside the transaction that saves the state."""

    def tell(self, line: str, remedy: Remedy | None = None) -> None:
        """Add a line to the result that the person sees. The remedy is shown once, and not saved with it."""

    def tell_a_terminal(self, line: str) -> None:
        """Like `tell`, for a line that gives a command to type. It is not saved, so the page never shows it."""

    def told_with_remedies(self) -> list[str]:
        """Return the lines that were passed to `tell` so far, with their remedies, for a verb to add to its result."""

    def advise(self, cause: str, remedy: Remedy) -> str:
        """Return one line with both, in the words of the front end that is in use."""

    def add_to_conversation(self, label: str, text: str) -> None:
        """Show a person's words on the page."""

    def pin(self, text: str) -> None:
        """Keep words in the transcript for the rest of the task."""

    def warn(self, text: str) -> None: ...

    def person_wrote(self, text: str) -> None:
        """Call the hook of that name: a person's text is on its way to the model."""

    def subject_for(self, text: str | None) -> int:
        """Return the `subject` of a task with this text."""

    def begin_task(self, text: str | None, follows_on: bool = False) -> None:
        """Start a new task, or with None leave the current one.

        The old task's item is withdrawn, and its workers stop. A task that `follows_on` keeps the flags of the one
        before it.
        """

    def signature(self) -> Json:
        """Return who decides here: `by`, `user`, and the front end as `via`."""

    def require_room_for_a_task(self) -> None:
        """Raise if something has to be decided before the agent may leave its task."""

    def take_up(self, task: Task) -> None:
        """Resume an earlier task of this agent's, with its transcript. A task that was interrupted is reopened."""

    def keep_flags(self) -> bool:
        """Let this command's `--budget`, `--provider` and `--model` replace the task's. Return whether any does."""

    def end_task(self, status: str, closing: str) -> None: ...

    def reopen_task(self) -> None: ...

    def forget_transcript(self) -> None:
        """Start the task again, with an empty transcript."""

    def call(self, hook: str, *arguments: Any) -> Any:
        """Call a hook on every layer, by its rule."""

    def acting_for(self, layer: str) -> AbstractContextManager[None]:
        """Within the block, `memo` and `scratch` are that layer's."""


class Proposing(Context, Protocol):
    """From the `commands` hook to `hold`."""

    layer_names: list[str]
    keeps_messages: bool
    """After the `view` hooks: whether they have left `from_person` in its place, so that the transcript keeps it."""
    wants_text: bool
    """Whether the model is asked for text, which is not a step of the task."""

    @property
    def table(self) -> Table:
        """The commands by name. The first use may start a tool server or greet a device."""

    @property
    def has_tools(self) -> bool:
        """Whether the model is given real work: tools, or the user's own functions."""

    @property
    def has_work(self) -> bool:
        """Whether it is offered more than the robot's moves and words about its task."""

    @property
    def uses_tools(self) -> bool:
        """Whether it gets the commands as native tools, and not as lines of the prompt."""

    @property
    def expects_long_replies(self) -> bool:
        """Whether the model has real work, or is asked for text."""

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        """Make one model call, and return the text of its reply."""

    def count_usage(self, usages: list[Json], tag: str, also: Callable[[Transaction], object] | None = None) -> None:
        """Pass paid calls to the `usage` hooks, and save what they do at once, together with what `also` writes."""

    def echo(self, text: str) -> str:
        """Return the model's own words as they may be sent back to it."""


class Approving(Context, Protocol):
    """From the `recheck` hook to `after_item`."""

    approved: Item
    """The whole item."""
    calls_to_run: Sequence[Call]
    """Its calls, except those that are struck out."""
    outcome: str
    """From `after_run` on: done, failed, or a resolution's ran or not-ran."""
    results: list[Result]
    """From the `result` hook on: one for each call."""
    advice: str
    """Set it to add to the error of an item that failed."""
    went_outside: bool
    units_done: int
    call_number: int
    """The number of the current call, from 1."""
    ending: Failed | None
    """What `end_after_this_unit` was given."""
    until_item_ends: ExitStack
    """What is entered here is left when the item is over, however it ends."""

    @property
    def trail(self) -> Any:
        """A `mirrorbot.robot.pose.Trail`."""

    def outside(self, through: int = 0) -> None:
        """Say that an effect outside the process is about to start. All that the call has recorded is saved first.

        With `through`, this commit also covers the calls up to that number. After a crash their outcomes are unknown.
        """

    def for_a_paid_call(self) -> Proposing:
        """Return a context for a model call that the running command makes. Its usage is saved at once."""

    def take_turn(self, what: str, if_taken: str = "") -> None:
        """Lock `what` until the item is over. Another agent's approval that asks for the same thing waits.

        With `if_taken`, raise GateClosed with that text instead of waiting.
        """

    def keep_picture(self, image: bytes) -> str:
        """Save a picture with the item, and return its path for a `Result`."""

    def with_images(self, result: Result, pictures: Sequence[bytes]) -> Result:
        """Add PNG, JPEG, GIF or WebP images for the model. One that cannot be saved only causes a warning."""

    def end_after_this_unit(self, failure: Failed) -> None:
        """End the item as if `step` had raised `failure`, but count the current unit as done."""

    def on_interrupt(self, stop: Callable[[], None]) -> None:
        """Until the item is over, the first Ctrl-C calls `stop` and lets the current call finish."""

    def say_how_far(self, text: str) -> None:
        """Show the person the progress of a long call."""

    def reach_goal(self) -> None:
        """Log and show `goal reached`."""


class World(Protocol):
    """What carries out a call's `steps`, which to the gate are only data.

    mirrorbot/robot is the only implementation. Each operation has its own World, which keeps its position in that
    operation's state.
    """

    trail: Any
    """The path of the current call. After `end_item`, it is the path of the whole item."""
    has_moved: bool

    @property
    def pose(self) -> Any: ...

    def is_on(self, table: Table | None) -> bool:
        """Whether it is switched on.

        The table is passed only if it exists already, since building it may start a server.
        """

    def steps_of(self, command: Json) -> list[Json]:
        """Return the steps of a command that is itself a move."""

    def are_steps(self, steps: object) -> bool: ...

    def effect_of(self, record: Json) -> str | None:
        """What a call's steps do to the world, if it has any."""

    def may_move(self, item: Item) -> bool: ...

    def preview(self, steps: list[Json]) -> tuple[Any, Any]: ...

    def pretend(self, steps: list[Json]) -> None:
        """Go to where the steps would lead, for a rehearsal."""

    def place(self) -> Json:
        """Return its keys of the state. They are saved even if the other changes of a call are not."""

    def require_valid(self, state: Json) -> None: ...

    def reserve(self) -> None:
        """In a team, keep the other agents from moving it until the item ends."""

    def begin_call(self) -> None: ...

    def forget_call(self) -> None:
        """Forget the current call, which has been rolled back."""

    def walk(self, call: Call, steps: list[Json]) -> Result: ...

    def progress(self) -> Json:
        """Return how far the current call has got, for its mark. The key `where` says that in words."""

    def how_far(self) -> str:
        """Describe a call that ended with steps left, or return ""."""

    def settle(self, call: Call, mark: Json, has_run: bool, at: Any) -> tuple[Result, Any]:
        """Apply the unit whose outcome was unknown, if it `has_run`. Return the call's result and its starting pose."""

    def end_item(self) -> None: ...

    def log_fields(self) -> Json: ...
