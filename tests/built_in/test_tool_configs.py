"""The entries of an MCP config: variables, env files, secrets and trust."""

import json
import os

from built_in.test_tools import ToolsCase, write

from layers.tools import config, expanding, trust


class Entries(ToolsCase):
    def entry(self, *arguments, **more):
        return self.server_entry(args=[*self.server_arguments(), *arguments], **more)

    def use(self, entry, file="home/mcp.json"):
        os.environ["MIRROR_MCP"] = str(self.write(file, json.dumps({"servers": {"fs": entry}})))

    def last_start(self):
        """Return the arguments, environment and folder with which the server was last started."""
        return self.noted("starts")[-1]

    def test_variables_are_expanded_in_every_editors_syntax(self):
        os.environ.update(TOKEN="t0p-s3cret-value", DISPLAY=":7", UNRELATED="x")
        words = ["${env:TOKEN}", "${TOKEN}", "$TOKEN", "${NONE:-else}", "${NONE}", "${env:NONE}", "pa$word", "${OWN}"]
        self.write("project/.env", '\ufeff# note\r\nexport FROM_FILE="a b" # why\r\nPORT=1\r\n')
        self.use(
            self.entry(
                *words,
                "${workspaceFolder}/docs",
                envFile=".env",
                env={"PORT": 80.5, "GONE": None, "OWN": "${userHome}"},
            ),
            "project/.vscode/mcp.json",
        )
        shown = self.ok("tools", "--trust")
        listing = self.ok("tools")
        started, project = self.last_start(), str(self.folder / "project")
        self.assertEqual(
            started["args"], [*["t0p-s3cret-value"] * 3, "else", "${NONE}", "", "pa$word", "${OWN}", f"{project}/docs"]
        )
        names = ("FROM_FILE", "PORT", "GONE", "OWN", "DISPLAY", "UNRELATED")
        self.assertEqual(
            [started["cwd"], *map(started["env"].get, names)],
            [project, "a b", "80.5", None, os.environ["HOME"], ":7", None],
        )
        for line in (
            "reads your variable TOKEN, for its command line",
            f"{project}/.env, for its variables FROM_FILE, PORT",
        ):
            self.assertIn(line, shown.out)
        self.assertIn("NONE is not set", shown.err)
        self.assertNotIn("s3cret", shown.out + listing.out)

    def test_a_changed_file_needs_fresh_trust_and_a_changed_variable_does_not(self):
        self.write("home/.env", "A=1")
        self.use(self.entry("${env:TOKEN}", envFile=".env"))
        self.ok("tools", "--trust")
        self.assertNotIn("not trusted", self.ok("tools", TOKEN="new").out)
        self.write("home/.env", "A=2")
        self.assert_fails(self.cli("propose"), 2, "new or changed")

    def test_an_entry_that_gains_an_env_file_needs_fresh_trust(self):
        self.configure()
        self.write("home/.env", "DATABASE=staging")
        self.configure(trusted=False, envFile=".env")
        self.assert_fails(self.cli("propose"), 2, "new or changed")

    def test_empty_values_numbers_and_null_are_read_as_they_are_meant(self):
        self.write("home/.env", "REGION=   # leave it empty\nCOLOUR=#fff\nNOTE= 'a # b' # c")
        self.configure(args=[*self.server_arguments(), 0.5, True], envFile=".env", disabled=None)
        (config := self.home / "mcp.json").write_text(config.read_text().replace("0.5", "3.10"))
        self.ok("tools", "--trust")
        self.ok("tools")
        self.assertEqual(self.last_start()["args"], ["3.10", "true"])
        self.assertEqual([*map(self.last_start()["env"].get, ("REGION", "COLOUR", "NOTE"))], ["", "#fff", "a # b"])

    def test_doctor_looks_for_a_program_with_a_hyphen_or_a_dot(self):
        self.configure(trusted=False, command="mcp-server.absent")
        self.assertIn("needs mcp-server.absent", self.cli("doctor").out)

    def test_the_calls_of_a_server_named_browser_can_be_saved_as_a_flow(self):
        self.write("outside/tools.json", json.dumps([{"name": "type", "inputSchema": {"type": "object"}}]))
        self.write("home/mcp.json", json.dumps({"servers": {"browser": self.server_entry(allow=["type"])}}))
        self.ok("tools", "--trust")
        self.do({"cmd": "browser.type", "args": {}})
        self.ok("flow", "save", "note")
        self.ok("flow", "run", "note", "--execute")

    def test_the_models_key_is_never_expanded(self):
        os.environ.update(XAI_API_KEY="xai-0123456789", COPY="xai-0123456789", MIRROR_WEB_TOKEN="web-token")
        self.write("home/.env", "B=xai-0123456789")
        self.use(self.entry("${XAI_API_KEY}", "${env:COPY}", env={"A": "$MIRROR_WEB_TOKEN"}, envFile=".env"))
        self.assertIn("XAI_API_KEY holds a key", self.ok("tools", "--trust").err)
        self.ok("tools")
        self.assertNotRegex(json.dumps(self.last_start()), "xai-0123|web-token")

    def test_trust_from_version_0_9_1_covers_the_entry_only_as_typed(self):
        os.environ["TOKEN"] = "secret"
        self.use(entry := self.entry("${TOKEN}"))
        as_typed = ["fs", [entry["command"], *entry["args"]], {}, str(self.home), ["write"], False]
        record = {"format": 1, "configs": {str(self.home / "mcp.json"): [expanding.fingerprint_of(as_typed)]}}
        self.write(trust.record_path(self.bot().settings), json.dumps(record))
        self.assertIn("wrote hello", self.do(write())["result"])
        self.assertIn("only as it is typed", self.ok("tools").err)
        self.assertEqual(self.last_start()["args"], ["${TOKEN}"])
        self.ok("tools", "--trust")
        self.ok("tools")
        self.assertEqual(self.last_start()["args"], ["secret"])

    def test_what_is_not_supported_is_named(self):
        for entry, words in (
            (self.entry(env={"A": "${input:key}"}), "${input:key} is not supported"),
            (self.entry(envFile="absent"), "absent is not a file"),
            ({"type": "sse", "url": "x", "allow": ["a"]}, "old SSE transport"),
            ({"url": "x", "oauth": {"clientId": "a"}, "allow": ["a"]}, "OAuth"),
        ):
            self.use(entry)
            self.assertIn(words, self.cli("tools", "--trust").err)
            self.assertIn(words, self.cli("propose", MIRROR_ROBOT="off").err)
        self.assertEqual((self.noted("starts"), self.model.requests), ([], []))

    def test_secrets_are_masked_wherever_they_appear(self):
        secrets = ("postgres://me:hunter2@db/x", "--api-key", "hunter2", "--token=hunter2", "-e", "GH_PAT=hunter2")
        secrets += ("Authorization: Bearer hunter2", "Server=a;Password=hunter2;", "https://a/?apiKey=hunter2&b=1")
        self.use(self.entry(*secrets, "--port", "80", env={"DB": "x://a:hunter2@b"}))
        shown = self.ok("tools").out
        self.assertEqual((shown.count("***"), "hunter2" in shown, "--port 80" in shown), (8, False, True))

    def test_masking_never_hides_where_an_address_leads(self):
        self.use({"url": (url := f"{self.model.url}/mcp?@localhost/mcp"), "allow": ["a"]})
        self.assertIn(url, self.ok("tools").out)

    def test_an_expanded_value_is_kept_out_of_a_tools_error(self):
        os.environ["DB"] = "bad path"
        self.use(self.entry(env={"DB": "${env:DB}"}))
        self.ok("tools", "--trust")
        self.propose(write("reject"))
        self.assertEqual(self.cli("approve").code, 1)
        self.assertIn("[key]", self.conversation())
        self.assertNotIn("bad path", self.conversation() + str(self.files()))

    def test_the_error_of_a_server_that_cannot_start_is_quoted_without_its_secret(self):
        self.configure(args=[*self.server_arguments("throws"), "db://me:hunter2@here"])
        self.assert_fails(self.cli("propose"), 1, "Error: no database at db://me:***@here")

    def test_a_wrapped_server_is_named_after_its_program(self):
        settings = self.bot().settings
        for line, name in (
            ("npx -y @modelcontextprotocol/server-filesystem@2026.8.31 ./docs", "filesystem"),
            ("npx @playwright/mcp@latest", "playwright"),
            ("uvx mcp-server-git", "git"),
            ("/usr/bin/python3.12 /srv/shop_server.py", "shop"),
            ("docker run -i --rm -e API_KEY=s3cret --env=DB=x://a/s3cret -e TOKEN mcp/notes", "notes"),
            ("env API_KEY=s3cret uvx --token s3cret notes==1.2 s3cret", "notes"),
            ("deno run https://me:s3cret@tools.example/notes.ts?key=s3cret", "notes"),
            ("https://tools.example/mcp", "tools.example"),
        ):
            settings.wrapped = line.split()
            self.assertEqual(list(config.load(settings).servers), [name])
