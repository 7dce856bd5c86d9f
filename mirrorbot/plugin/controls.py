"""How a verb shows on the page. A browser can reach a verb only through a control that the verb offers just then."""

import hashlib
import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Broken, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, loader
from mirrorbot.plugin.commands import Preview
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import BRAKE, Verb

NEW_TASK, CHAT = "new", "chat"  # the page's two conversations that are no task's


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
    """A button that runs the verb. It stands in the menu, unless `typed` or `about` puts it elsewhere."""

    label: str
    arguments: Mapping[str, Any] = MappingProxyType({})
    typed: str = ""
    """The argument that gets what the person has written in the page's box. The button stands beside that box."""
    hint: str = ""
    """What the empty box says."""
    about: str = ""
    """The ID of the item, the `card` or the task with which the button stands.

    With `typed`: that of the item which the text answers; or the conversation whose box is meant, if that is not the
    usual one: NEW_TASK, CHAT, or the ID of an earlier task.
    """
    card: tuple[Preview, ...] = ()
    """Something to decide on that is no item of the gate's. The first preview's title is its heading."""
    confirm: str = ""
    """A question that is asked first."""
    is_main: bool = False
    """It stands out on its card, or is what Enter does in the box."""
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
    """It takes the place of the card's own."""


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
    """It stands at the end of the conversation instead, where a phone shows it too."""


class Screen(NamedTuple):
    """What the `screen` hook gives, for the page to show live."""

    is_taken: bool
    """Whether the person has taken over."""
    picture: Callable[[], bytes]
    """A PNG."""
    take: Callable[[], None]
    give_back: Callable[[Any], None]
    """It gets the Bot."""
    use: Callable[[Json], None]
    """It gets the person's own `desktop.click`, `drag`, `scroll`, `type` or `key`."""


class Offer(NamedTuple):
    """A control that a verb offers just now."""

    verb: str
    layer: str
    control: Control
    row: Row | None = None
    """The one that it stands in. A row with no button has one offer, with no label."""
    remark: Remark | None = None
    """A remark, too, is an offer with no label."""

    @property
    def key(self) -> str:
        """It covers all that the person saw, so a stale tab's key finds no offer."""
        return digest([self.verb, self.control._replace(arguments=dict(self.control.arguments))])

    @property
    def place(self) -> str:
        if self.row:
            return "panel"
        return "brake" if self.verb == BRAKE else "box" if self.control.typed else self.control.about or "menu"

    def as_json(self) -> Json:
        shown = {name: getattr(self.control, name) for name in ("label", "hint", "confirm", "is_main", "about")}
        shown.update({"takes_files": True} if self.control.files else {})
        fields = [field._asdict() for field in self.control.fields]
        return {"key": self.key, "place": self.place, **shown, **({"fields": fields} if fields else {})}


_Placed = tuple[Control, Row | None, Remark | None]


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, default=str).encode()).hexdigest()[:16]


def gather(s: Context, verbs: Mapping[str, Verb]) -> tuple[list[Offer], list[str]]:
    """The offers, and an error for each verb that could not make its own. One must not take the page down."""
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
    if not all(_is_sound(control) for control, _, _ in given):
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


def _is_sound(control: object) -> bool:
    if not (isinstance(control, Control) and isinstance(control.arguments, Mapping)):
        return False
    card = control.card
    if not (isinstance(control.fields, tuple) and all(isinstance(field, Field) for field in control.fields)):
        return False
    if not (isinstance(card, tuple | list) and all(isinstance(part, Preview) for part in card)):
        return False
    texts = (control.label, control.typed, control.hint, control.about, control.confirm, *sum(card, ()))
    return all(isinstance(text, str) for text in texts) and bool(control.about or not card)
