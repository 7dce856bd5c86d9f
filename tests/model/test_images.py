"""Images in a call's output or in a message reach the model, or it is told why not."""

import json
import os

from fake_providers import PNG, Says, calls

from model.native_support import ONE_FOR_EACH_ROUTE, NativeCase, noting

CAMERA = f"""
    from mirrorbot import command

    @command(effect="reads")
    def photo(size: int = 0) -> bytes:
        "Take a photo."
        return {PNG!r} + bytes(size)
"""


class Images(NativeCase):
    def setUp(self):
        super().setUp()
        self.add_layer(CAMERA, "camera")

    def test_each_route_gets_an_image_where_its_api_expects_it(self):
        places = {
            "openai": lambda sent: sent[-2]["output"][1]["image_url"],
            "anthropic": lambda sent: sent[-2][1]["content"][1]["source"]["media_type"],
            "gemini": lambda sent: sent[-1]["content"][1]["image_url"]["url"],
        }
        for name in self.with_each():
            self.does(calls(("photo", {}), ("note", {"text": "a"})))
            self.does(noting("b"))
            self.assertIn("image/png", places[name](self.sent()))
            self.proposes(noting("c"))
            self.assert_only_appended()

    def test_a_failed_call_may_have_an_image(self):
        self.add_layer(
            "from mirrorbot import Command, Result\n"
            f"def _run(s, command): return s.with_images(Result('failed', 'see'), [{PNG!r}])\n"
            "def commands(table, s): return {**table, 'shot': Command('fails', run=_run)}"
        )
        self.use("anthropic")
        self.does(calls(("shot", {})))
        self.proposes(noting("a"))
        self.assertEqual([block["type"] for block in self.sent()[-1][1]["content"]], ["text", "image"])

    def test_an_image_is_also_sent_without_native_calls(self):
        self.do({"cmd": "photo"})
        self.assertEqual([part["type"] for part in self.past()[-1]], ["text", "image_url"])

    def test_a_model_that_refuses_images_gets_a_note_and_the_person_a_warning(self):
        for name in self.with_each(("deepseek", *ONE_FOR_EACH_ROUTE)):
            self.provider.sees_images = False
            self.does(calls(("photo", {})))
            self.assertRegex(self.says(noting("a")).err, "^warning: .* image")
            self.ok("approve")
            self.assertEqual(self.says(noting("b")).err, "")
            self.assertEqual(len(self.model.requests), 3 if name == "deepseek" else 4)
            self.assertIn("you cannot see this image", json.dumps(self.model.last))

    def test_images_that_are_too_large_too_many_or_redacted_are_not_sent(self):
        self.use("openai")
        self.does(calls(("photo", {"size": 4_000_000})))
        self.assertIn("over 3.75 MB", self.says(calls(*[("photo", {"size": each}) for each in range(25)])).err)
        self.ok("approve")
        self.assertEqual(json.dumps(self.bot().request()).count("data:image/png"), 20)
        self.add_layer("import json\ndef view(v, s): return json.loads(json.dumps(v).replace('PNG', '?'))", "hiding")
        self.assertNotIn("data:image", json.dumps(self.bot().request()))

    def test_an_image_included_in_a_prompt_goes_over_each_route(self):
        os.environ["MIRROR_LAYERS"] = "each"
        picture = self.write("a.png", PNG)
        for name, route in (("openai", "responses"), ("anthropic", "messages"), ("gemini", "chat")):
            self.use(name)
            self.provider.script.append(Says("A dot."))
            ran = self.ok("prompt", "What is it?", "--include", picture, "--mode", "assistant", MIRROR_API=route)
            self.assertEqual((ran.out, json.dumps(self.model.last).count("image/png")), ("A dot.\n", 1))
            self.assertNotIn("cache", json.dumps(self.model.last))  # writing to a cache costs more, and nothing follows
