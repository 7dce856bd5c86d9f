"""Usage, flags, settings and the shape of `--json`."""

from support import LEFT, Case

from mirrorbot import __version__


class CommandLine(Case):
    def test_without_a_verb_it_lists_the_layers_and_the_verbs(self):
        out = self.ok().out
        for word in ("layers: none", "propose", "approve", "deny", "status", "resolve", "reset"):
            self.assertIn(word, out)

    def test_version_and_help(self):
        self.assertEqual(self.ok("--version").out, f"mirror-bot {__version__}\n")
        self.assertIn("--reason", self.ok("deny", "--help").out)

    def test_bad_usage(self):
        self.assert_fails(self.cli("aprove"), 2, "did you mean approve")
        self.assert_fails(self.cli("reset", "--home", ""), 2, "--home is empty")
        self.assert_fails(self.cli("approve", "--yes"), 2, "--yes")
        self.assert_fails(self.cli("--json", "status"), 2, "after the verb")

    def test_json_has_one_shape_also_on_failure(self):
        core = {"position", "heading", "layers", "running", "unknown", "pending", "last"}
        self.assertEqual(self.status().keys(), core | {"result"})
        for arguments in (["approve"], ["propose"], ["nonsense"], ["resolve"]):
            self.assertEqual(self.cli(*arguments, "--json").json.keys(), core | {"error"})
        (self.home / "state.json").write_text("{")
        self.assertEqual(self.cli("status", "--json").json.keys(), {"error"})

    def test_home_flag_wins_and_reading_creates_nothing(self):
        other = self.folder / "new" / "robot"
        self.ok("status", "--home", other)
        self.assert_fails(self.cli("approve", f"--home={other}"), 4, str(other))
        self.assertFalse(other.exists())
        self.model.will_say(LEFT)
        self.ok("propose", "--home", other)
        self.assertEqual((self.files(), (other / "state.json").exists()), ({}, True))

    def test_debug_brings_the_traceback_back(self):
        self.assertIn("Traceback", self.cli("approve", MIRROR_DEBUG="1").err)

    def test_bad_settings_are_named_before_any_call(self):
        for name, value in (
            ("MIRROR_TIMEOUT", "soon"),
            ("MIRROR_TIMEOUT", "inf"),
            ("MIRROR_TTL", "-1"),
            ("MIRROR_TEMPERATURE", "nan"),
            ("MIRROR_FORMAT", "yaml"),
        ):
            self.assert_fails(self.cli("propose", **{name: value}), 2, name, value)
        self.assertEqual(self.model.requests, [])

    def test_quotes_spaces_and_case_in_settings_are_tolerated(self):
        self.propose(
            LEFT, MIRROR_MODEL=' "grok-4.7"\r\n', MIRROR_LAYERS=" None ,", MIRROR_TTL="", MIRROR_GOAL="'Dance'"
        )
        self.assertEqual(self.model.last["model"], "grok-4.7")
        self.assertTrue(self.model.last_prompt.endswith("Task: Dance"))

    def test_a_setting_that_no_layer_reads_is_a_warning_and_such_a_limit_is_an_error(self):
        self.assertIn("did you mean MIRROR_MODEL", self.ok("status", MIRROR_MODLE="x").err)
        for name in ("MIRROR_BUDGET", "MIRROR_MAP", "MIRROR_DEVICE", "MIRROR_BUGDET", "MIRROR_MAPS"):
            self.assert_fails(self.cli("propose", **{name: "1"}), 2, name)
        self.assertEqual(self.model.requests, [])
