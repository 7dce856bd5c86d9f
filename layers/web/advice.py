"""Mirror Bot's messages give advice for a terminal, such as "read it with `status`". On the page it names buttons.

Only phrases of its own are reworded, since a message may hold anybody's words.
"""

import re

_REWORDINGS = (
    (r"; read it with `status`( first)?$", ""),
    (r"; `status` shows (it once it is pending|where things stand)", ""),
    (r"^nothing pending in .*; `propose` asks for a command$", "that item no longer waits: it was decided elsewhere"),
    (r"; look at what happened, then say `resolve ran` or `resolve not-ran`.*$", ""),
    (r"; give one with `(task TEXT|do \"TEXT\")`.*$", "; write one in the box"),
    (r"^reply with `answer TEXT`$", ""),
    (r"; `propose` delivers them$", "; they go with the next call of the model"),
    (r"raise it, or start again with `reset`$", "restart the server with a larger one, or press \u201cNew run\u201d"),
    (r"; `reset` (starts a new run|puts it back at the start)$", "; \u201cNew run\u201d starts again"),
    (r"\. `undo \w+` takes the item before it$", ""),
    (r"^halted: the batch in .* starts no", "halted: the batch starts no"),
    (r"; go on with `drive`, or `propose --agent NAME`$", "; press Resume, under Tasks"),
    (r"then say `confirm-stop`", "then press \u201cIt stands still\u201d"),
    (r"then `tools --trust`", "then `tools --trust` in a terminal"),
)


def for_the_page(message: str) -> str:
    for phrase, instead in _REWORDINGS:
        message = re.sub(phrase, instead, message, flags=re.MULTILINE)
    return message
