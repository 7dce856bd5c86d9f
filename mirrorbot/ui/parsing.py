"""A verb's arguments, through argparse."""

import argparse
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import NoReturn

from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.types import Json


def parse(
    program: str, description: str, arguments: Mapping[str, Json], words: Callable[[set[str]], list[str]]
) -> Json:
    """`words` is told which flags take a value."""
    parser = _Parser(
        prog=program,
        description=description,
        allow_abbrev=False,
        formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=100),
    )
    actions = [parser.add_argument(name, **keywords) for name, keywords in arguments.items()]
    parser.add_argument("--json", action="store_true", help="print one JSON object, also on failure")
    parser.add_argument("--home", metavar="DIR", help="the folder of the runtime files")
    valued = {flag for action in actions if action.nargs is None for flag in action.option_strings}
    namespace, left_over = parser.parse_known_args(words(valued))
    if left_over:  # argparse gives up on optional words once a flag has come between them
        takes_the_rest = any(action.nargs == argparse.REMAINDER for action in actions)
        namespace = (parser.parse_args if takes_the_rest else parser.parse_intermixed_args)(words(valued))
    parsed = vars(namespace)
    del parsed["json"], parsed["home"]
    return parsed


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        takes_a_command = any(action.metavar == "COMMAND" for action in self._actions)
        advice = "put `--` before the command" if takes_a_command else "flags go after the verb"
        takes_text = any(action.metavar == "TEXT" and not action.option_strings for action in self._actions)
        if takes_text and re.match("unrecognized arguments: [^-]", message):
            advice = "put quotes around text that has spaces or a *"
        raise BadInput(f"{message}; {advice}, see `{self.prog} --help`")
