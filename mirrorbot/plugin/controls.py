"""How a verb shows on the page. A browser can reach a verb only through a control that the verb offers just then."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any, NamedTuple

from mirrorbot.plugin.commands import Preview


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
