"""A workbook keeps dates, times and `007` as plain numbers. Only a cell's format says what the person sees."""

import re
from datetime import datetime, timedelta
from decimal import Decimal, DecimalException

from mirrorbot.data.tables import Cell, Flaw

DIGITS = 15  # all that a spreadsheet shows; beyond them lies the noise of binary fractions
_BUILT_IN = (
    *((2, "0.00"), (4, "0.00"), (9, "0%"), (10, "0.00%"), (22, "ymd h:mm"), (46, "[h]:mm:ss")),
    *((number, "ymd") for number in (*range(14, 18), *range(27, 32), 36, *range(50, 59))),
    *((number, "h:mm") for number in (18, 20, 32, 34)),
    *((number, "h:mm:ss") for number in (19, 21, 33, 35, 45, 47)),
)


def built_in_format(number: int) -> str:
    return dict(_BUILT_IN).get(number, "")


def as_text(value: str, code: str, counts_from_1904: bool) -> Cell:
    """Never rounded, and with no currency or thousands mark. A date is `2026-12-31`, however it is shown."""
    symbols = re.sub(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]|general', "", code.lower()).partition(";")[0]
    try:
        if re.search("[ymdhs]", symbols):
            return _moment(float(value), symbols, counts_from_1904)
        number = Decimal(f"{float(value):.{DIGITS}g}") if re.search("[.eE]", value) else Decimal(value)
        return _number(number, symbols, code)
    except (ValueError, OverflowError, DecimalException):
        return Flaw(f"{value[:30]}, which its format cannot show")


def _number(number: Decimal, symbols: str, code: str) -> str:
    is_percent = "%" in symbols
    whole, _, fraction = f"{abs(number) * 100 if is_percent else abs(number):f}".partition(".")
    before, _, after = ("" if "e" in symbols else symbols).partition(".")
    whole, fraction = whole.zfill(before.count("0")), fraction.rstrip("0").ljust(after.count("0"), "0")
    pattern = re.sub(r'[\\"]', "", code)
    if re.fullmatch(r"0+([- ]0+)+", pattern) and len(whole) == pattern.count("0") and not fraction:  # as 00000-0000
        whole = pattern.replace("0", "{}").format(*whole)
    return "-" * (number < 0) + whole + (f".{fraction}" if fraction else "") + "%" * is_percent


def _moment(days: float, symbols: str, counts_from_1904: bool) -> str:
    if days < 0:
        raise ValueError
    seconds = round(days * 86_400)
    has_time, has_date = bool(re.search("[hs]", symbols)), bool(re.search("[yd]|mmm", symbols))
    last = f":{seconds % 60:02}" if seconds % 60 or "s" in symbols else ""
    if has_time and not has_date:
        hours = seconds // 3600 if "[" in symbols else seconds // 3600 % 24
        return f"{hours:02}:{seconds // 60 % 60:02}{last}"
    # The usual count has a 29 February 1900, which there never was.
    start = datetime(1904, 1, 1) if counts_from_1904 else datetime(1899, 12, 30 if days > 60 else 31)
    moment = start + timedelta(seconds=seconds)
    return f"{moment:%Y-%m-%d %H:%M}{last}" if has_time else f"{moment:%Y-%m-%d}"
