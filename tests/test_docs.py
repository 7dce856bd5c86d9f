"""The docs say what the code does."""

import os
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from support import ROOT, Case, forward, wait_for

from layers.browser import table as browser
from layers.desktop import table as desktop
from layers.workspace import table as workspace
from mirrorbot import Command
from mirrorbot.lib.providers import KEY_VARIABLES
from mirrorbot.lib.settings import CORE_SETTINGS
from mirrorbot.plugin import context
from mirrorbot.plugin.hooks import HOOKS
from mirrorbot.ui import core_verbs
from mirrorbot.ui.cli import Invocation

PAGES = {
    path: path.read_text(encoding="utf-8")
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *ROOT.glob("docs/*.md"))
}


def page(name):
    return PAGES[ROOT / "docs" / name]


def python_block(name, number=0):
    return re.findall(r"```python\n(.*?)```", page(name), re.DOTALL)[number]


class Reference(Case):
    layers = "all"

    def test_hooks(self):
        rows = re.findall(r"(?m)^\| `(\w+)\((.*?)\)` \| (pipeline|first|veto|collect|notify) \|", page("hooks.md"))
        self.assertCountEqual(rows, [(name, ", ".join(hook.arguments), hook.rule) for name, hook in HOOKS.items()])

    def test_the_context(self):
        kinds = (context.Context, context.Proposing, context.Approving)
        names = {name for kind in kinds for name in (*vars(kind), *kind.__annotations__) if name[0] != "_"}
        rows = re.findall(r"(?m)^\| (`.*?) \|", page("hooks.md").partition("## The context")[2])
        self.assertCountEqual(re.findall(r"`(\w+)[`(]", " ".join(rows)), names)

    def test_settings(self):
        documented = re.findall(r"(?m)^\| `(MIRROR_[\w*]+)` \|", page("settings.md"))
        declared = self.bot().read(lambda s: [name for layer in s.layers for name in layer.settings])
        self.assertCountEqual(documented, [*CORE_SETTINGS, *declared])

    def test_the_variables_for_api_keys(self):
        self.assertEqual([name for name in KEY_VARIABLES if f"`{name}`" not in page("providers.md")], [])

    def test_verbs_and_their_flags(self):
        rows = re.findall(r"(?m)^\| `([\w-]+)([^`]*)` \|", page("verbs.md"))
        documented = {name: set(re.findall(r"--[\w-]+", rest)) for name, rest in rows}
        verbs = {**core_verbs.declared(self.bot().settings, ()), **self.bot().verbs()}
        self.assertEqual(
            documented, {name: {key for key in verb.arguments if key[0] == "-"} for name, verb in verbs.items()}
        )

    def test_the_cost_verbs_and_their_flags(self):
        for verb in self.bot().layer("api_cost").optimizer().declared():
            for word in (verb.name, *(key for key in verb.arguments if key[0] == "-")):
                self.assertIn(f"`{word}", page("cost.md"))

    def test_commands_and_their_arguments(self):
        os.environ.update(MIRROR_WORKSPACE=str(self.write("work/a", "").parent), MIRROR_SEARCH=self.model.url)
        os.environ["MIRROR_ROBOT"] = "on"
        self.ok("agents", "create", "helper")
        self.ok("task", "Anything")
        usages = {**workspace.rows(), **browser.rows(), **desktop.rows()}  # which need programs that may be missing
        table = {name: usage.as_command(name, Command("")) for name, usage in usages.items()}
        table = {**self.bot().read(lambda s: s.table), **table}
        rows = re.findall(r"(?m)^\| `([\w.]+)` \|(.*?)\|", page("commands.md"))
        self.assertEqual(
            {name: re.findall(r"`(.*?)`", arguments) for name, arguments in rows},
            {
                name: [f"{each}?" if each in command.optional else each for each in command.arguments]
                for name, command in table.items()
                if command.offered
            },
        )
        self.assertEqual([name for name in table if f"`{name}`" not in page("commands.md")], [])

    def test_every_command_line_in_an_example_parses(self):
        bot = self.bot()
        ours = {**core_verbs.declared(self.bot().settings, ()), **bot.verbs()}
        costs = {verb.name: verb for verb in bot.layer("api_cost").optimizer().declared()}
        examples = "".join(re.findall(r"(?s)```(?:sh|console)\n(.*?)```", "".join(PAGES.values())))
        found = re.findall(r"(mirror-bot|mirror\.py|cost\.py) (?!local)(.*)", examples)
        self.assertGreater(len(found), 40)
        for program, rest in found:
            with self.subTest(rest):
                invocation = Invocation(shlex.split(rest, comments=True))
                verb = (costs if program == "cost.py" else ours)[invocation.verb]
                for flag in ("--agent", "--model", "--provider", "--budget"):
                    invocation.take_flag(flag, verb)
                invocation.parse(verb.help, verb.arguments)

    def test_the_readme_lists_every_page(self):
        for path in ROOT.glob("docs/*.md"):
            self.assertIn(f"(docs/{path.name})", PAGES[ROOT / "README.md"])

    def test_every_link_leads_to_a_file_and_a_heading(self):
        for path, text in PAGES.items():
            for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
                destination = (path.parent / target).resolve() if target else path
                self.assertTrue(destination.exists(), (path, target))
                headings = re.findall(r"(?m)^#+ (.*)", PAGES.get(destination, ""))
                self.assertIn(
                    anchor,
                    ["", *(re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings)],
                    path,
                )

    def test_every_path_that_is_named_exists(self):
        for path, text in PAGES.items():
            for named in re.findall(r"\b(?:examples|scripts|tests|layers|mirrorbot)/[\w/.]*\w", text):
                self.assertTrue((ROOT / named).exists(), (path, named))


class Examples(Case):
    def test_the_tutorials_command(self):
        self.add_layer(python_block("writing-a-layer.md"))
        self.assertIn("refunded 500", self.do({"cmd": "refund", "order": "A1", "cents": 500})["result"])

    def test_the_tutorials_layer(self):
        source = python_block("writing-a-layer.md", 1)
        self.assertLessEqual(len(source.splitlines()), 20)
        os.environ["MIRROR_LAYERS"] = str(self.write("battery.py", source))
        self.do(forward(3))
        self.propose(forward(3))
        self.assertEqual(self.model.last_view["battery"], 2)
        self.assert_fails(self.cli("approve"), 4, "battery is too low")
        self.assertEqual(self.ok("reset", "--json").json["battery"], 5)

    def test_the_tutorials_control(self):
        self.add_layer(python_block("writing-a-layer.md", 2))
        bot = self.bot()
        controls = bot.verbs()["charge"].controls
        self.assertEqual(
            [len(bot.read(controls)), bot.call("charge")["result"], bot.read(controls)], [1, "charged", []]
        )

    def test_the_gated_function(self):
        program = python_block("inbox.md").replace('"shop"', repr(str(self.home)))
        with mock.patch("builtins.print") as printed, ThreadPoolExecutor() as pool:
            pool.submit(exec, program, {})
            self.bot().approve(wait_for(lambda: self.bot().inbox()["inbox"])[0]["id"])
        printed.assert_called_once_with("refunded 500 cents of A1")

    def test_the_library_example(self):
        self.model.will_say(forward(2))
        with mock.patch("builtins.input", return_value="yes"):
            exec(python_block("library.md").replace('"robot"', repr(str(self.home))), {})
        self.assertEqual(self.pose(), (0, 2, "N"))
