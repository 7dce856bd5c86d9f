"""`doctor` finds what is wrong with a setup, and says how to fix it."""

import os

from fake_model import Http
from fake_providers import KEY, WithProviders, calls


class Doctor(WithProviders):
    layers = "all"

    def setUp(self):
        super().setUp()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.write("work/a", "").parent)
        os.environ["MIRROR_RUN"] = "none"
        self.use("anthropic")
        self.model.listings["/v1/models"] = Http(200, {"data": [{"id": "claude-sonnet-5-5"}]})

    def problems(self, *flags, **env):
        ran = self.cli("doctor", "--json", *flags, **env)
        found = {
            each["name"]: f"{each['text']}; {each['remedy']}" for each in ran.json["checks"] if each["is_a_problem"]
        }
        self.assertEqual(ran.code, 1 if found else 0)
        return found

    def test_only_with_its_flag_does_it_make_a_call_and_that_is_counted(self):
        self.assertEqual((self.problems(), self.model.requests), ({}, []))
        self.provider.script.append(calls(("ready", {})))
        self.assertRegex(
            self.ok("doctor", "--call", MIRROR_PRICES="claude-sonnet-5-5=1/1").out,
            r"ok +call .*9100 tokens, cost \$0.0091",
        )
        self.assertEqual((self.status()["tokens"]["total"], self.status()["pending"]), (9100, None))

    def test_a_model_that_is_not_listed_is_no_problem_if_it_answers_the_call(self):
        self.provider.script.append(calls(("ready", {})))
        self.assertEqual((self.problems("--call", "--model", "an-alias"), self.model.last["model"]), ({}, "an-alias"))

    def test_each_problem_comes_with_its_fix(self):
        self.assertIn("config set model", self.problems("--model", "claude-sonet")["model"])
        self.assertIn("MIRROR_PROVIDER must be one of", self.problems(MIRROR_PROVIDER="mine")["provider"])
        self.assertIn("apt install chromium", self.problems(MIRROR_BROWSER="on", PATH="/nowhere")["browser"])
        self.assertRegex(self.problems(MIRROR_RUN="", PATH="/nowhere")["sandbox"], "bubblewrap|needs Linux")
        self.assertIn("on, off", self.problems(MIRROR_RUN="", MIRROR_SANDBOX="of")["workspace"])
        self.assertIn("config set prices", self.problems("--budget", "1usd")["settings"])
        self.provider.script.append(Http(402, {"error": "no credits left"}))
        self.assertIn("add credit", self.problems("--call")["call"])
        self.model.listings["/v1/models"] = Http(401, {"error": f"invalid x-api-key {KEY}"})
        self.assertRegex(self.problems("--call")["key"], r"\[key\].*check ANTHROPIC_API_KEY")
        self.assertEqual(len(self.model.requests), 1)
