"""`web.fetch`."""

from mirrorbot import Json
from mirrorbot.fetch import addresses, page
from mirrorbot.plugin.commands import READS, Preview, Result
from mirrorbot.plugin.context import Approving, Context


def preview(s: Context, command: Json) -> Preview:
    return Preview(f"fetch {addresses.target_of(command['url'], _allowed(s))}", effect=READS)


def recheck(s: Context, command: Json) -> None:
    addresses.target_of(command["url"], _allowed(s))


def run(s: Approving, command: Json) -> Result:
    s.outside()
    return page.fetch(command["url"], _allowed(s))


def _allowed(s: Context) -> str:
    return s.settings.unclaimed.get("MIRROR_FETCH") or "(none)"
