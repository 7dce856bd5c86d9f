"""The proxy between the official clients and real servers; and our own client on real servers over HTTP."""

import asyncio
import json
import os
import shutil
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import mcp
from agents.mcp import MCPServerStdio
from fake_model import Http
from live_support import Case, free_port
from mcp_client import Client
from page_support import PageCase, approve, expect, waiting
from support import ROOT, finish, wait_for

PROXY = [sys.executable, str(ROOT / "mirror.py"), "proxy"]
SDK_SERVER = [sys.executable, str(ROOT / "tests/live/sdk_server.py")]


class InboxCase(Case):
    """MIRROR_HOME is unset, because an MCP client passes few variables besides HOME on to the proxy."""

    layers = "all"

    def setUp(self):
        super().setUp()
        del os.environ["MIRROR_HOME"]
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.home)
        self.docs = self.write("home/docs/a.txt", "a").parent
        self.files = ["--", "mcp-server-filesystem", "./docs"]

    def card(self):
        return wait_for(lambda: self.bot().inbox()["inbox"], 60)[0]

    def decide(self, *verb):
        return self.cli(verb[0], self.card()["id"], *verb[1:])

    def start(self, command, **env):
        process = subprocess.Popen(
            command, env={**os.environ, **env}, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True
        )
        self.addCleanup(lambda: (process.kill(), process.communicate()))
        return process

    def serve_on_a_port(self, command):
        """Start a server and return its URL. It gets its port in place of {} in `command`, and in PORT."""
        port = free_port()
        self.start([word.replace("{}", str(port)) for word in command], PORT=str(port))

        def is_up():
            with socket.socket() as probe:
                return not probe.connect_ex(("127.0.0.1", port))

        wait_for(is_up, 60)
        return f"http://127.0.0.1:{port}"

    def serve_everything(self, transport):
        """Start the reference server "everything". It would listen on every interface, so restrict it to loopback."""
        only_loopback = self.write(
            "loopback.cjs",
            """const { Server } = require("net"), { listen } = Server.prototype;
            Server.prototype.listen = function (port, ...rest) {
              return listen.call(this, port, "127.0.0.1", ...rest);
            };""",
        )
        program = Path(shutil.which("mcp-server-everything")).resolve()
        return self.serve_on_a_port(["node", "--require", str(only_loopback), str(program), transport])


class FromThePage(InboxCase, PageCase):
    def test_one_write_is_approved_and_another_denied(self):
        self.serve()
        page = self.open()
        client = self.start(["node", ROOT / "tests/live/sdk_client.cjs", "1", *PROXY, *self.files])
        expect(waiting(page)).to_contain_text("From proxy for typescript")
        self.inspect(page, "proxied")
        approve(page, "filesystem.write_file path=yes.txt content=hello")
        expect(waiting(page)).to_contain_text("no.txt")
        page.get_by_label("Your reason").fill("not that one")
        page.click(".deny")
        written, denied = map(json.loads, finish(client).out.splitlines())
        self.assertIn("Successfully wrote", written["structuredContent"]["content"])
        self.assertRegex(denied["content"][0]["text"], "nothing ran.*not that one")
        self.assertEqual(sorted(path.name for path in self.docs.iterdir()), ["a.txt", "yes.txt"])
        page.reload()
        expect(page.locator(".card h2")).to_have_text(["Approved, done", "Denied"])
        self.inspect(page, "proxied-decided")
        self.assertEqual(self.model.requests, [])

    def test_a_cards_buttons_come_into_reach_only_with_its_call(self):
        self.serve()
        page, client = self.open(), Client(self, *self.files)
        for number, path in enumerate(("first.md", "second.md", "third.md"), 1):
            client.call("write_file", path=path, content="a line\n" * 6)
            expect(waiting(page)).to_have_count(number)
        unseen = """[...document.querySelectorAll('.waits')].some((card) => {
            const place = (part) => card.querySelector(part).getBoundingClientRect();
            const [title, approve] = [place('.title'), place('.approve')];
            return approve.top < scroller.getBoundingClientRect().bottom && title.bottom > approve.top;
        })"""
        for top in range(0, 700, 25):
            page.evaluate("(top) => { scroller.scrollTop = top; return new Promise(requestAnimationFrame); }", top)
            self.assertFalse(page.evaluate(unseen), top)
        expect(page.locator("#world")).to_be_hidden()
        self.inspect(page, "several")


class Clients(InboxCase):
    def test_typescript_in_the_modern_era(self):
        client = self.start(["node", ROOT / "tests/live/sdk_client.cjs", "2", *PROXY, *self.files])
        self.assertEqual((self.decide("approve").code, self.decide("deny").code), (0, 0))
        self.assertEqual(
            [each.get("isError") for each in map(json.loads, finish(client).out.splitlines())], [None, True]
        )

    def test_python_in_both_eras_with_servers_of_both_eras_and_transports(self):
        async def call(mode, behind, tool, arguments):
            parameters = mcp.StdioServerParameters(command=PROXY[0], args=[*PROXY[1:], "--", *behind])
            async with mcp.Client(parameters, mode=mode) as client:
                self.assertIn(tool, [each.name for each in (await client.list_tools()).tools])
                approving = asyncio.create_task(asyncio.to_thread(self.decide, "approve"))
                result = await client.call_tool(tool, arguments)
                await approving
                return result.structured_content or result.content[0].text

        modern = self.serve_on_a_port([*SDK_SERVER, "streamable-http", "{}"])
        for mode, behind, tool, arguments, wanted in (
            ("legacy", SDK_SERVER, "area", {"box": {"size": [2, 3]}}, {"result": 6}),
            ("auto", self.files[1:], "read_text_file", {"path": "a.txt"}, {"content": "a"}),
            ("legacy", [f"{modern}/mcp/"], "greet", {"name": "Zo\u00eb"}, {"result": "hello Zo\u00eb"}),
            ("auto", [f"{self.serve_everything('streamableHttp')}/mcp"], "echo", {"message": "hi"}, "Echo: hi"),
        ):
            self.assertEqual(asyncio.run(call(mode, behind, tool, arguments)), wanted)

    def test_the_agents_sdk_times_out_and_its_retry_gets_the_result(self):
        async def main():
            async with MCPServerStdio({"command": PROXY[0], "args": [*PROXY[1:], *self.files]}) as server:
                await server.list_tools()
                move = {"source": "a.txt", "destination": "b.txt"}
                with self.assertRaisesRegex(Exception, "(?i)timed out"):
                    await server.call_tool("move_file", move)
                await asyncio.to_thread(wait_for, lambda: not self.card()["awaited"])
                await asyncio.to_thread(self.decide, "approve")
                return await server.call_tool("move_file", move)

        self.assertIn("Successfully moved", asyncio.run(main()).content[0].text)

    def test_the_example_of_a_gated_function(self):
        def respond(body):
            said = [each["output"] for each in body["input"] if each.get("type") == "function_call_output"]
            call = {"type": "function_call", "name": "refund", "arguments": '{"order":"A1","cents":500}'}
            words = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": str(said)}]}
            output = words if len(said) == 2 else {**call, "call_id": f"c{len(said)}"}
            return Http(200, {"id": "r", "output": [{"id": "o", **output}]}, (("Content-Type", "application/json"),))

        self.model.default = respond
        openai = {"OPENAI_BASE_URL": self.model.url, "OPENAI_API_KEY": "none", "OPENAI_AGENTS_DISABLE_TRACING": "1"}
        agent = self.start(
            [sys.executable, ROOT / "examples/gate/support_agent.py", "Refund."], PYTHONPATH=str(ROOT), **openai
        )
        self.assertEqual(
            (self.card()["from"], self.card()["text"]), ("program support_agent.py", "refund order=A1 cents=500")
        )
        self.decide("deny", "--reason", "ask again")
        self.decide("approve")
        self.assertRegex(finish(agent).out, "nothing ran: ask again.*refunded 500 cents of A1")


class OverHttp(InboxCase):
    def use(self, url, *allow):
        self.write("home/mcp.json", json.dumps({"mcpServers": {"s": {"url": url, "allow": allow}}}))
        self.ok("tools", "--trust")

    def test_progress_extends_the_wait(self):
        self.use(f"{self.serve_everything('streamableHttp')}/mcp", "trigger-long-running-operation")
        bot, shown = self.bot(env={**os.environ, "MIRROR_TOOL_TIMEOUT": "2"}), []
        item = bot.offer({"cmd": "s.trigger-long-running-operation", "args": {"duration": 3, "steps": 6}})["pending"]
        self.assertIn("completed", bot.approve(item["id"], progress=shown.append)["result"])
        self.assertIn("5 of 6", shown)

    def test_the_sdks_resumed_streams_paused_calls_and_huge_results(self):
        os.environ["MIRROR_GOAL"] = "Go."
        for transport, tool, expected in (
            ("resumable", "slow", "worth the wait"),
            ("resumable", "huge", "[the result is over 32 MiB"),
            ("streamable-http", "in_parts", "got the state"),
            ("streamable-http", "huge", "[the result is over 32 MiB"),
        ):
            with self.subTest(transport=transport, tool=tool):
                self.use(f"{self.serve_on_a_port([*SDK_SERVER, transport, '{}'])}/mcp", tool)
                self.assertIn(expected, self.do({"cmd": f"s.{tool}", "args": {}})["result"])

    def test_the_old_transport_is_named(self):
        with ThreadPoolExecutor() as pool:
            servers = [
                pool.submit(self.serve_everything, "sse"),
                pool.submit(self.serve_on_a_port, [*SDK_SERVER, "sse", "{}"]),
            ]
        for server in servers:
            self.use(f"{server.result()}/sse", "echo")
            self.assert_fails(self.cli("tools"), 1, "old SSE transport")
