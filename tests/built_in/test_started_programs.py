"""Programs that keep running, and the hosts that a program may reach. Every server here is on loopback."""

import os
import signal
import threading
import urllib.request
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from unittest import mock

from folder_support import (
    WAIT_FOR_GO,
    FolderCase,
    look_up_as_loopback,
    needs_bubblewrap,
    processes_of,
    sh,
    snapshot,
    start,
    titles,
    write,
)
from support import finish, talk, thorough, wait_for

SERVER = "exec python3 -m http.server 8000 --bind 127.0.0.1"
FETCH = """
import http.client, os, sys, urllib.request
for url in sys.argv[1:]:
    try:
        print(urllib.request.urlopen(url, timeout=10).read().decode())
    except OSError as error:
        print(error)
"""


def fetch(*urls, **more):
    return {"cmd": "shell.run", "argv": ["python3", "-c", FETCH, *urls], **more}


def to_it(verb, **more):
    """Return a shell.read, shell.write or shell.stop for the started program named "it"."""
    return {"cmd": f"shell.{verb}", "name": "it", **more}


@needs_bubblewrap
class StartedCase(FolderCase):
    def setUp(self):
        super().setUp()
        self.addCleanup(self.cli, "halt")

    def supervisor(self):
        """Return the process ID of the supervisor that started this test's programs."""
        parents = (
            Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1] for pid in processes_of(self.folder)
        )
        return next(int(pid) for pid in parents if b"mirror.supervisor" in Path(f"/proc/{pid}/cmdline").read_bytes())

    def assert_nothing_is_left(self):
        wait_for(lambda: not processes_of(self.folder))
        wait_for(lambda: self.status()["programs"] == [])


class Started(StartedCase):
    def test_a_server_is_queried_edited_exposed_and_stopped(self):
        self.put("page", "one")
        self.propose(start("it", SERVER))
        self.assertRegex(finish(self.spawn("approve")).out, r"\[still running]\n\| Serving HTTP")
        self.assertIn("programs: it (running): sh -c exec python3", self.ok("status").out)
        self.assertEqual(self.view()["programs"], [f"it (running): sh -c {SERVER}"])
        self.assertEqual(self.output(fetch("http://localhost:8000/page")), "[exit code 0]\none\n")
        address = self.output({"cmd": "shell.expose", "port": 8000})
        self.assertIn(f"port 8000 is at {address}", self.ok("status").out)
        self.assertIn("WARNING: the end of the task stops it", self.propose(talk("done"))["text"])
        self.ok("deny")
        self.do(write("page", "two"))
        with urllib.request.urlopen(f"{address}/page", timeout=10) as page:
            self.assertEqual(page.read(), b"two")
        self.assertEqual(self.output(to_it("read")).count("GET /page"), 2)
        self.refused(start("it", "true"), "running already")
        self.assertEqual(self.output(to_it("stop")), "[stopped]")
        self.assert_nothing_is_left()
        self.refused(to_it("read"), "no started program")

    @thorough
    def test_a_program_takes_input_and_is_forgotten_once_its_exit_is_read(self):
        echoing = 'echo ready; while read line; do echo "got $line"; done'
        self.do(start("it", f"{echoing}; {WAIT_FOR_GO}; sleep 0.5; exit 3"))  # the sleep makes the read wait
        self.assertEqual(self.output(to_it("write", text="a\n", close=True)), "[still running]\ngot a\n")
        self.say_go()
        self.review_of(to_it("read", wait=20))
        self.assertEqual((self.said, self.ran["last"]["outcome"]), ("[exit code 3]", "failed"))
        self.assert_nothing_is_left()

    def test_its_changes_are_reviewed_except_in_files_that_it_still_has_open(self):
        review = self.review_of(
            start("it", f"exec 3> log; echo 1 >&3; echo 1 > data; echo up; {WAIT_FOR_GO}; echo 2 > data; sleep 60")
        )
        self.assertEqual(titles(review), ["create data"])
        self.assertIn("Still being written, and left for a later review: log", self.ran["result"])
        self.say_go()  # it writes again while the review waits
        wait_for(lambda: (self.mirror / "data").read_text() == "2\n")
        self.ok("approve")
        self.assertEqual((self.work / "data").read_text(), "1\n")
        self.assertEqual(titles(self.applied(to_it("stop"))), ["edit data", "create log"])
        self.assertEqual(snapshot(self.work), snapshot(self.mirror))

    def test_what_it_does_while_a_move_or_a_deletion_waits_is_kept(self):
        self.put("dist/old")
        self.put("app/a")
        later = f"{WAIT_FOR_GO}; mkdir dist; touch dist/new; echo 2 > src/a; touch ~/done"
        self.review_of(start("it", f"rm -r dist; mv app src; echo up; {later}; sleep 60"))
        self.say_go()
        wait_for((self.sandbox_home / "done").exists)
        self.ok("approve")
        self.assertEqual(titles(self.review_of(to_it("stop"))), ["create dist/new (empty)", "edit src/a"])

    def test_in_a_team_another_agents_program_leaves_a_waiting_review_alone(self):
        os.environ["MIRROR_LAYERS"] += ",team"
        self.ok("agents", "create", "ann")
        self.ok("task", "Help.", "--agent", "ann")
        self.review_of(sh("echo main > a"))
        ann = self.bot(agent="ann")
        theirs = ann.approve(ann.offer(start("it", "touch b; echo up; sleep 600"))["pending"]["id"])["pending"]
        self.assertEqual(titles(theirs), ["create b (empty)"])
        ann.deny()
        self.ok("approve")
        self.assertEqual((list(snapshot(self.work)), snapshot(self.mirror)), (["a"], snapshot(self.work)))
        self.ok("agents", "remove", "ann", "--yes")
        self.assert_nothing_is_left()

    def test_halt_also_clears_a_program_whose_exit_nobody_has_read(self):
        self.do(start("it", f"echo up; {WAIT_FOR_GO}"))
        self.say_go()
        wait_for(lambda: self.status()["programs"][0]["exit_code"] == 0)
        wait_for(lambda: self.cli("halt").code == 0)
        self.assert_nothing_is_left()

    def test_one_programs_secrets_and_hosts_do_not_reach_another(self):
        self.put(".env", "hush")
        host = f"127.0.0.1:{self.model.server_port}"
        trusted = start("it", 'echo "$(cat .env; env)"; sleep 600', secrets=[".env"], hosts=[host])
        self.assertRegex(self.output(trusted), "(?s)hush.*proxy")
        self.review_of(sh("cat .env /proc/*/environ /proc/*/root/$PWD/.env"))
        self.assertNotRegex(self.said, "hush|proxy")
        self.assertEqual(self.propose(to_it("write", text="x"))["calls"][0]["effect"], "acts")

    def test_a_program_also_starts_and_stops_with_the_sandbox_off(self):
        os.environ["MIRROR_SANDBOX"] = "off"
        self.assertEqual(
            self.output(start("it", f"touch made; echo up; sleep 600; : {self.folder}")), "[still running]\nup\n"
        )
        self.assertIsNone(self.review_of(to_it("stop")))
        self.assertEqual(list(snapshot(self.work)), ["made"])
        self.assert_nothing_is_left()


@thorough
class Endings(StartedCase):
    """Each way of ending a started program also ends a child that has left its session."""

    def start_with_a_detached_child(self):
        self.do(start("it", f"setsid sh -c 'sleep 600; : {self.folder}' & echo up; sleep 600"))
        self.assertTrue(processes_of(self.folder))

    def test_it_ends_with_its_task(self):
        self.start_with_a_detached_child()
        self.assertIn("stopped with the task: it", self.do(talk("done"))["result"])
        self.assert_nothing_is_left()

    def test_it_ends_when_another_task_begins(self):
        self.start_with_a_detached_child()
        self.ok("task", "Another.")
        self.assert_nothing_is_left()

    def test_halt_ends_it_even_with_no_layer_loaded(self):
        self.start_with_a_detached_child()
        self.assertIn("1 program stopped", self.ok("halt", MIRROR_LAYERS="none").out)
        self.assert_nothing_is_left()

    def test_it_ends_when_its_supervisor_is_killed(self):
        self.start_with_a_detached_child()
        os.kill(self.supervisor(), signal.SIGKILL)
        self.assert_nothing_is_left()

    def test_it_ends_when_it_has_been_idle_for_too_long(self):
        self.patch(mock.patch("layers.workspace.programs.IDLE_SECONDS", 1.5))
        self.start_with_a_detached_child()
        self.assert_nothing_is_left()


class Site(BaseHTTPRequestHandler):
    """A web server that can also act as the person's own proxy."""

    def do_GET(self):
        self.server.requests.append((self.requestline, self.headers["Proxy-Authorization"]))
        self.send_response(200)
        self.end_headers()
        self.wfile.write(b"hello")

    def do_CONNECT(self):
        self.server.requests.append((self.requestline, self.headers["Proxy-Authorization"]))
        self.send_error(403)

    def log_message(self, *_):
        pass


class Hosts(StartedCase):
    def site(self):
        server = ThreadingHTTPServer(("127.0.0.1", 0), Site)
        server.requests, server.host = [], f"127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.addCleanup(lambda: (server.shutdown(), server.server_close()))
        return server

    def test_only_the_listed_host_and_port_is_reached(self):
        listed, other = self.site(), self.site()
        command = fetch(
            f"http://{listed.host}/a?b", f"http://{other.host}/", "https://other.test/", hosts=[listed.host]
        )
        call = self.propose(command)["calls"][0]
        self.assertEqual(call["effect"], "acts")
        self.assertTrue(call["title"].endswith(f"(it can reach {listed.host})"), call["title"])
        self.assertIn("on your own machine", call["body"])
        output = self.ok("approve", "--json").json["last"]["calls"][0]["output"]
        self.assertRegex(output, 'not under "hosts": other.test:443]\nhello\n.*502.*\n.*403')
        self.assertEqual((listed.requests, other.requests), ([("GET /a?b HTTP/1.1", None)], []))
        self.assert_nothing_is_left()

    def test_a_tunnel_carries_anything_and_the_proxy_needs_its_password(self):
        site = self.site()
        script = f"""
import base64, http.client, os, urllib.parse
proxy = urllib.parse.urlsplit(os.environ["https_proxy"])
for password in (proxy.password, "wrong"):
    line = http.client.HTTPConnection(proxy.hostname, proxy.port)
    login = base64.b64encode(f"mirror:{{password}}".encode()).decode()
    line.set_tunnel("127.0.0.1", {site.server_port}, {{"Proxy-Authorization": "Basic " + login}})
    line.request("GET", "/")
    print(line.getresponse().read())
"""
        self.review_of({"cmd": "shell.run", "argv": ["python3", "-c", script], "hosts": [site.host]})
        self.assertRegex(self.said, "(?s)b'hello'.*407")
        self.assertEqual(len(site.requests), 1)

    def test_the_persons_own_proxy_is_used_on_the_way_out_and_its_password_stays_outside(self):
        proxy = self.site()
        os.environ.update(dict.fromkeys(("http_proxy", "HTTPS_PROXY"), f"http://ann:hush@{proxy.host}"))
        urls = ("http://registry.test/a", "https://registry.test/", "http://other.test/")
        with mock.patch("socket.getaddrinfo", side_effect=look_up_as_loopback) as lookups:
            self.propose(fetch(*urls, hosts=["registry.test"]), no_proxy="127.0.0.1")
            output = self.ok("approve", "--json").json["last"]["calls"][0]["output"]
        self.assertNotIn("registry.test", str(lookups.call_args_list))
        self.assertRegex(output, "hello\n.*502.*\n.*403")
        lines = ["GET http://registry.test/a HTTP/1.1", "CONNECT registry.test:443 HTTP/1.1"]
        self.assertEqual(proxy.requests, [(line, "Basic YW5uOmh1c2g=") for line in lines])

    def test_a_name_that_leads_to_a_private_address_must_be_listed_in_mirror_fetch(self):
        site = self.site()
        host = f"inside.test:{site.server_port}"
        self.patch(mock.patch("socket.getaddrinfo", look_up_as_loopback))
        self.assertRegex(self.output(fetch(f"http://{host}/", hosts=[host, site.host])), "inside.test is not a public")
        self.assertEqual(site.requests, [])
        os.environ["MIRROR_FETCH"] = "public,inside.test"
        self.assertIn("hello", self.output(fetch(f"http://{host}/", hosts=[host])))
