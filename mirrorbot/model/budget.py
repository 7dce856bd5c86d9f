"""Sums of usage, and a limit on them. A part that is unknown never counts as 0."""

import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from mirrorbot.data.text import brief
from mirrorbot.lib.errors import BadInput, Refused, Remedy
from mirrorbot.lib.settings import FROM_A_FLAG, MAIN, Settings
from mirrorbot.lib.types import Json

SUMMED = ("prompt", "completion", "reasoning", "total", "usd")
TOTALS = "tokens"  # in the state: the sums of the run
FLAG = "--budget"


class BudgetSpent(Refused):
    """The budget cannot pay for a call, so the call was not made."""


def no_usage() -> Json:
    return {**dict.fromkeys(SUMMED, 0), "incomplete": []}


def add(totals: Json, usage: Json) -> None:
    """Add one call's usage to `totals`.

    `incomplete` lists the sums that lack a part; one with no known part is None.
    """
    for key in SUMMED:
        if usage[key] is not None:
            totals[key] = round((totals[key] or 0) + usage[key], 10)
        elif key not in totals["incomplete"]:
            totals["incomplete"].append(key)
            totals[key] = totals[key] or None


def together(parts: Iterable[Json]) -> Json:
    """Add up several sums."""
    totals = no_usage()
    for part in parts:
        add(totals, part)
        totals["incomplete"] = list(dict.fromkeys([*totals["incomplete"], *part["incomplete"]]))
    return totals


def dollars(amount: float) -> str:
    whole, _, fraction = f"{amount:.10f}".partition(".")
    return f"{whole}.{fraction.rstrip('0'):0<2}"


def in_words(totals: Json, key: str) -> str:
    if totals[key] is None:
        return "unknown"
    amount = f"${dollars(totals[key])}" if key == "usd" else str(totals[key])
    return f"{amount} (incomplete)" if key in totals["incomplete"] else amount


class Budget(NamedTuple):
    limit: float
    key: str
    """The sum that it limits: total or usd."""
    name: str = "MIRROR_BUDGET"

    @classmethod
    def of(cls, settings: Settings) -> "Budget | None":
        given = settings.get("MIRROR_BUDGET")
        is_a_flag = settings.source_of("MIRROR_BUDGET") == FROM_A_FLAG
        return cls.parse(given, FLAG if is_a_flag else "MIRROR_BUDGET") if given else None

    @classmethod
    def parse(cls, given: str, name: str) -> "Budget":
        text = given.lower().replace(" ", "").replace("_", "")
        if money := re.fullmatch(r"\$(\d{0,9}\.?\d{1,10})|(\d{0,9}\.?\d{1,10})usd", text):
            return cls(float(money[1] or money[2]), "usd", name)
        if re.fullmatch(r"\d{1,15}|\d{1,3}(,\d{3}){1,4}", text):
            return cls(int(text.replace(",", "")), "total", name)
        if scaled := re.fullmatch(r"(\d{0,9}\.?\d{1,6})([km])", text):
            return cls(round(float(scaled[1]) * (1000 if scaled[2] == "k" else 1_000_000)), "total", name)
        raise BadInput(
            f"{name} must be tokens (50000, 50k) or dollars (0.50usd; a shell eats $0.50), not {brief(given)}"
        )

    def __str__(self) -> str:
        return f"${dollars(self.limit)}" if self.key == "usd" else f"{self.limit} tokens"

    def require_room(self, totals: Json, remedy: Remedy | str, cost: float = 0, reserved: float = 0) -> None:
        """Raise BudgetSpent unless the next call fits.

        `cost` is its estimate, and `reserved` that of the calls in flight.
        """
        if self.key in totals["incomplete"]:
            missing = "cost in dollars" if self.key == "usd" else "token count"
            way_out = (
                "give it in tokens, or set MIRROR_PRICES and `reset`"
                if self.key == "usd"
                else "unset it, or set MIRROR_STREAM=off and `reset`"
            )
            raise BudgetSpent(f"a reply came with no {missing}, so {self.name} ({self}) cannot be kept; {way_out}")
        if totals[self.key] >= self.limit:
            raise BudgetSpent(f"{self.name} is spent ({in_words(totals, self.key)} of {self})", remedy)
        if cost > (left := self.limit - totals[self.key]) - reserved:
            in_flight = f", less {self._amount(reserved)} for calls in flight" if reserved else ""
            raise BudgetSpent(
                f"{self.name} cannot pay for this call: it would take about {self._amount(cost)}, "
                f"with {self._amount(left)} left of {self}{in_flight}",
                remedy,
            )

    def _amount(self, amount: float) -> str:
        return f"${dollars(round(amount, 6))}" if self.key == "usd" else f"{amount:.0f} tokens"


class Allowance(NamedTuple):
    """A budget, and what counts against it."""

    limit: Budget
    spent: Callable[[], Json]
    """Returns the current totals, including what other processes have spent."""
    way_out: Remedy


def way_out(settings: Settings) -> Remedy:
    """Return the advice for when the run's budget is spent."""
    again = "start again with `reset`" if settings.agent == MAIN else f"start a new run of {MAIN}"
    return Remedy(f"raise it, or {again}", "budget")
