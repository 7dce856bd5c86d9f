"""The follow-up item that an item leaves pending, such as the review of what its programs have changed."""

from mirrorbot.gate import checks
from mirrorbot.gate.context import Context
from mirrorbot.model import turns
from mirrorbot.plugin.commands import FollowUp
from mirrorbot.store.records import (
    BY_A_PROGRAM,
    Call,
    Item,
)
from mirrorbot.store.transaction import Transaction


class NextItem:
    """What the `follow_up` hooks have answered. The commit that ends the earlier item makes it pending."""

    def __init__(self, s: Context, earlier: Item) -> None:
        self._s, self._earlier, self._follow_up = s, earlier, FollowUp(None, {})
        self.item: Item | None = None

    @property
    def remark(self) -> str:
        return self._follow_up.remark

    @property
    def for_the_model(self) -> str:
        return " ".join([*self.remark.splitlines(), *([turns.notice_of_a_review(self.item)] if self.item else [])])

    @property
    def lines(self) -> list[str]:
        return [*self.remark.splitlines(), *([checks.as_pending(self.item)] if self.item else [])]

    def prepare(self, closing: Call | None) -> None:
        s = self._s
        current, s.in_batch = s.item, False
        try:
            follow_up = s.call("follow_up") or self._follow_up
            self.item = checks.follow_up_item(s, follow_up, self._earlier, closing) if follow_up.command else None
            self._follow_up = follow_up
        finally:
            s.item = current

    def save(self, tx: Transaction) -> None:
        if self.item:
            checks.add_pending(tx, self.item, by=BY_A_PROGRAM)

    def announce(self) -> list[str]:
        """Call this after the commit. It sends the notification, and returns the lines for the person."""
        self._follow_up.on_saved()
        if self.item:
            checks.announce(self._s, self.item)
        return self.lines
