"""`web.fetch`."""

from mirrorbot import Json
from mirrorbot.lib import documents
from mirrorbot.lib.fetch import addresses
from mirrorbot.plugin.commands import READS, Preview, Result
from mirrorbot.plugin.context import Approving, Context


def preview(s: Context, command: Json) -> Preview:
    return Preview(f"fetch {addresses.target_of(command['url'], _allowed(s))}", effect=READS)


def recheck(s: Context, command: Json) -> None:
    addresses.target_of(command["url"], _allowed(s))


def run(s: Approving, command: Json) -> Result:
    from mirrorbot.lib.fetch import page  # the HTTP client is slow to import

    s.outside()
    fetched = page.fetch(command["url"], _allowed(s), read_document=lambda data: documents.text_of(data, s.settings))
    return Result("failed" if fetched.is_error else "done", fetched.text)


def _allowed(s: Context) -> str:
    return s.settings.get("MIRROR_FETCH") or ("public" if s.settings.workspace else "none")
