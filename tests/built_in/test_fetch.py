"""`web.fetch`. Its guards get an injected resolver, and every connection goes to a page of our own."""

import gzip
import os
import socket
import time
from unittest import mock

from fake_model import Http, Raw
from folder_support import look_up_as_loopback
from sample_documents import docx, needs_pdftotext, paragraph, pdf
from support import Case

from mirrorbot import Failed
from mirrorbot.lib.fetch import page as fetching

PUBLIC = "93.184.215.14"  # never connected to: Guards sends every connection to the scripted server
HTML = [("Content-Type", "text/html; charset=iso-8859-1")]
NOT_PUBLIC = """127.0.0.1 10.0.0.1 169.254.1.1 100.64.0.1 224.0.0.1 0.0.0.0 ::1 fe80::1%eth0 fec0::1 fc00::1
    ::ffff:127.0.0.1 ::ffff:100.64.0.1 64:ff9b::7f00:1 2002:7f00:1:: ::127.0.0.1 ::ffff:0:7f00:1"""


def fetch(url):
    return {"cmd": "web.fetch", "url": url}


class Guards(Case):
    def setUp(self):
        super().setUp()
        self.answers, self.looked_up, self.connected = {}, [], []

    def fetch(self, url, allowed="public"):
        def resolve(host, port):
            self.looked_up.append(host)
            return self.answers.get(host, [PUBLIC])

        def connect(address, port):
            self.connected.append(address)
            return socket.create_connection(("127.0.0.1", self.model.server_port))

        return fetching.fetch(url, allowed, resolve, connect)

    def test_any_answer_that_is_not_public_refuses_the_name(self):
        for address in NOT_PUBLIC.split():
            self.answers["a.test"] = [PUBLIC, address]
            self.assertRaisesRegex(Failed, "not a public address", self.fetch, "http://a.test/")
        self.assertEqual(self.connected, [])

    def test_a_name_is_looked_up_once_and_the_connection_goes_to_that_address(self):
        self.model.listings["/"] = Raw(lambda page: page.wfile.write(f"HTTP/1.0 200 OK\r\n\r\n{page.headers}".encode()))
        sent = self.fetch("http://A.test./#part").text
        self.assertEqual((self.looked_up, self.connected), (["a.test"], [PUBLIC]))
        self.assertIn("Host: a.test\n", sent)

    def test_each_redirect_is_checked_again(self):
        self.answers["inner.test"] = ["10.0.0.1"]
        for target, allowed, cause in (
            ("http://inner.test/", "public", "not a public"),
            ("http://b.test/", "a.test", "may not be fetched"),
            ("http://a.test:81/", "a.test:80", "may not be fetched"),
            ("file:///x", "public", "not a plain"),
            ("/", "public", "more than 5"),
        ):
            self.model.listings["/"] = Http(302, b"", [("Location", target)])
            self.assertRaisesRegex(Failed, cause, self.fetch, "http://a.test/", allowed)
        self.assertEqual(set(self.connected), {PUBLIC})

    def test_a_redirect_to_an_address_in_utf_8_is_followed(self):
        for path, quoted in (("/café", "/caf%C3%A9"), ("/Über", "/%C3%9Cber")):
            with self.subTest(path):
                self.model.listings["/"] = Http(301, b"", [("Location", path.encode().decode("latin-1"))])
                self.model.listings[quoted] = Http(200, b"here")
                self.assertEqual(self.fetch("http://a.test/").text, f"[from http://a.test{quoted}]\nhere")

    def test_a_page_that_arrives_too_slowly_times_out(self):
        def drip(page):
            page.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n")
            for _ in range(500):
                page.wfile.write(b"x")
                time.sleep(0.02)

        self.patch(mock.patch.object(fetching, "SECONDS", 0.1))
        self.model.listings["/"] = Raw(drip)
        self.assertRaisesRegex(Failed, "took over", self.fetch, "http://a.test/")


class ThroughTheGate(Case):
    layers = "workspace"

    def setUp(self):
        super().setUp()
        self.site = self.model.url.removesuffix("/v1")
        os.environ["MIRROR_FETCH"] = f" docs.test, 127.0.0.1:{self.model.server_port}"

    def test_a_page_is_returned_as_text_with_its_links(self):
        page = b"<title>T</title><script>x()</script><h1>Caf\xe9</h1>"
        page += b"<p>see\n <a href='b?c=1&amp;d'>this</a>.<ul><li>one<li>two"
        self.model.listings.update(
            {"/a": Http(301, b"", [("Location", "/b"), ("Set-Cookie", "a=b")]), "/b": Http(200, page, HTML)}
        )
        self.assertEqual(self.propose(fetch(f"{self.site}/a"))["text"], f"fetch {self.site}/a")
        output = self.ok("approve", "--json").json["last"]["calls"][0]["output"]
        self.assertEqual(output, f"[from {self.site}/b]\nT\n# Caf\xe9\nsee this <{self.site}/b?c=1&d>.\n- one\n- two")

    def text_of(self, page, kind="text/html", *headers):
        self.model.listings["/a/b"] = Http(200, page, [("Content-Type", kind), *headers])
        return self.do(fetch(f"{self.site}/a/b"))["last"]["calls"][0]["output"]

    def test_the_encoding_is_the_one_that_a_browser_takes(self):
        equiv = "<meta content='text/html; charset=gb2312' http-equiv=Content-Type>"
        for page, kind, expected in (
            ("<meta charset=Shift_JIS>日本①".encode("cp932"), "text/html", "日本①"),
            ("“5 €”".encode("cp1252"), "text/html; charset=ISO-8859-1", "“5 €”"),
            (f"<!-- <meta charset=koi8-r> -->{equiv}镕".encode("gbk"), "text/html; charset=nonsense", "镕"),
            ("<meta charset=koi8-r>é".encode(), "text/html; charset=utf-8", "é"),
            ("é".encode("utf-8-sig"), "text/plain; charset=latin1", "é"),
            (b"\xfc\xe2\xb6\xb6\xad\xa1", "text/plain; charset=EUC-JP", "髙橋①"),
            (b"\x805", "text/plain; charset=gbk", "€5"),
            ("é".encode("utf-16"), "text/plain", "é"),
            ("<meta charset=utf-16>é".encode(), "text/html", "é"),
            (b"<?xml encoding='latin1'?>\x80", "application/xml", "<?xml encoding='latin1'?>€"),
        ):
            with self.subTest(expected):
                self.assertEqual(self.text_of(page, kind), expected)
        self.assertIn("the page names no known encoding", self.text_of(b"caf\xe9"))
        self.assertEqual(self.text_of(gzip.compress(b"<p>packed"), "text/html", ("Content-Encoding", "gzip")), "packed")

    def test_what_a_browser_draws_apart_stays_apart(self):
        for page, expected in (
            ("2<sup>10</sup> H<sub>2</sub>O <s>100</s>80 un<b>done</b>", "2^(10) H_(2)O ~~100~~80 undone"),
            ("<select><option>10<option selected>20</select>", "[10] [20 (selected)]"),
            ("<header>a</header><nav>b</nav><main>c</main><aside>d", "a\nb\nc\nd"),
            ("<button>1</button><button>2</button><input type=checkbox checked>3", "1 2 [x] 3"),
            ("<span hidden>100</span>80<p hidden>a<p>b", "[hidden: 100] 80\n[hidden: a]\nb"),
            ("<ol start=4><li>a<li><p>b</ol>", "4. a\n5. b"),
            ("<table><tr><td rowspan=2>a<td colspan=2>b<td>c<tr><td>d</table>", "| a | b | | c\n| | d"),
            ("<div><table><tr><td>a</div><td>b</table>c<![foo]>d", "| a | b\ncd"),
            ("<b style='text-decoration: line-through'>100</b>80", "~~100~~80"),
            ("<pre>a\n\n  b\n\n\nc</pre>", "a\n\n  b\n\n\nc"),
            ("<math><msup><mn>2</mn><mn>10</mn></msup></math>", "(2)^(10)"),
            ("<a href=x>1</a><base href=/v2/><base href=/v3/>", f"1 <{self.site}/v2/x>"),
            ("<div><b>" * 5000 + "deep", "deep"),
        ):
            with self.subTest(expected):
                self.assertEqual(self.text_of(page.encode()), expected)

    def test_a_tables_hidden_and_struck_out_rows_are_marked(self):
        for rows, expected in (
            ("<tr hidden><td>100<tr><td>80", "[hidden: | 100]\n| 80"),
            ("<tbody style='display:none'><tr><td>100</tbody><tr><td>80", "[hidden: | 100]\n| 80"),
            ("<tr style='text-decoration: line-through'><td>100<tr><td>80", "~~| 100~~\n| 80"),
        ):
            with self.subTest(rows):
                self.assertEqual(self.text_of(f"<table>{rows}</table>".encode()), expected)

    def test_text_is_read_under_the_label_of_an_application(self):
        for kind in ("application/yaml", "application/x-sh", "application/toml"):
            with self.subTest(kind):
                self.assertEqual(self.text_of(b"a: 1", kind), "a: 1")

    @needs_pdftotext
    def test_a_document_is_read_whatever_its_server_calls_it(self):
        for kind in ("application/pdf", "application/octet-stream", "text/html"):
            self.assertIn("Total 12", self.text_of(pdf("Total 12"), kind))
        self.assertIn("Total 12", self.text_of(docx(paragraph("Total 12")), "binary/octet-stream"))
        self.model.listings["/bad"] = Http(200, b"%PDF-1.4 " + b"x" * 3_000_000, [("Content-Type", "application/pdf")])
        self.propose(fetch(f"{self.site}/bad"))
        self.assert_fails(self.cli("approve"), 1, "cannot be read")

    def test_a_failed_fetch_names_its_cause(self):
        self.model.listings.update(
            {"/big": Http(200, b"x" * (2 * 1024 * 1024 + 1)), "/png": Http(200, b"", [("Content-Type", "image/png")])}
        )
        for path, cause in (("/big", "2 MiB"), ("/png", "not text"), ("/absent", "HTTP 404")):
            self.propose(fetch(self.site + path))
            self.assert_fails(self.cli("approve"), 1, cause)

    def test_bad_addresses_are_refused_before_any_look_up(self):
        look_up = self.patch(mock.patch("socket.getaddrinfo", side_effect=look_up_as_loopback))
        for url in (
            "ftp://docs.test/",
            "http://docs.test@b.test/",
            "http://docs.test\\@b/",
            "http://docs.te\tst/",
            "http://a.docs.test/",
            "x",
        ):
            self.assertEqual(self.try_propose(fetch(url)).code, 3, url)
        self.assertEqual(self.try_propose(fetch(self.site), MIRROR_FETCH="").code, 3)
        self.assertEqual({call.args[0] for call in look_up.call_args_list}, {"127.0.0.1"})  # the model's server
