"""A workbook keeps dates, times and `007` as plain numbers. Only a cell's format says what the person sees."""

import operator
import re
import unicodedata
from datetime import datetime, timedelta
from decimal import Decimal, DecimalException

from mirrorbot.lib.tables import Cell, Flaw

DIGITS = 15  # a spreadsheet shows no more; further digits are only rounding noise
_BUILT_IN = (
    *((2, "0.00"), (4, "0.00"), (9, "0%"), (10, "0.00%"), (22, "ymd h:mm"), (46, "[h]:mm:ss"), (47, "mm:ss.0")),
    *((number, "ymd") for number in (*range(14, 18), *range(27, 32), 36, *range(50, 59))),
    *((number, "h:mm") for number in (18, 20, 32, 34)),
    *((number, "h:mm:ss") for number in (19, 21, 33, 35, 45)),
)
# Quoted or escaped text, padding, anything in brackets, or one symbol.
_TOKEN = r'(?is)"[^"]*"|[\\_*].|\[[^\]]*\]|general|.'
_PLACES = ("0", "#", "?", "general")
_COMPARISONS = (
    *(("<=", operator.le), (">=", operator.ge), ("<>", operator.ne)),
    *(("<", operator.lt), (">", operator.gt), ("=", operator.eq)),
)


def built_in_format(number: int) -> str:
    return dict(_BUILT_IN).get(number, "")


def as_text(value: str, code: str, counts_from_1904: bool) -> Cell:
    """Return a number as its format `code` shows it, but never rounded, and with no currency, unit or thousands mark.

    A date is always written like `2026-12-31`.
    """
    try:
        tokens = _section_for(float(value), code)
        symbols = "".join(token for token in tokens if re.fullmatch(r"(?i).|\[[hms]+\]", token)).lower()
        if re.search("[ymdhs]", symbols):
            return _date_or_time(float(value), symbols, counts_from_1904)
        number = Decimal(f"{float(value):.{DIGITS}g}") if re.search("[.eE]", value) else Decimal(value)
        text = _number(number, symbols)
        return _as_an_identifier(text, tokens) if text.isdigit() and not re.search("[,./e]", symbols) else text
    except (ValueError, OverflowError, DecimalException):
        return Flaw(f"{value[:30]}, which its format cannot show")


def text_as_shown(text: str, code: str) -> str:
    """Apply a format such as `"INV-"@` to a text."""
    tokens = _sections(code)[-1] if text and "@" in code else []
    return "".join(text if token == "@" else _literal(token) for token in tokens) if "@" in tokens else text


def _sections(code: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in re.findall(_TOKEN, code):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _section_for(value: float, code: str) -> list[str]:
    """Return the first section of a format whose condition holds, as in `[<=9999999]###-####;(###) ###-####`."""
    for tokens in _sections(code):
        condition = re.search(r"\[(<=|>=|<>|<|>|=)(-?[0-9.]+)\]", "".join(tokens))
        if not condition or dict(_COMPARISONS)[condition[1]](value, float(condition[2])):
            return tokens
    return []


def _literal(token: str) -> str:
    """Return the text that a token shows, if it is not a placeholder for a digit."""
    if token[0] in "_*[":
        return ""
    return token[1:] if token[0] == "\\" else token.strip('"')


def _number(number: Decimal, symbols: str) -> str:
    percent = "%" if "%" in symbols else ""
    whole, _, fraction = f"{abs(number) * 100 if percent else abs(number):f}".partition(".")
    before, _, after = ("" if "e" in symbols or "/" in symbols else symbols).partition(".")
    whole, fraction = whole.zfill(before.count("0")), fraction.rstrip("0").ljust(after.count("0"), "0")
    return ("-" if number < 0 else "") + whole + (f".{fraction}" if fraction else "") + percent


def _as_an_identifier(digits: str, tokens: list[str]) -> str:
    """Apply a format that makes an identifier, such as `INV-0042` or `02134-0001`.

    A currency, as in `CHF 15`, or a unit is not part of the value, and is left out.
    """
    places = [at for at, token in enumerate(tokens) if token.lower() in _PLACES]
    shown = ["" if at in places else _literal(token) for at, token in enumerate(tokens)]
    if not places or any(unicodedata.category(char) == "Sc" for char in "".join(shown)):
        return digits
    is_padded, is_parted = tokens.count("0") > 1, any(shown[places[0] : places[-1]])
    if not (is_padded or is_parted or "".join(shown[: places[0]]).rstrip().endswith(("-", "#", "/", "_"))):
        return digits
    if "".join(shown[places[-1] :]).startswith(" "):
        del shown[places[-1] + 1 :]
    for at in reversed(places[1:]):
        digits, shown[at] = digits[:-1], digits[-1:]
    shown[places[0]] = digits
    return "".join(shown).strip()


def _date_or_time(days: float, symbols: str, counts_from_1904: bool) -> str:
    is_duration = "[" in symbols
    if days < 0 and not is_duration:
        raise ValueError
    decimals = len(found[1]) if (found := re.search(r"s\]?\.(0{1,3})", symbols)) else 0
    seconds, fraction = divmod(round(abs(days) * 86_400 * 10**decimals), 10**decimals)
    has_time, has_date = is_duration or re.search("[hs]", symbols), re.search("[yd]|mmm", symbols)
    # Without hours in the format, `01:30` could be read as minutes and seconds.
    last = f":{seconds % 60:02}" if seconds % 60 or "s" in symbols or "h" not in symbols else ""
    last += f".{fraction:0{decimals}}" if decimals else ""
    if is_duration or (has_time and not has_date):
        hours = seconds // 3600 if is_duration else seconds // 3600 % 24
        return f"{'-' if days < 0 else ''}{hours:02}:{seconds // 60 % 60:02}{last}"
    # Excel's usual calendar includes 29 February 1900, a day that did not exist.
    start = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 30 if days > 60 else 31)
    moment = start + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%d %H:%M}{last}" if has_time else f"{moment:%Y-%m-%d}"
