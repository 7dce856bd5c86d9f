#!/usr/bin/env python3
"""The cost optimizer's command line: parse, call the layer, print."""

import json
import os
import sys

from mirrorbot import Bot, Json, __version__
from mirrorbot.lib import user_files
from mirrorbot.lib.errors import BadInput
from mirrorbot.model import prompt
from mirrorbot.plugin.verbs import Verb
from mirrorbot.store import files
from mirrorbot.ui import terminal
from mirrorbot.ui.cli import Invocation, how_to_decide


def export_mirror(bot: Bot, file: str) -> Json:
    path = bot.settings.locate(file)
    if os.path.exists(path) and os.path.getsize(path):
        try:
            replaceable = prompt.is_ours(json.loads(user_files.read_input(path, limit_mib=16))["messages"])
        except (ValueError, LookupError, TypeError, RecursionError):
            replaceable = False
        if not replaceable:
            raise BadInput(f"{path} holds something other than an earlier export; choose another name")
    files.replace(path, [json.dumps(bot.request(), indent=2).encode(), b"\n"])
    return {"result": f"wrote {path}"}


def dispatch(invocation: Invocation) -> Json:
    with Bot(invocation.home, via="cli") as bot:
        for name, warning in bot.unread_settings().items():
            if name != "MIRROR_BUDGET":  # the optimizer enforces it even if the token_budget layer is off
                terminal.warn(warning)
        target = {"file": {"metavar": "FILE"}}
        verbs = {"export-mirror": Verb("export-mirror", "write the robot's next request", target, export_mirror)}
        if layer := bot.layer("api_cost"):
            verbs.update({verb.name: verb for verb in layer.optimizer().declared()})
            invocation.status = lambda: layer.optimizer().report(bot)
        if invocation.verb is None:
            report = {"result": invocation.overview(f"Mirror Bot {__version__}: the API cost optimizer", verbs)}
        elif invocation.verb in verbs:
            report = invocation.run(verbs[invocation.verb], bot)
        elif layer:
            raise invocation.unknown_verb(verbs)
        else:
            raise BadInput("only export-mirror works with the api_cost layer off; add it to MIRROR_LAYERS")
        info = invocation.status()
    if pending := info.get("pending"):
        invocation.next_step = how_to_decide(pending)
    return {**info, **report}


def main(argv: list[str] | None = None) -> int:
    invocation = Invocation(argv)
    return invocation.finish(lambda: dispatch(invocation))


if __name__ == "__main__":
    sys.exit(main())
