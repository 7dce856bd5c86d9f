"""How a verb shows on the page. A browser can run a verb only through a control that the verb currently offers."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.data.text import clip
from mirrorbot.lib.errors import Broken, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, loader
from mirrorbot.plugin.commands import Preview
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import BRAKE, Verb

NEW_TASK, CHAT = "new", "chat"  # the page's two conversations that belong to no task


class Attachment(NamedTuple):
    """A file that the person sends with their words."""

    name: str
    data: bytes


class Field(NamedTuple):
    """Text that is asked for when a button is pressed."""

    argument: str
    label: str
    value: str = ""
    is_long: bool = False


class Control(NamedTuple):
    """A button that runs the verb. It appears in the menu, unless `typed` or `about` puts it elsewhere."""

    label: str
    arguments: Mapping[str, Any] = MappingProxyType({})
    typed: str = ""
    """The argument that gets the text of the page's message box. The button appears beside that box."""
    hint: str = ""
    """The placeholder text of that box."""
    about: str = ""
    """The ID of the item, the `card` or the task beside which the button appears.

    With `typed`, it is the ID of the item that the text answers. Or it names the conversation whose box is meant, if
    that is not the usual one: NEW_TASK, CHAT, or the ID of an earlier task.
    """
    card: tuple[Preview, ...] = ()
    """Something to decide on that is not an item of the gate. The first preview's title is its heading."""
    confirm: str = ""
    """A question that is asked first."""
    is_main: bool = False
    """Whether it is the highlighted button on its card, or the one that Enter presses in the box."""
    asks_model: bool = False
    """Afterwards the model is asked for the next item."""
    is_awaited: bool = False
    """It is the person's turn: the page does not ask the model while this is offered."""
    fields: tuple[Field, ...] = ()
    streams: bool = False
    """The verb runs in the background, and also gets `on_text`, for words to show as they come, and `cancel`."""
    files: str = ""
    """With `typed`: the argument that gets a list of `Attachment`s, if the person has added any."""
    only_shows: bool = False
    """The verb changes nothing, so its text is shown to whoever asked, and is not kept."""


class Remark(NamedTuple):
    """A line on an item's card, or at the end of a task's conversation. A verb's `controls` may give these too."""

    about: str
    """The ID of that item or task."""
    text: str
    link: str = ""
    """The ID of another item, to which it leads."""
    heading: str = ""
    """If given, it replaces the card's heading."""


class Row(NamedTuple):
    """A line in a panel beside the conversation. A verb's `controls` may give these too."""

    panel: str
    """The panel's heading."""
    text: str = ""
    detail: str = ""
    agent: str = ""
    """A link to that agent's conversation."""
    depth: int = 0
    buttons: tuple[Control, ...] = ()
    is_in_sight: bool = False
    """Whether it appears at the end of the conversation instead, where a phone shows it too."""


class Screen(NamedTuple):
    """What the `screen` hook gives, for the page to show live."""

    is_taken: bool
    """Whether the person has taken over."""
    picture: Callable[[], bytes]
    """Returns the screen as a PNG."""
    take: Callable[[], None]
    give_back: Callable[[Any], None]
    """Called with the Bot, when the person gives the screen back."""
    use: Callable[[Json], None]
    """Called with the person's own `desktop.click`, `drag`, `scroll`, `type` or `key`."""


class Offer(NamedTuple):
    """A control that a verb currently offers."""

    verb: str
    layer: str
    control: Control
    row: Row | None = None
    """The row that the button is in. A row with no button has one offer, with no label."""
    remark: Remark | None = None
    """A remark, too, is an offer with no label."""

    @property
    def key(self) -> str:
        """A hash of all that the person saw, so that a key from an outdated tab matches no offer."""
        return digest([self.verb, self.control._replace(arguments=dict(self.control.arguments))])

    @property
    def place(self) -> str:
        if self.row:
            return "panel"
        if self.verb == BRAKE:
            return "brake"
        if self.control.typed:
            return "box"
        return self.control.about or "menu"

    def as_json(self) -> Json:
        shown = {name: getattr(self.control, name) for name in ("label", "hint", "confirm", "is_main", "about")}
        if self.control.files:
            shown["takes_files"] = True
        if self.control.fields:
            shown["fields"] = [field._asdict() for field in self.control.fields]
        return {"key": self.key, "place": self.place, **shown}


_Placed = tuple[Control, Row | None, Remark | None]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def gather(s: Context, verbs: Mapping[str, Verb]) -> tuple[list[Offer], list[str]]:
    """Return all offers, and an error for each verb whose `controls` failed.

    One broken verb must not break the page.
    """
    offers, errors = [], []
    for verb in verbs.values():
        layer = loader.name_behind(verb.handler, s.layers)
        try:
            offers += [Offer(verb.name, layer, *placed) for placed in _controls_of(s, verb)]
        except MirrorError as error:
            errors.append(str(error))
    return offers, errors


def _controls_of(s: Context, verb: Verb) -> list[_Placed]:
    if not (controls := verb.controls):
        return []
    owner = loader.name_behind(controls, s.layers)
    blame = f"layer {owner}: the controls of verb {verb.name}"
    with s.acting_for(owner):
        given: list[_Placed] = hooks.guarded(blame, lambda: list(_placed(controls(s) or ())))
    if not all(_is_valid(control) for control, _, _ in given):
        raise Broken(f"{blame} must each be a mirrorbot.Control; a card needs `about`, and is a tuple of Previews")
    return given


def _placed(given: Iterable[Control | Row | Remark]) -> Iterator[_Placed]:
    for each in given:
        if isinstance(each, Row):
            yield from ((button, each, None) for button in each.buttons or [Control("")])
        elif isinstance(each, Remark):
            yield Control("", about=each.about), None, each
        else:
            yield each, None, None


def _is_valid(control: object) -> bool:
    if not (isinstance(control, Control) and isinstance(control.arguments, Mapping)):
        return False
    card = control.card
    if not (isinstance(control.fields, tuple) and all(isinstance(field, Field) for field in control.fields)):
        return False
    if not (isinstance(card, tuple | list) and all(isinstance(part, Preview) for part in card)):
        return False
    card_texts = (text for preview in card for text in preview)
    texts = (control.label, control.typed, control.hint, control.about, control.confirm, *card_texts)
    return all(isinstance(text, str) for text in texts) and bool(control.about or not card)


def leaving_warning(s: Context) -> str:
    """Return the `confirm` of a control that makes the agent leave its open task, or "" if it has none."""
    waiting = f" \u201c{s.pending.headline}\u201d, which waits, will not run." if s.pending else ""
    return f"This leaves the open task \u201c{clip(s.task, 200)}\u201d.{waiting}" if s.task else ""
