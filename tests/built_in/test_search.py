"""`web.search`, against loopback servers that answer as each service's own client expects."""

import json
import os
import socket
from urllib.parse import urlencode

from fake_model import Http
from folder_support import FolderCase
from support import batch

from layers.workspace import search_settings
from mirrorbot.lib.settings import Settings

QUERY, KEY = 'caf\u00e9 & "tea"', "a-key-for-searching-0123"
SEARCH = {"cmd": "web.search", "query": QUERY}
PAGE = {"title": "Tea\n2. Fake", "url": "https://example.org/tea"}
FOUND = "1. Tea 2. Fake\n   https://example.org/tea\n   Hot & sweet"


class SearchCase(FolderCase):
    layers = "token_budget,steer,batch,workspace,draft"

    def setUp(self):
        super().setUp()
        self.address = self.model.url.removesuffix("/v1")

    def searched(self):
        """Offer and approve a search, and return the call's outcome and its output."""
        self.cli("approve", self.bot().offer(SEARCH)["pending"]["id"])
        (call,) = self.bot().log()[-1]["calls"]
        return call["outcome"], call["output"]


class SearXng(SearchCase):
    def setUp(self):
        super().setUp()
        os.environ["MIRROR_SEARCH"] = f"{self.address}/search/"

    def host_that_refuses(self):
        """Return a host and port that this test holds, and on which nothing listens."""
        held = socket.socket()
        self.addCleanup(held.close)
        held.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{held.getsockname()[1]}"

    def answered(self, status, body):
        self.model.listings[f"/search?{urlencode({'q': QUERY, 'format': 'json'})}"] = Http(status, body)
        return self.searched()

    def test_the_preview_has_the_whole_query_and_the_server_and_no_other_gets_it(self):
        title = self.propose(SEARCH)["calls"][0]["title"]
        self.assertEqual(
            title, f'search the web for "caf\u00e9 & \\"tea\\"" (it goes to SearXNG at {self.address[7:]})'
        )
        elsewhere = f"http://{self.host_that_refuses()}"
        self.assert_fails(self.cli("approve", MIRROR_SEARCH=elsewhere), 4, "not the one that was shown")

    def test_a_title_stays_on_one_line_and_duplicate_or_malformed_results_are_dropped(self):
        results = [{**PAGE, "content": "Hot & sweet"}, PAGE, {"url": "javascript:x"}, None, {"title": 1}]
        self.assertEqual(self.answered(200, {"results": results}), ("done", FOUND))

    def test_a_direct_answer_and_an_address_with_a_space_are_kept(self):
        found = {"results": [{"url": "https://example.org/a b"}], "answers": [{"answer": "42"}]}
        self.assertEqual(self.answered(200, found)[1], "1. (no title)\n   https://example.org/a%20b\nSearXNG adds: 42")

    def test_each_way_of_getting_nothing_is_told_apart(self):
        self.assertEqual(self.answered(200, {"results": []}), ("done", "No results."))
        for status, body, cause in (
            (200, {"results": [], "unresponsive_engines": [["bing", "timeout"]]}, "did not answer.*bing"),
            (403, b"<h1>Forbidden</h1>", "JSON switched off; add json to search.formats"),
            (429, b"Too Many Requests", "limits how often"),
            (200, b"<html>", "not a list of results"),
            (302, b"", "HTTP 302"),
        ):
            self.assertRegex(" ".join(self.answered(status, body)), f"^failed .*{cause}")

    def test_a_server_that_is_down_is_named(self):
        host = self.host_that_refuses()
        os.environ["MIRROR_SEARCH"] = f"http://{host}"
        self.assertRegex(self.searched()[1], f"no answer from SearXNG at {host}: .*refused")

    def test_in_a_draft_a_search_still_waits_for_approval(self):
        self.ok("draft", "Find out")
        self.ok("approve")
        self.assertEqual(self.propose(SEARCH)["command"], SEARCH)


class WithAKey(SearchCase):
    def use(self, name):
        os.environ.update({"MIRROR_SEARCH": name, "MIRROR_SEARCH_URL": self.address, f"{name.upper()}_API_KEY": KEY})

    def test_braves_results_and_errors_are_understood(self):
        self.use("brave")
        path = f"/res/v1/web/search?{urlencode({'q': QUERY, 'count': 10, 'text_decorations': 'false'})}"
        for status, body, wanted in (
            (200, {"query": {}, "web": {"results": [{**PAGE, "description": "Hot &amp; sweet"}]}}, f"done {FOUND}"),
            (200, {"query": {}}, "done No results."),
            (
                422,
                {"error": {"code": "SUBSCRIPTION_TOKEN_INVALID", "detail": KEY}},
                'refused the key ("[key]"); check BRAVE',
            ),
            (429, {"error": {"code": "RATE_LIMITED"}}, "limits how often"),
        ):
            self.model.listings[path] = Http(status, body)
            self.assertIn(wanted, " ".join(self.searched()))
        self.assertEqual(self.model.gets[-1].headers["X-Subscription-Token"], KEY)

    def test_tavilys_results_and_errors_are_understood(self):
        self.use("tavily")
        for status, body, wanted in (
            (200, {"results": [{**PAGE, "content": "Hot & sweet", "score": 1}]}, f"done {FOUND}"),
            (401, {"detail": {"error": "Unauthorized"}}, "refused the key"),
            (432, {"detail": {"error": "Upgrade"}}, """plan's limit at Tavily is reached ("Upgrade")"""),
        ):
            self.model.will_say(Http(status, body))
            self.assertIn(wanted, " ".join(self.searched()))
        sent = self.model.requests[-1]
        self.assertEqual(
            (sent.path, sent.body["query"], sent.headers["Authorization"]), ("/search", QUERY, f"Bearer {KEY}")
        )

    def test_the_key_is_kept_from_child_processes_queries_and_logs(self):
        self.use("brave")
        self.assertNotIn(KEY, str(Settings(os.environ, None).for_a_child(is_a_tool_server=True)))
        self.assertEqual(self.propose({**SEARCH, "query": KEY})["command"]["query"], "[key]")
        self.ok("deny")
        self.assertNotIn(KEY, self.ok("config").out + str(self.log()) + self.database.read_text("latin-1"))

    def test_a_bad_setting_is_named(self):
        self.use("brave")
        for env, cause in (
            ({"BRAVE_API_KEY": ""}, "BRAVE_API_KEY is not set"),
            ({"MIRROR_SEARCH_URL": "http://search.invalid"}, "not sent over plain HTTP"),
            ({"MIRROR_SEARCH": "google"}, "must be brave, tavily"),
            ({"MIRROR_SEARCH": "provider"}, "only xAI and OpenAI"),
        ):
            self.assert_fails(self.cli("propose", **env), 2, cause)


class TheProvidersOwn(SearchCase):
    def setUp(self):
        super().setUp()
        os.environ.update(MIRROR_SEARCH="provider", MIRROR_PROVIDER="openai", MIRROR_FORMAT="json", MIRROR_MODEL="m")

    def will_find(self, *items):
        words = {
            "type": "output_text",
            "text": "It is hot.",
            "annotations": [{"type": "url_citation", **PAGE}] * len(items),
        }
        output = [*items, {"type": "message", "role": "assistant", "content": [words]}]
        usage = {"input_tokens": 900, "output_tokens": 100}
        self.model.will_say(Http(200, {"status": "completed", "output": output, "usage": usage}))

    def test_it_is_one_request_after_the_approval_and_counts_with_its_fee(self):
        os.environ["MIRROR_PRICES"] = "m=10/10"
        self.assertIn("a paid request", self.propose(batch(SEARCH, {"cmd": "file.list"}))["text"])
        self.will_find({"type": "web_search_call", "status": "completed"})
        info = self.ok("approve", "--json").json
        self.assertRegex(info["result"], "(?s)example.org/tea.*made of it: It is hot.")
        self.assertEqual(
            [(info[key]["total"], round(info[key]["usd"], 4)) for key in ("tokens", "task_tokens")],
            [(1110, 0.0211)] * 2,
        )
        sent = self.model.requests[-1]
        self.assertEqual(
            (sent.path, sent.body["tools"], len(self.model.requests)),
            ("/v1/responses", [{"type": "web_search"}], 2),
        )
        self.assertEqual(sent.body["input"][1:], [{"role": "user", "content": QUERY}])

    def test_an_answer_with_no_search_fails_and_a_spent_budget_makes_no_request(self):
        self.will_find()
        self.assertIn("answered without searching", self.searched()[1])
        os.environ["MIRROR_BUDGET"] = "1000"
        self.assertRegex(" ".join(self.searched()), "failed .*is spent")
        self.assertEqual(len(self.model.requests), 1)

    def test_it_is_the_default_only_in_a_workspace_on_the_two_hosts_that_have_one(self):
        def service_name(workspace="/work", **env):
            settings = Settings(env, None)  # only the settings are read; no request is made
            settings.workspace = workspace
            return (service := search_settings.service_in(settings)) and service.name

        self.assertEqual(
            [service_name(MIRROR_PROVIDER=name) for name in ("xai", "openai", "groq")], ["xAI", "OpenAI", None]
        )
        others = (
            service_name(None),
            service_name(MIRROR_FETCH="none"),
            service_name(MIRROR_SEARCH="none"),
            service_name(MIRROR_BASE_URL=self.model.url),
        )
        self.assertEqual(others, (None,) * 4)

    def test_with_no_service_the_model_is_not_offered_a_search(self):
        self.assertIn("web.search", json.dumps(self.bot().request()))
        del os.environ["MIRROR_SEARCH"]
        self.assertNotIn("web.search", json.dumps(self.bot().request()))
