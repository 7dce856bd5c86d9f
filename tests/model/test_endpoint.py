"""Which server is asked, and which API key it may be given."""

import os

from fake_providers import pose_as
from support import Case

from mirrorbot.lib import providers
from mirrorbot.lib.errors import BadInput
from mirrorbot.lib.settings import Settings
from mirrorbot.model.endpoint import Endpoint

KEY = "xai-0123456789abcdef"
XAI, OPENAI, GROQ = "https://api.x.ai/v1", "https://api.openai.com/v1", "https://api.groq.com/openai/v1"
OLLAMA = "http://127.0.0.1:11434/v1"


class Addresses(Case):
    def test_the_default_is_xai_and_a_named_provider_has_its_own_address(self):
        found = [providers.choose(name, None).url for name in (None, "openai", "groq", "ollama")]
        self.assertEqual(found, [XAI, OPENAI, GROQ, OLLAMA])

    def test_a_malformed_base_url_is_refused_and_not_echoed(self):
        url = self.model.url
        for bad in (
            url.replace("http", "file"),
            url.replace("//", f"//a:{KEY}@"),
            url.replace("/v1", "x/v1"),
            "http://[",
            KEY,
        ):
            with self.subTest(bad):
                with self.assertRaisesRegex(BadInput, "MIRROR_BASE_URL must look like") as caught:
                    Endpoint(Settings({**os.environ, "MIRROR_BASE_URL": bad}))
                self.assertNotIn(KEY, str(caught.exception))


class Keys(Case):
    def key_for(self, address, **env):
        pose_as(self, address)
        return Endpoint(Settings({**os.environ, **env})).key()

    def test_xais_key_goes_only_to_xai_or_to_loopback(self):
        for address in (XAI, "https://us.api.x.ai/v1", "http://localhost:1/v1", "http://[::1]:1/v1"):
            self.assertEqual(self.key_for(address, XAI_API_KEY=KEY), KEY)
            self.assertEqual(self.key_for(address, XAI_API_KEY=KEY, MIRROR_API_KEY="mine"), "mine")
        for address in ("https://api.x.ai.example/v1", "https://notx.ai/v1", "http://127.0.0.1.example/v1"):
            self.assertIsNone(self.key_for(address, XAI_API_KEY=KEY))

    def test_another_providers_key_goes_only_to_it_or_to_loopback(self):
        os.environ.update(OPENAI_API_KEY="openai", XAI_API_KEY="xai")
        self.assertEqual(self.key_for(OPENAI), "openai")
        for address, key in ((OPENAI, "openai"), (self.model.url, "openai"), ("https://gateway.example/v1", None)):
            self.assertEqual(self.key_for(address, MIRROR_PROVIDER="openai"), key)
        self.assertIsNone(self.key_for(OLLAMA, MIRROR_PROVIDER="ollama"))

    def test_a_named_provider_gets_the_general_key_only_if_it_could_be_its_own(self):
        os.environ.update(OPENAI_API_KEY="openai", XAI_API_KEY="xai")
        self.assertEqual(self.key_for(OPENAI, MIRROR_PROVIDER="openai", MIRROR_API_KEY="for-another-server"), "openai")
        self.assertEqual(self.key_for(GROQ, MIRROR_PROVIDER="groq", MIRROR_API_KEY="gsk_1"), "gsk_1")
        with self.assertRaisesRegex(BadInput, "GROQ_API_KEY is not set"):
            self.key_for(GROQ, MIRROR_PROVIDER="groq", MIRROR_API_KEY="xai-1")

    def test_an_unsafe_or_broken_setup_is_refused_without_showing_the_key(self):
        for address, env, cause in (
            (XAI, {}, "XAI_API_KEY is not set"),
            ("http://api.x.ai/v1", {"XAI_API_KEY": KEY}, "plain HTTP"),
            ("http://box.example/v1", {"MIRROR_API_KEY": KEY}, "plain HTTP"),
            (XAI, {"XAI_API_KEY": KEY + "\u200b"}, "invisible"),
            (GROQ, {"MIRROR_PROVIDER": "openai"}, "is OpenAI, but MIRROR_BASE_URL is an address of Groq"),
        ):
            with self.subTest(cause, address=address):
                with self.assertRaisesRegex(BadInput, cause) as caught:
                    self.key_for(address, **env)
                self.assertNotIn(KEY, str(caught.exception))
