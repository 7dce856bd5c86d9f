"""The base of the tests of native tool calls."""

from fake_providers import Says, WithProviders
from shop import ShopCase

ONE_FOR_EACH_ROUTE = ("openai", "anthropic", "gemini")


def noting(*texts, text=""):
    """A reply that calls `note` once for each of the texts."""
    return Says(text, tuple(("note", {"text": each}) for each in texts))


class WithGrowingRequests(WithProviders):
    def assert_only_appended(self, but_at=()):
        """Each request begins with the one before, as a prompt cache needs, except those numbered in `but_at`."""
        self.assertGreater(len(self.model.requests), 1)
        for number in range(1, len(self.model.requests)):
            earlier, later = (self.model.requests[at].body for at in (number - 1, number))
            self.assertEqual(
                [later.get(key) for key in ("system", "tools")], [earlier.get(key) for key in ("system", "tools")]
            )
            before = self.sent(number - 1)
            self.assertEqual(self.sent(number)[: len(before)] == before, number not in but_at, number)


class NativeCase(WithGrowingRequests, ShopCase):
    def with_each(self, names=ONE_FOR_EACH_ROUTE):
        """Switch to each provider in turn, with a new task and no recorded requests."""
        for name in names:
            self.use(name)
            self.ok("task", "Keep the books.")
            self.model.requests.clear()
            yield name
