"""What the command lines share: parsing a verb's arguments, and one way to report any outcome."""

import argparse
import json
import os
import re
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext, redirect_stdout, suppress
from functools import partial
from typing import NoReturn

from mirrorbot.data.text import brief, did_you_mean
from mirrorbot.lib import keys, signals
from mirrorbot.lib.errors import BadInput, as_mirror_error
from mirrorbot.lib.settings import tidy
from mirrorbot.lib.types import Json
from mirrorbot.lib.version import __version__
from mirrorbot.plugin.verbs import Verb
from mirrorbot.ui import cards, streams, terminal

NEED_NO_MODEL = (
    *("approve", "deny", "status", "resolve", "reset", "halt", "confirm-stop", "show", "log", "say", "answer"),
    *("task", "undo", "diff", "programs", "agents", "tasks", "memory", "config"),
)

# How the overview sorts the verbs. Any that is not here, such as one of the user's own, comes last.
JOBS = (
    ("Work in a folder", "do draft tasks diff undo apply programs prompt"),
    ("Decide", "inbox show approve deny edit resolve halt"),
    ("Go step by step", "drive task propose say answer status log reset"),
    ("The robot", "look functions confirm-stop"),
    ("The page, tools and agents", "serve tools proxy flow agents chat memory"),
    ("Cut a bill", "cost-approve cost-deny"),
    ("Set up", "config doctor local"),
)


class Invocation:
    """One run of a command line."""

    def __init__(self, argv: list[str] | None) -> None:
        self.program = os.path.basename(sys.argv[0])
        words = sys.argv[1:] if argv is None else argv
        self.take(words)
        self.status: Callable[[], Json] = dict
        """Returns the status that is printed with an error under --json."""
        self.report: Json = {"result": ""}
        self.exit_code, self.next_step = 0, ""
        self.taken: dict[str, str] = {}
        """The flags that have been taken out of the words, with their values."""
        self.general_flags: Mapping[str, str] = {}
        """The flags that go with any verb, each with its help text. `take_flag` reads them."""
        self.debug = tidy(os.environ.get("MIRROR_DEBUG", ""))
        self.prefix = ""
        """The words between the program and the verb that the next command needs too."""

    def take(self, words: list[str]) -> None:
        """Split the words into a verb and its arguments."""
        has_verb = bool(words) and not words[0].startswith("-")
        self.verb = words[0] if has_verb else None
        self.words = words[1:] if has_verb else words
        # These flags are read before parsing: the Bot is needed to learn the verbs, and a usage error is JSON too.
        flags = self._before_the_separator()
        self.json, self.wants_help = "--json" in flags, "--help" in flags or "-h" in flags
        self.home = _value_of("--home", flags)

    def _before_the_separator(self) -> list[str]:
        """Return the words before `--`, which are the only ones that can be flags."""
        return self.words[: self.words.index("--")] if "--" in self.words else self.words

    def take_flag(self, flag: str, verb: Verb | None) -> str | None:
        """Remove a general flag from the words and return its value, unless the verb has a flag of that name."""
        flags = self._before_the_separator()
        if not any(word.partition("=")[0] == flag for word in flags) or (verb and flag in verb.arguments):
            return None
        if not (value := tidy(_value_of(flag, flags) or "")):
            raise BadInput(
                "--agent needs a name; `agents` lists them" if flag == "--agent" else f"{flag} needs a value"
            )
        kept = [word for word in _attach_values(flags, {flag}) if not word.startswith(f"{flag}=")]
        self.words, self.taken[flag] = [*kept, *self.words[len(flags) :]], value
        return value

    @property
    def command(self) -> str:
        """How to call this program again."""
        return f"python3 {sys.argv[0]}" if self.program.endswith(".py") else self.program

    def run(self, verb: Verb, subject: object) -> Json:
        arguments = self.parse(verb.help, verb.arguments)
        # Whatever a layer prints must not spoil the one JSON object.
        with redirect_stdout(sys.stderr) if self.json else nullcontext():
            report: Json = verb.handler(subject, **arguments)
        return report

    def parse(self, description: str, arguments: Mapping[str, Json]) -> Json:
        parser = _Parser(
            prog=" ".join(filter(None, [self.program, self.verb])),
            description=description,
            allow_abbrev=False,
            formatter_class=partial(argparse.RawDescriptionHelpFormatter, width=100),
        )
        parser.has_a_verb = bool(self.verb)
        actions = [parser.add_argument(name, **keywords) for name, keywords in arguments.items()]
        parser.add_argument("--json", action="store_true", help="print one JSON object, also on failure")
        parser.add_argument("--home", metavar="DIR", help="the folder of the runtime files")
        for flag, meaning in self.general_flags.items():
            if flag not in arguments:  # only for --help, since it has been taken out of the words
                parser.add_argument(flag, metavar="VALUE", default=argparse.SUPPRESS, help=meaning)
        words = _attach_values(
            self.words, {flag for each in actions if each.nargs is None for flag in each.option_strings}
        )
        namespace, left_over = parser.parse_known_args(words)
        if left_over:  # argparse gives up on optional words once a flag has come between them
            takes_the_rest = any(action.nargs == argparse.REMAINDER for action in actions)
            namespace = (parser.parse_args if takes_the_rest else parser.parse_intermixed_args)(words)
        return {name: value for name, value in vars(namespace).items() if name not in ("json", "home")}

    def overview(
        self, headline: str, verbs: Mapping[str, Verb], more_flags: str = "", jobs: Sequence[tuple[str, str]] = ()
    ) -> str:
        width, left, listing = max(map(len, verbs)), dict(verbs), []
        for heading, names in (*jobs, ("Other" if jobs else "", " ".join(verbs))):
            if group := [left.pop(name) for name in names.split() if name in left]:
                listing += ["", heading] if heading else [""]
                listing += [f"  {verb.name:{width}}  {verb.help}" for verb in group]
        text = "\n".join([headline, *listing, "", f"After a verb: --json, --home DIR, {more_flags}--help."])
        self.parse(text, {})
        return text

    def unknown_verb(self, verbs: Mapping[str, Verb]) -> BadInput:
        return BadInput(
            f"{brief(self.verb)} is not a verb under these layers{did_you_mean(self.verb or '', verbs)}; "
            f"`{self.command}` lists them"
        )

    @contextmanager
    def reporting(self) -> Iterator[None]:
        """Wrap the work, which sets `report`. Then print that report or the error, and set `exit_code`."""
        with streams.forgiving(keys.Keys(tidy(os.environ.get(name, "")) for name in keys.VARIABLES)) as out:
            try:
                with signals.ending_as_on_ctrl_c(), signals.never_losing_ctrl_c():
                    yield
            except (Exception, KeyboardInterrupt) as error:
                self.exit_code = self._fail(error)
                return
            self._print(self.report)
            if out.failure and not isinstance(out.failure, BrokenPipeError):
                terminal.warn(f"done, but the result cannot be printed: {out.failure.strerror}")

    def version(self) -> Json | None:
        """Return the report for `--version`, or None if something else was asked for."""
        return {"result": f"mirror-bot {__version__}"} if self.verb is None and self.words == ["--version"] else None

    def checked_home(self) -> str | None:
        if self.home == "":
            raise BadInput("--home is empty; give it a folder")
        return self.home

    def finish(self, work: Callable[[], Json]) -> int:
        with self.reporting():
            self.checked_home()
            self.report = self.version() or work()
        return self.exit_code

    def _print(self, report: Json) -> None:
        if self.json:
            print(json.dumps(report, default=str), flush=True)
        elif report["result"]:
            terminal.write(sys.stdout, report["result"], cards.styles())
            if self.next_step:
                given = {"--home": self.home, **self.taken, "--budget": None}  # a budget is stored with its task
                flags = " ".join(f"{flag} {value}" for flag, value in given.items() if value)
                elsewhere = f"   (with {flags})" if flags else ""
                terminal.hint(f"next: {self.command} {self.prefix}{self.next_step}{elsewhere}")

    def _fail(self, error: BaseException) -> int:
        if self.debug not in ("", "0"):
            traceback.print_exception(error)
        known = as_mirror_error(error)
        if self.json:
            status: Json = {}
            with suppress(Exception):
                status = self.status()
            print(json.dumps({**status, **(known.keys or {}), "error": str(known)}, default=str))
        elif known.report:
            terminal.write(sys.stdout, cards.for_the_screen("approve", {"result": known.report}, dict), cards.styles())
        terminal.error(known.line, *known.other_ways)
        return known.exit_code


class _Parser(argparse.ArgumentParser):
    has_a_verb = False

    def error(self, message: str) -> NoReturn:
        takes_a_command = any(action.metavar == "COMMAND" for action in self._actions)
        takes_text = any(action.metavar == "TEXT" and not action.option_strings for action in self._actions)
        if takes_text and re.match("unrecognized arguments: [^-]", message):
            advice = "put quotes around text that has spaces or a *, "
        elif takes_a_command:
            advice = "put `--` before the command, "
        elif not self.has_a_verb:
            advice = "flags go after the verb, "
        else:
            advice = ""
        raise BadInput(f"{message}; {advice}see `{self.prog} --help`")


def how_to_decide(item: Json) -> str:
    return f"approve {item['id']}   (or: deny {item['id']})"


def call_numbers(text: str) -> list[int]:
    """Parse a list of call numbers, such as `2,5-7`."""
    numbers: list[int] = []
    for part in re.sub(r"\s*[-\u2013]\s*", "-", text).replace(",", " ").split() or [""]:
        span = re.fullmatch(r"([0-9]{1,5})(?:-([0-9]{1,5}))?", part)
        if not span or int(span[1]) > int(span[2] or span[1]) or len(numbers) > 100_000:
            raise BadInput(f"calls are skipped by number, as in 2,5-7, not {brief(text)}")
        numbers += range(int(span[1]), int(span[2] or span[1]) + 1)
    return numbers


def _value_of(flag: str, words: list[str]) -> str | None:
    given = [word for word in _attach_values(words, {flag}) if word.startswith(flag + "=")]
    return given[-1].partition("=")[2] if given else None


def _attach_values(words: list[str], flags: set[str]) -> list[str]:
    """Write `--at -1,2,N` as `--at=-1,2,N`, or argparse would take the value for a flag."""
    attached: list[str] = []
    for word in words:
        if attached and attached[-1] in flags and not word.startswith("--") and "--" not in attached:
            attached[-1] += f"={word}"
        else:
            attached.append(word)
    return attached
