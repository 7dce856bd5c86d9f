"""How a verb shows on the page. A browser can reach a verb only through a control that the verb offers just then."""

import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.lib.errors import Broken, MirrorError
from mirrorbot.lib.types import Json
from mirrorbot.plugin import hooks, loader
from mirrorbot.plugin.commands import Preview
from mirrorbot.plugin.context import Context
from mirrorbot.plugin.verbs import BRAKE, Verb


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
    """The ID of the item, or of the `card`, on which the button stands; or of the item that `typed` answers."""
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


class Offer(NamedTuple):
    """A control that a verb offers just now."""

    verb: str
    layer: str
    control: Control
    row: Row | None = None
    """The one that it stands in. A row with no button has one offer, with no label."""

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
        shown = {
            name: getattr(self.control, name) for name in ("label", "hint", "confirm", "is_main", "about", "streams")
        }
        fields = [field._asdict() for field in self.control.fields]
        return {"key": self.key, "place": self.place, **shown, **({"fields": fields} if fields else {})}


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


def _controls_of(s: Context, verb: Verb) -> list[tuple[Control, Row | None]]:
    if not (controls := verb.controls):
        return []
    owner = loader.name_behind(controls, s.layers)
    blame = f"layer {owner}: the controls of verb {verb.name}"
    with s.acting_for(owner):
        given: list[tuple[Control, Row | None]] = hooks.guarded(blame, lambda: list(_placed(controls(s) or ())))
    if not all(_is_sound(control) for control, _ in given):
        raise Broken(f"{blame} must each be a mirrorbot.Control; a card needs `about`, and is a tuple of Previews")
    return given


def _placed(given: Iterable[Control | Row]) -> Iterator[tuple[Control, Row | None]]:
    for each in given:
        if isinstance(each, Row):
            yield from ((button, each) for button in each.buttons or [Control("")])
        else:
            yield each, None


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
