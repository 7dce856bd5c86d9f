"""Turn a web page into plain text, with its links. Text that a browser shows separately stays separate."""

import re
from collections.abc import Iterator
from contextlib import suppress
from urllib.parse import urljoin

from mirrorbot.lib.fetch import html_tree
from mirrorbot.lib.fetch.html_tree import BLOCKS, Element

MAX_SPAN = 50  # of a table's cell
_UNSEEN = ("script", "style", "template", "svg", "noscript", "noframes", "iframe", "datalist", "rp", "annotation")
_AS_WRITTEN = ("pre", "listing", "xmp", "textarea")
_FORMS = (
    *((tag, "~~{}~~") for tag in ("s", "del", "strike")),
    *(("sup", "^({})"), ("sub", "_({})"), ("rt", "({})"), ("q", '"{}"'), ("msqrt", "\u221a({})")),
    *((tag, " {} ") for tag in ("button", "label", "select", "output", "math")),
    *((f"h{level}", "#" * level + " {}") for level in range(1, 7)),
)
_MATHS = (("msup", "^"), ("msub", "_"), ("mfrac", "/"), ("msubsup", "_^"))
# Placeholders for white space that must survive while the text is put together. `of` first strips them from the page.
_SPACE, _TAB, _EMPTY_LINE = "\1", "\2", "\3"


def of(html: str, address: str) -> str:
    root, base = html_tree.parse(re.sub("[\1-\3]", "", re.sub("\r\n?", "\n", html)))
    lines = _Writer(_link(address, base) or address).text(root, as_written=False).split("\n")
    text = "\n".join(filter(None, (re.sub(" +", " ", line).strip(" ") for line in lines)))
    return text.translate(str.maketrans(_SPACE + _TAB, " \t", _EMPTY_LINE))


def _link(base: str, target: str) -> str:
    with suppress(ValueError):
        if (address := urljoin(base, target.strip())).startswith(("http://", "https://")):
            return address
    return ""


class _Writer:
    def __init__(self, base: str) -> None:
        self._base = base

    def text(self, node: Element | str, as_written: bool) -> str:
        if isinstance(node, str):
            return _kept(node) if as_written else re.sub(r"\s+", " ", node)
        if node.tag in _UNSEEN:
            return ""
        text = self._content(node, as_written or node.tag in _AS_WRITTEN)
        if text.strip():
            text = _marked(_put_into(dict(_FORMS).get(node.tag, "{}"), text), node)
        is_block = node.tag in (*BLOCKS, "textarea") or _is_styled_as_a_block(node)
        return f"\n{text}\n" if is_block else text

    def _content(self, element: Element, as_written: bool) -> str:
        attributes = element.attributes
        match element.tag:
            case "br":
                return f"{_EMPTY_LINE}\n" if as_written else "\n"
            case "img":
                return self.text(f" {attributes.get('alt', '')} ", False) if attributes.get("alt") else ""
            case "input":
                return self.text(_field(attributes), False)
            case "math" if attributes.get("alttext"):
                return self.text(attributes["alttext"], False)
            case "table":
                return "\n".join(self._rows(element, as_written))
        parts = [self.text(child, as_written) for child in element.children]
        match element.tag:
            case "a" if "href" in attributes and (link := _link(self._base, attributes["href"])):
                return f"{''.join(parts)} <{link}>"
            case "li":
                return _put_into("- {}", "".join(parts))
            case "ol":
                return "".join(_numbered(element, parts))
            case "option":
                return f" [{''.join(parts).strip()}{' (selected)' if 'selected' in attributes else ''}] "
            case "td" | "th":  # outside a table
                return f" {''.join(parts)} "
        if signs := dict(_MATHS).get(element.tag):
            first, *others = [part.strip() for part in parts if part.strip()] or [""]
            return f"({first})" + "".join(f"{sign}({part})" for sign, part in zip(signs, others, strict=False))
        return "".join(parts)

    def _rows(self, table: Element, as_written: bool) -> Iterator[str]:
        """Yield a line for each row. A merged cell's text goes in its first position, and the others are left empty."""
        covered: dict[int, int] = {}  # for each column, the last row that a cell from above reaches
        for number, (row, groups) in enumerate(_rows_in(table)):
            if isinstance(row, str) or row.tag != "tr":
                yield _marked(self.text(row, as_written), *groups)
                continue
            cells: list[str] = []
            for cell in row.children:
                if isinstance(cell, str) and not cell.strip():
                    continue
                while covered.get(len(cells), -1) >= number:
                    cells.append("")
                spans = {} if isinstance(cell, str) else cell.attributes
                width, height = (max(min(_number(spans, name, 1), MAX_SPAN), 1) for name in ("colspan", "rowspan"))
                covered.update({len(cells) + at: number + height - 1 for at in range(width)})
                cells += [self.text(cell, as_written).strip(" \n"), *[""] * (width - 1)]
            yield _marked("| " + " | ".join(cells), row, *groups) if any(cells) else ""


def _marked(text: str, *around: Element) -> str:
    """Mark text that these elements strike out or hide. Hidden text is kept, since a script may show it later."""
    if not text.strip():
        return text
    styles = " ".join(element.attributes.get("style", "") for element in around)
    if "line-through" in styles:
        text = _put_into("~~{}~~", text)
    if any("hidden" in element.attributes for element in around) or re.search(r"display\s*:\s*none", styles):
        text = _put_into(" [hidden: {}] ", text)
    return text


def _rows_in(element: Element, *groups: Element) -> Iterator[tuple[Element | str, tuple[Element, ...]]]:
    """Yield a table's rows, and anything between them, such as a caption. Each comes with the groups around it."""
    for child in element.children:
        if isinstance(child, Element) and child.tag in ("thead", "tbody", "tfoot", "form"):
            yield from _rows_in(child, *groups, child)
        elif isinstance(child, Element) or child.strip():
            yield child, groups


def _numbered(element: Element, parts: list[str]) -> Iterator[str]:
    items = [child for child in element.children if isinstance(child, Element) and child.tag == "li"]
    step = -1 if "reversed" in element.attributes else 1
    number = _number(element.attributes, "start", 1 if step > 0 else len(items))
    for child, part in zip(element.children, parts, strict=True):
        if isinstance(child, Element) and child.tag == "li":
            number = _number(child.attributes, "value", number)
            part, number = part.replace("- ", f"{number}. ", 1), number + step
        yield part


def _field(attributes: dict[str, str]) -> str:
    kind = attributes.get("type", "").lower()
    if kind in ("checkbox", "radio"):
        return " [x] " if "checked" in attributes else " [ ] "
    if kind == "hidden":
        return ""
    return f" [{attributes['value']}] " if attributes.get("value") and kind != "password" else " "


def _number(attributes: dict[str, str], name: str, usual: int) -> int:
    found = re.match(r"\s*-?[0-9]{1,9}", attributes.get(name, ""))
    return int(found[0]) if found else usual


def _is_styled_as_a_block(element: Element) -> bool:
    return bool(re.search(r"display\s*:\s*(block|flex|grid|list-item)", element.attributes.get("style", "")))


def _put_into(form: str, text: str) -> str:
    """Put text into a format string, leaving the white space around the text outside it."""
    inner = text.strip(" \n")
    before, _, after = text.partition(inner) if inner else (text, "", "")
    return before + form.format(inner) + after


def _kept(text: str) -> str:
    """Replace white space with placeholders, so that it is not collapsed."""
    return re.sub(r"\n(?=\n)", f"\n{_EMPTY_LINE}", text.replace(" ", _SPACE).replace("\t", _TAB))
