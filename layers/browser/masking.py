"""Keep passwords out of what is said about a page, which may repeat one in its text or its address."""

import re
from collections.abc import Iterable
from urllib.parse import quote, quote_plus

from mirrorbot.data.text import show

MASK = "[hidden]"
SHORTEST_INSIDE_A_WORD = 4  # characters; masking each "a" would leave nothing to read


def masked(text: str, values: Iterable[str]) -> str:
    spellings = {spelling for value in values if value.strip() for spelling in _spellings(value)}
    patterns = [
        re.escape(each) if len(each) >= SHORTEST_INSIDE_A_WORD else rf"(?<!\w){re.escape(each)}(?!\w)"
        for each in sorted(spellings, key=len, reverse=True)
    ]
    return re.sub("|".join(patterns), MASK, text) if patterns else text


def _spellings(value: str) -> list[str]:
    data, on_one_line = value.encode(errors="replace"), " ".join(value.split())
    as_a_form_sends_it = quote_plus(data, safe="*").replace("~", "%7E")
    as_scripts_send_it = quote(data, safe="!'()*")
    return [value, show(value)[1:-1], show(on_one_line)[1:-1], as_a_form_sends_it, as_scripts_send_it, quote(data)]
