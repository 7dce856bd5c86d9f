"""Parse HTML into a tree of elements, supplying the end tags that pages may leave out."""

import re
from dataclasses import dataclass, field
from html.parser import HTMLParser

MAX_DEPTH = 100  # deeper elements become their parent's siblings
BLOCKS = frozenset(
    """address article aside blockquote caption center dd details dialog dir div dl dt fieldset figcaption figure
    footer form h1 h2 h3 h4 h5 h6 header hgroup hr legend li listing main menu nav ol p pre search section summary
    table title tr ul xmp""".split()  # noqa: SIM905
)
_VOID = ("area", "base", "br", "col", "embed", "hr", "img", "input", "link", "meta", "source", "track", "wbr")
_PARTS_OF_A_TABLE = ("thead", "tbody", "tfoot", "tr", "td", "th")
# Each entry has start tags, the open elements that they close, and the elements at which the search for those stops.
_IMPLIED_ENDS = (
    (BLOCKS, ("p",), ("td", "th", "button", "svg")),
    (("li",), ("li",), ("ul", "ol", "menu")),
    (("dt", "dd"), ("dt", "dd"), ("dl",)),
    (("td", "th"), ("td", "th"), ("table",)),
    (("tr", "tbody", "tfoot"), ("tr",), ("table",)),
    (("option", "optgroup"), ("option",), ("select", "datalist")),
    (("rt", "rp"), ("rt", "rp"), ("ruby",)),
    (("a",), ("a",), ("td", "th")),
)


@dataclass
class Element:
    tag: str
    attributes: dict[str, str] = field(default_factory=dict)
    children: list["Element | str"] = field(default_factory=list)


def parse(html: str) -> tuple[Element, str]:
    """Return the tree, and the address in its first `<base>`."""
    builder = _Builder()
    # A browser treats `<![...>` as a comment, but Python's parser gives up on it. The final `<br>` makes the parser
    # flush any trailing text.
    builder.feed(re.sub(r"<!\[(?!CDATA\[)", "<!", html) + "<br>")
    return builder.open[0], builder.base


class _Builder(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.open, self.base = [Element("")], ""

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        element = Element(tag, {name: value or "" for name, value in reversed(attrs)})  # the first duplicate wins
        if tag == "base":
            self.base = self.base or element.attributes.get("href", "")
        for starts, ended, bounds in _IMPLIED_ENDS:
            if tag in starts:
                self._close(ended, bounds)
        del self.open[MAX_DEPTH:]
        self.open[-1].children.append(element)
        if tag not in _VOID:
            self.open.append(element)

    def handle_endtag(self, tag: str) -> None:
        bounds: tuple[str, ...]
        if tag == "table":
            bounds = ()
        elif tag in _PARTS_OF_A_TABLE:
            bounds = ("table",)
        else:
            bounds = ("td", "th", "table")
        if not self._close((tag,), bounds) and tag in ("p", "br"):  # a browser shows a stray one as a line break
            self.open[-1].children.append(Element("br"))

    def handle_startendtag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.handle_starttag(tag, attrs)
        if tag not in _VOID:
            self._close((tag,), ())

    def handle_data(self, data: str) -> None:
        self.open[-1].children.append(data)

    def _close(self, tags: tuple[str, ...], bounds: tuple[str, ...]) -> bool:
        """Close the innermost open element in `tags`, looking no further out than `bounds`.

        Return whether there was one.
        """
        for depth in range(len(self.open) - 1, 0, -1):
            if self.open[depth].tag in tags:
                del self.open[depth:]
                return True
            if self.open[depth].tag in bounds:
                break
        return False
