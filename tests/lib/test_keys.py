"""API keys are masked in text, and kept from child processes."""

from support import Case

from mirrorbot.lib.keys import Keys
from mirrorbot.lib.settings import Settings


class Masking(Case):
    def test_every_key_is_masked_and_only_a_tool_server_may_get_that_of_another_provider(self):
        plain = {"MIRROR_BASE_URL": self.model.url, "MIRROR_PROVIDER": "groq"}
        settings = Settings({**plain, "GROQ_API_KEY": "groq-0123456", "OPENAI_API_KEY": "openai-0123456"})
        self.assertEqual(settings.keys.scrub("groq-0123456 openai-0123456"), "[key] [key]")
        self.assertEqual(list(settings.for_a_child()), list(plain))
        self.assertEqual(list(settings.for_a_child(is_a_tool_server=True)), [*plain, "OPENAI_API_KEY"])

    def test_streamed_text_never_shows_part_of_a_key_whose_last_letter_is_its_first(self):
        keys, text = Keys(["secret-keys"]), "use secret-keyse now."
        shown = {keys.scrub_so_far(text[:end]) for end in range(len("use "), len(text) + 1)}
        self.assertEqual([each for each in shown if not "use [key]e now.".startswith(each)], [])
        self.assertIn("use [key]e now.", shown)
