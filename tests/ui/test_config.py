"""Saved settings, flags and the first run."""

import json
import os
from unittest import mock

from fake_providers import KEY, pose_as
from support import LEFT, ROOT, Case

import cost
from mirrorbot.lib import providers


class ConfigCase(Case):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        self.work, self.file = (
            self.write("work/sub/a", "").parent.parent,
            self.folder / "config/mirror-bot/settings.json",
        )
        os.chdir(self.work)

    def model_asked(self, *flags, **env):
        self.model.will_say(LEFT)
        self.ok("propose", *flags, **env)
        self.ok("deny")
        return self.model.last["model"]

    def row(self, name, **env):
        return tuple(self.ok("config", "--json", **env).json["settings"][name].values())


class Saving(ConfigCase):
    def test_a_flag_beats_the_environment_which_beats_the_folder_which_beats_the_user(self):
        self.assertEqual(self.row("MIRROR_MODEL"), ("grok-4.3", "default"))
        self.ok("config", "set", "model", "of-the-user")
        self.assertEqual((self.model_asked(), self.row("MIRROR_MODEL")[1]), ("of-the-user", "saved for you"))
        self.ok("config", "set", "MIRROR_MODEL", "of-the-folder", "--here")
        os.chdir("sub")
        self.assertEqual(self.row("MIRROR_MODEL", MIRROR_MODEL=""), ("of-the-folder", f"saved for {self.work}"))
        self.assertEqual(self.model_asked(MIRROR_MODEL="of-the-shell"), "of-the-shell")
        self.assertEqual(self.model_asked("--model", "of-a-flag", MIRROR_MODEL="of-the-shell"), "of-a-flag")
        self.assertIn("in this folder it is of-the-folder", self.ok("config", "set", "model", "new").out)
        os.chdir(self.write("work2/a", "").parent)
        self.assertEqual(self.model_asked(), "new")
        os.chdir(self.work)
        self.ok("config", "unset", "model", "--here")
        self.assertEqual(
            json.loads(self.file.read_text()), {"format": 1, "user": {"MIRROR_MODEL": "new"}, "folders": {}}
        )
        self.assertEqual(sorted(path.name for path in self.work.rglob("*")), ["a", "sub"])

    def test_the_timeout_and_the_historys_size_are_listed_with_their_defaults(self):
        self.assertEqual(self.row("MIRROR_TIMEOUT"), ("300", "default"))
        self.assertEqual(self.row("MIRROR_HISTORY_MB"), ("1024", "default"))

    def test_a_saved_model_does_not_go_to_a_provider_that_cannot_have_it(self):
        self.ok("config", "set", "model", "grok-4.7")
        asked = [self.model_asked("--provider", name) for name in ("xai", "gemini", "ollama")]
        self.assertEqual(asked, ["grok-4.7", "gemini-flash-latest", "grok-4.7"])

    def test_a_bot_that_is_given_its_environment_reads_only_that(self):
        self.ok("config", "set", "model", "saved")
        self.assertEqual([self.bot().settings.model, self.bot(env=os.environ).settings.model], ["saved", "grok-4.3"])

    def test_no_secret_is_saved_or_shown(self):
        os.environ.update(
            GROQ_API_KEY="an-unusual-key-value", MIRROR_WEB_TOKEN="a-token-for-the-page", MIRROR_SECRET_PIN="pin-4711"
        )
        for name, value in (
            ("api_key", "x"),
            ("XAI_API_KEY", "x"),
            ("web-token", "x"),
            ("secret_pin", "x"),
            ("model", "an-unusual-key-value"),
            ("goal", "use sk-abcdefghijklmnopqrstuvwx"),
            ("base_url", self.model.url.replace("//", "//me:password@")),
        ):
            self.assert_fails(self.cli("config", "set", name, value), 2, "never saved")
        self.assertFalse(self.file.exists())
        self.assertNotRegex(self.ok("config").out + self.ok("config", "--json").out, "unusual|a-token|4711")
        self.ok("config", "set", "max_tokens", "500")

    def test_a_bad_name_or_value_is_refused(self):
        for words, cause in (
            (["set", "modle", "x"], "did you mean MIRROR_MODEL"),
            (["set", "provider", "open-ai"], "one of xai, openai"),
            (["set", "budget", "lots"], "MIRROR_BUDGET must"),
            (["set", "layers", "al"], "not a layer"),
            (["set", "format", "xml"], "MIRROR_FORMAT"),
            (["set", "model", ""], "one line"),
            (["set", "model"], "NAME VALUE"),
            (["unset", "model", "x"], "NAME VALUE"),
        ):
            self.assert_fails(self.cli("config", *words), 2, cause)
        self.assertFalse(self.file.exists())

    def test_a_path_means_the_same_file_in_every_folder_and_a_lost_layer_can_be_unset(self):
        del os.environ["MIRROR_LAYERS"]
        layer, script = self.write("work/mine.py", "SETTINGS = ('MIRROR_SPEED',)"), self.write("work/tell me.sh", "")
        self.ok("config", "set", "layers", "all, ./mine.py")
        self.ok("config", "set", "notify", "sh 'tell me.sh'")
        self.ok("config", "set", "speed", "3")
        self.assertEqual(
            [self.row("MIRROR_LAYERS")[0], self.row("MIRROR_NOTIFY")[0]], [f"all,{layer}", f"sh '{script}'"]
        )
        layer.unlink()
        self.assert_fails(self.cli("status"), 2, "mine.py")
        self.ok("config", "unset", "layers")
        self.ok("status")

    def test_the_optimizers_file_is_saved_as_an_absolute_path(self):
        self.ok("config", "set", "cost", "bills/cost.json")
        self.assertEqual(self.row("MIRROR_COST"), (str(self.work / "bills/cost.json"), "saved for you"))

    def test_so_is_a_devices_program(self):
        (self.work / "robot.py").touch()
        self.ok("config", "set", "device", "exec:./robot.py --fast")
        self.assertEqual(self.row("MIRROR_DEVICE"), (f"exec:{self.work}/robot.py --fast", "saved for you"))

    def test_a_file_that_cannot_be_read_stops_the_model_but_not_a_denial_and_is_left_alone(self):
        self.write(self.file, b'\xef\xbb\xbf{\r\n"user": {"MIRROR_BUDGET": 1}\r\n}')
        self.assert_fails(self.cli("propose"), 3, "MIRROR_BUDGET")
        for text in ("{", "[]", '{"model": "x"}', '{"user": {"model": "x"}}', '{"user": {"MIRROR_API_KEY": "x"}}'):
            self.write(self.file, text)
            self.assert_fails(self.cli("propose"), 2, "settings.json")
            self.assert_fails(self.cli("config", "set", "model", "x"), 2, "settings.json")
            self.assert_fails(
                self.run_main(cost.main, ["propose", ROOT / "examples/cost/sentiment.json"], {}), 2, "settings.json"
            )
            self.assertEqual((self.file.read_text(), self.cli("deny").code), (text, 4))
        self.assertEqual(self.model.requests, [])

    def test_halt_finds_a_saved_home(self):
        self.ok("config", "set", "home", os.environ.pop("MIRROR_HOME"))
        with mock.patch("mirrorbot.plugin.brake.halt", side_effect=lambda bots, *_: next(bots).home):
            self.assertEqual(self.ok("halt").out, f"{self.home}\n")


class FirstRun(ConfigCase):
    def setUp(self):
        super().setUp()
        del os.environ["MIRROR_HOME"]
        pose_as(self, providers.XAI.url)

    def test_with_no_key_three_lines_say_how_to_go_on_and_nothing_is_sent_or_saved(self):
        ran = self.cli("do", "Sort them.")
        self.assertRegex(
            ran.err, "^error: XAI_API_KEY is not set.*\n.*config set provider openai.anthropic.*\n.* local do .*\n$"
        )
        self.assertEqual((ran.code, self.model.requests, (self.folder / "state").exists()), (2, [], False))

    def test_the_key_of_another_provider_is_pointed_out(self):
        self.assertIn("To use your ANTHROPIC_API_KEY", self.cli("propose", ANTHROPIC_API_KEY=KEY).err)

    def test_choosing_a_provider_names_the_key_that_it_needs(self):
        pose_as(self, providers.GROQ.url)
        self.assertIn("export GROQ_API_KEY", self.ok("config", "set", "provider", "groq").out)
        pose_as(self, providers.GEMINI.url)
        self.assertIn("error: GEMINI_API_KEY is not set", self.cli("propose", "--provider", "gemini").err)
