"""What users rely on. Things may be added to these lists; nothing may leave them or change."""

import inspect
import json
import os
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from support import LEFT, Case

from bot import ALL_LAYERS, Bot
from layers.web import api
from mirrorbot.lib import errors
from mirrorbot.lib.providers import KEY_VARIABLES
from mirrorbot.lib.settings import CORE_SETTINGS
from mirrorbot.plugin.hooks import HOOKS
from mirrorbot.ui import core_verbs

HOMES = sorted((Path(__file__).parent / "homes").glob("v*"))
VERBS = """propose; approve id; deny id --reason; status; resolve outcome --at; reset; functions --forget; look;
    cost-approve id; cost-deny id; say text; edit command --id; task text --clear; drive;
    serve --port --host --allow-host; tools --trust; halt"""
COST_VERBS = """propose file --inputs --model --pick --samples --min-agreement --search --max-calls --jobs;
    approve id; deny id; status"""
SETTINGS = """BASE_URL API_KEY MODEL GOAL LAYERS HOME FORMAT REASONING TEMPERATURE TIMEOUT TTL DEBUG MAP BUDGET
    MAX_TOKENS COST COST_MODELS COST_PRICES WEB_TOKEN MCP TOOL_TIMEOUT DEVICE DEVICE_TIMEOUT"""
HOOK_LIST = """fresh notify s; commands pipeline table s; compact first; sys collect s compact;
    goal pipeline g s compact; view pipeline v s; echo pipeline text; person_wrote notify s text;
    before_ask notify s tag; body pipeline b; usage notify s u tag; parse_name first c; check veto s d;
    define first s name; hold pipeline item s; recheck veto s item; approve_define first s d; run first s d;
    inside veto x y; step first s d; after_run notify s d before; result pipeline r s d; after_approve notify s;
    goal_extra collect s; after_deny notify s d reason; status pipeline info s; cli collect; close notify s"""
METHODS = """__init__ home env warn via; propose; approve id; deny id reason; status; resolve outcome at id; reset;
    request; scene; verbs; call verb; read look; update change; offer command replaces; decisions count; layer name;
    stay; close"""
CONTEXT = """state settings memo scratch item trail robot ask log outside collect keep pose table preview echo tell warn
    reach_goal outcome went_outside units_done layer_names task lasting end_after_this_unit until_item_ends
    call inside layers told commit acting_for"""
ROUTES = """propose; approve id; deny id; resolve id outcome; say text; task text; edit id command; halt;
    cost-approve id; cost-deny id"""


def entries(text):
    return [entry.split() for entry in text.split(";")]


class Surface(Case):
    layers = "all"

    def assert_starts_as_pinned(self, pinned, actual):
        for name, *words in entries(pinned):
            self.assertEqual(list(actual[name])[: len(words)], words, name)

    def test_verbs_and_flags(self):
        verbs = {**core_verbs.declared(self.bot().settings, ()), **self.bot().verbs()}
        self.assert_starts_as_pinned(VERBS, {name: verb.arguments for name, verb in verbs.items()})
        cost_verbs = self.bot().layer("api_cost").optimizer().declared()
        self.assert_starts_as_pinned(COST_VERBS, {verb.name: verb.arguments for verb in cost_verbs})

    def test_settings(self):
        declared = {
            *KEY_VARIABLES,
            *CORE_SETTINGS,
            *self.bot().read(lambda s: [name for each in s.layers for name in each.settings]),
        }
        self.assertLessEqual({"XAI_API_KEY", *(f"MIRROR_{name}" for name in SETTINGS.split())}, declared)

    def test_the_order_of_the_layers(self):
        self.assertEqual(
            " ".join(ALL_LAYERS[:9]), "functions hidden_grid token_budget stuck_fix api_cost steer web tools device"
        )

    def test_hooks(self):
        for name, rule, *arguments in entries(HOOK_LIST):
            self.assertEqual((HOOKS[name].rule, list(HOOKS[name].arguments)), (rule, arguments))

    def test_the_context_that_hooks_get(self):
        self.assertLessEqual(set(CONTEXT.split()), set(self.bot().read(dir)))

    def test_the_methods_of_bot(self):
        methods = inspect.getmembers(Bot, inspect.isfunction)
        self.assert_starts_as_pinned(
            METHODS, {name: list(inspect.signature(each).parameters)[1:] for name, each in methods}
        )

    def test_the_routes_of_the_page(self):
        actions = api.Api(self.bot()).actions
        for name, *required in entries(ROUTES):
            self.assertEqual(list(actions[name].required), required)

    def test_exit_codes(self):
        names = ("Failed", "BadInput", "Refused", "GateClosed", "OutcomeUnknown", "Interrupted")
        self.assertEqual([getattr(errors, name).exit_code for name in names], [1, 2, 3, 4, 5, 130])

    def test_json_keys(self):
        self.propose(LEFT)
        info = self.status()
        for part, keys in (
            (info, "position heading layers running unknown pending result visited goal_reached tokens budget"),
            (info, "cost task plan question unsent"),
            (info["pending"], "id command steps text layers via at tokens"),
            (info["tokens"], "prompt completion reasoning total usd incomplete"),
            (info["cost"], "pending spent"),
            (self.bot().scene(), "position heading window open visited path end"),
        ):
            self.assertLessEqual(set(keys.split()), part.keys())


class OldHomes(Case):
    """tests/homes holds a home written by each tag; scripts/record_homes.py makes them."""

    def test_each_opens_without_loss_and_its_pending_item_can_be_approved(self):
        self.assertGreaterEqual(len(HOMES), 10)
        for fixture in HOMES:
            with self.subTest(tag=fixture.name):
                self.new_home()
                shutil.copytree(fixture, self.home, dirs_exist_ok=True)
                if has_a_database := (dump := self.home / "mirror.sql").exists():
                    self.database.parent.mkdir()
                    with closing(sqlite3.connect(self.database)) as db:
                        db.executescript(dump.read_text())
                self.check(json.loads((fixture / "status.json").read_text()), is_migrated=not has_a_database)

    def check(self, then, is_migrated):
        os.environ["MIRROR_LAYERS"] = ",".join(then["layers"]) or "none"
        state, log, files = self.state(), self.log(), self.files()
        now = self.status()
        self.assertEqual(now["pending"]["calls"][0]["command"], then["pending"]["command"])
        now["pending"] = {key: now["pending"][key] for key in then["pending"] if not key.startswith("mirror.")}
        then["pending"].pop("mirror.newest_layer", None)
        self.assertEqual({key: now[key] for key in then}, then)
        self.assertEqual(self.ok("approve", then["pending"]["id"], "--json").json["position"], [2, 2])
        lost = {key for key in state.keys() - self.state().keys() if not key.startswith("mirror.")} - {"log_tail"}
        self.assertEqual((self.log()[: len(log)], lost), (log, set()))
        if is_migrated:
            self.assertEqual(json.loads((self.home / ".mirror/format-1-state.json").read_text()), state)
        os.environ["MIRROR_LAYERS"] = "all"
        self.assertEqual(self.do({"cmd": "about_turn"} if "functions.json" in files else LEFT)["position"], [2, 2])
        for name in files.keys() - {"state.json", "driver.log", ".mirror-spent"}:
            self.assertEqual(self.files()[name], files[name])
