"""A key such as `Enter` or `Control+a`, as the browser's input events spell it."""

from mirrorbot import Json
from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib.errors import Refused

_MODIFIERS = (("alt", 1), ("control", 2), ("ctrl", 2), ("meta", 4), ("shift", 8))
_SHIFT = 8
_CODES = (
    *(("Backspace", 8), ("Tab", 9), ("Enter", 13), ("Escape", 27), ("Space", 32), ("PageUp", 33), ("PageDown", 34)),
    *(("End", 35), ("Home", 36), ("ArrowLeft", 37), ("ArrowUp", 38), ("ArrowRight", 39), ("ArrowDown", 40)),
    *(("Insert", 45), ("Delete", 46)),
    *((f"F{number}", 111 + number) for number in range(1, 13)),
)
# The keys of a US keyboard besides its letters: what each types alone and with Shift, its `code` and its key code.
_SYMBOLS = (
    *((digit + sign, f"Digit{digit}", ord(digit)) for digit, sign in zip("1234567890", "!@#$%^&*()", strict=True)),
    *((";:", "Semicolon", 186), ("=+", "Equal", 187), (",<", "Comma", 188), ("-_", "Minus", 189)),
    *((".>", "Period", 190), ("/?", "Slash", 191), ("`~", "Backquote", 192), ("[{", "BracketLeft", 219)),
    *(("\\|", "Backslash", 220), ("]}", "BracketRight", 221), ("'\"", "Quote", 222)),
)


def parse(spelling: str) -> Json:
    """Return the fields of the key's `keyDown` event."""
    *held, last = spelling[:-1].split("+")
    modifiers = [dict(_MODIFIERS).get(name.strip().lower(), 0) for name in held]
    event = _event(last + spelling[-1], is_shifted=set(modifiers) == {_SHIFT})
    if not (event and all(modifiers)):
        guess = did_you_mean(last + spelling[-1], dict(_CODES)) if not event else ""
        raise Refused(f"{brief(spelling)} is not a key{guess}; give one such as Enter, Tab or Control+a")
    mask = sum(set(modifiers))
    if mask & ~_SHIFT:  # a shortcut types nothing
        event["text"] = ""
    return {**event, "modifiers": mask}


def _event(key: str, is_shifted: bool) -> Json | None:
    for name, code in _CODES:
        if key.strip().lower() == name.lower() or (key, name) == (" ", "Space"):
            text = {"Enter": "\r", "Space": " "}.get(name, "")  # Enter sends a form only if it has its text
            return {"key": " " if name == "Space" else name, "code": name, "windowsVirtualKeyCode": code, "text": text}
    if len(key) != 1 or not key.isprintable():
        return None
    for pair, place, code in _SYMBOLS:
        if key in pair:
            key = pair[1] if is_shifted else key
            return {"key": key, "code": place, "windowsVirtualKeyCode": code, "text": key}
    key = key.upper() if is_shifted and len(key.upper()) == 1 else key
    if not key.isascii():
        return {"key": key, "text": key}
    return {"key": key, "code": f"Key{key.upper()}", "windowsVirtualKeyCode": ord(key.upper()), "text": key}
