"""The browser's files, tabs, scrolling and screenshots, in real Chromium."""

import base64
import json
import os
import re
from unittest import mock

from browser_support import READ, SCREENSHOT, BrowserCase, click, fill, on
from folder_support import snapshot, write
from support import batch, talk

from mirrorbot import GateClosed, Refused

# Shows the name and content of each file that a field is given.
ECHO = """<p id=out></p><script>
  onchange = async ({ target: { files } }) =>
    out.append(...(await Promise.all([...files].map(async (file) => ` ${file.name}=${await file.text()}`))), " /");
</script>"""


def upload(name, path, role="button"):
    return {"cmd": "browser.upload", "target": on(name, role), "path": path}


def download(name, path, role="link"):
    return {"cmd": "browser.download", "target": on(name, role), "path": path}


class InAFolder(BrowserCase):
    def setUp(self):
        super().setUp()
        for name, text in (("a.txt", "one"), ("sub/caf\u00e9.txt", "two"), (".env", "hush")):
            self.write(f"work/{name}", text)
        self.work = self.folder / "work"
        os.environ["MIRROR_WORKSPACE"] = str(self.work)
        self.before = snapshot(self.work)


class Uploads(InAFolder):
    def test_a_field_several_files_and_a_button_in_front_of_a_hidden_field(self):
        form = self.page(
            "<label>Photos <input type=file multiple></label><input id=hidden_one type=file hidden>"
            f"<button onclick=hidden_one.click()>Attach</button><button>Nothing</button>{ECHO}"
        )
        calls = upload("Photos", "a.txt"), upload("Photos", "sub/caf\u00e9.txt"), upload("Attach", "new.txt")
        outputs = self.outputs(write("new.txt", "three"), form, *calls, READ)
        self.assertIn("a.txt=one / a.txt=one caf\u00e9.txt=two / new.txt=three /", outputs[-1])
        self.assertIn("asked for no file", self.failure(upload("Nothing", "a.txt")))
        self.assertIn("only browser.upload", self.outputs(click("Attach"))[0])
        self.driver.close()
        self.assertEqual(list(self.home.rglob("a.txt")), [])

    def test_the_preview_names_file_size_and_site_and_only_that_content_goes(self):
        form = self.page(f"<label>Photo <input type=file></label>{ECHO}")
        pending = self.driver.offer(batch(form, upload("Photo", ".env")))["pending"]
        wanted = f'upload .env (4 bytes; WARNING: it looks like a secret) with button "Photo" on {self.site.url}'
        self.assertEqual(pending["calls"][1]["title"], wanted)
        self.write("work/.env", "more")
        self.assertRaisesRegex(GateClosed, ".env has changed", self.driver.approve)

    def test_only_a_file_inside_the_folder_can_be_sent(self):
        form = self.page("<label>Photo <input type=file></label>")
        os.symlink(self.write("outside", "x"), self.work / "link")
        for path, cause in (
            ("../outside", "outside"),
            ("link", "outside"),
            ("sub", "is a folder"),
            ("b", "there is no"),
        ):
            self.assertRaisesRegex(Refused, cause, self.driver.offer, batch(form, upload("Photo", path)))

    def test_files_are_offered_only_with_a_workspace(self):
        self.assertRegex(self.bot().request()["messages"][0]["content"], r"(?s)browser\.upload.*browser\.download")
        del os.environ["MIRROR_WORKSPACE"]
        self.assertNotRegex(self.bot().request()["messages"][0]["content"], r"browser\.(up|down)load")

    def test_a_recording_takes_a_column_of_paths(self):
        self.page(f"<input id=doc type=file hidden><button id=go onclick=doc.click()>Attach</button>{ECHO}")
        steps = [
            {"type": "navigate", "url": f"{self.site.url}/"},
            {"type": "click", "selectors": [["aria/Attach"], ["#go"]]},
            {"type": "change", "selectors": [["#doc"]], "value": "C:\\fakepath\\a.txt"},
        ]
        self.ok("flow", "import", self.write("send.json", json.dumps({"title": "send", "steps": steps})))
        table = self.write("rows.csv", "doc\na.txt\nsub/caf\u00e9.txt\n")
        self.assertIn("no fault was found", self.ok("flow", "run", "send", "--rows", table).out)
        self.ok("flow", "run", "send", "--rows", table, "--execute")
        self.assertRegex(self.ok("approve").out, "(?s)a.txt=one.*caf\u00e9.txt=two")


class Downloads(InAFolder):
    def setUp(self):
        super().setUp()
        self.site.pages.update(
            {
                "/bill": (
                    200,
                    {"Content-Type": "text/csv", "Content-Disposition": "attachment; filename=../b.csv"},
                    "1,2",
                ),
                "/inline.pdf": (200, {"Content-Type": "application/pdf"}, "%PDF-1.4"),
                "/note": (200, {"Content-Type": "text/plain"}, "plain"),
                "/large": (200, {"Content-Type": "application/zip"}, "x" * 3_000_000),
                "/other": "<h1>Only a page</h1>",
            }
        )
        links = "".join(f"<a href=/{name}>{name}</a> " for name in ("bill", "inline.pdf", "large", "other", "absent"))
        blob = "window.URL.createObjectURL(new Blob(['made']))"
        made = f"Object.assign(document.createElement('a'), {{download: 'm', href: {blob}}})"
        self.index = self.page(
            f'{links}<a href=/note target=_blank>note</a><button onclick="{made}.click()">Export</button>'
        )

    def test_each_kind_is_saved_under_the_name_that_was_shown_and_can_be_undone(self):
        calls = [download(name, f"in/{name}") for name in ("bill", "inline.pdf", "note")]
        outputs = self.outputs(self.index, *calls, download("Export", "made", "button"))
        self.assertRegex(outputs[1], r'Saved ".*b.csv" as in/bill \(3 bytes\)')
        saved = [(self.work / name).read_text() for name in ("in/bill", "in/inline.pdf", "in/note", "made")]
        self.assertEqual(saved, ["1,2", "%PDF-1.4", "plain", "made"])
        self.assertIn("was refused", self.outputs(click("bill", "link"))[0])
        self.driver.approve(self.driver.call("undo")["pending"]["id"])
        self.assertEqual(snapshot(self.work), self.before)

    def test_it_never_overwrites_and_a_failure_leaves_nothing(self):
        for path, cause in (
            ("a.txt", "never overwrites"),
            ("../x", "outside"),
            (".envrc", "obey"),
            ("a.txt/x", "folder"),
        ):
            self.assertRaisesRegex(Refused, cause, self.driver.offer, batch(self.index, download("bill", path)))
        then_written = batch(self.index, download("bill", "b"), write("b"))
        self.assertRaisesRegex(Refused, "wait for its result", self.driver.offer, then_written)
        self.driver.offer(batch(self.index, download("bill", "b")))
        (mine := self.work / "b").write_text("mine")
        self.assertRaisesRegex(GateClosed, "never overwrites", self.driver.approve)
        self.driver.deny()
        mine.unlink()
        self.patch(mock.patch("layers.workspace.file_transfers.Transfers.largest", 2 * 1024 * 1024))
        for name, cause in (
            ("large", "over the limit of 2 MiB"),
            ("other", "no download began"),
            ("absent", "HTTP 404"),
        ):
            self.assertIn(cause, self.failure(self.index, download(name, "b")))
        self.assertEqual(snapshot(self.work), self.before)

    def test_in_a_draft_it_waits_and_then_comes_with_the_review(self):
        self.driver.approve(self.driver.call("draft", text="Get it")["pending"]["id"])
        self.model.will_say(batch(self.index, download("bill", "b.csv")), talk("done"))
        self.driver.approve(self.driver.propose()["pending"]["id"])
        self.assertIn("+1,2", self.driver.propose()["pending"]["text"])
        self.assertEqual(snapshot(self.work), self.before)


class TabsScrollingAndScreenshots(BrowserCase):
    def test_tabs_keep_their_numbers_and_later_calls_show_the_tabs_own_site(self):
        first = self.page("<title>One</title><button>A</button>")
        self.page("<title>Two</title>", "/two")
        second = {"cmd": "browser.open", "url": f"{self.site.other_url}/two", "new_tab": True}
        listed = self.outputs(first, second, {"cmd": "browser.tabs"})[-1]
        self.assertRegex(listed, r'tab 1: "One" at http://127.*\ntab 2 \(in use\): "Two" at http://localhost')
        back = {"cmd": "browser.tab", "number": 1}
        pending = self.driver.offer(batch(back, click("A")))["pending"]
        self.assertEqual(pending["calls"][1]["title"], f'click button "A" on {self.site.url}')
        self.assertRaisesRegex(GateClosed, "browser.tab before it is skipped", self.driver.approve, skip=[1])
        self.assertIn('The page is "One"', self.driver.approve()["result"])
        self.assertIn("not on http://127", self.failure({**back, "number": 2, "origin": self.site.url}))
        self.assertIn("there is no tab 7", self.failure({**back, "number": 7}))

    def test_scrolling_hovering_and_a_double_click(self):
        page = self.page(
            "<button onmouseover=\"this.after('hovered')\" ondblclick=\"this.after('twice ')\">B</button>"
            "<div style='height:50px; overflow:auto' onscroll=\"out.textContent='inner'\"><a href=#>in</a>"
            "<div style=height:900px></div></div><p id=out></p><div style=height:5000px></div>"
            "<script>onscroll = () => scrollY > 4000 && (out.textContent = 'more loaded')</script>"
        )
        scroll = {"cmd": "browser.scroll"}
        outputs = self.outputs(
            page,
            click("B", mouse="hover"),
            click("B", mouse="double"),
            {**scroll, "target": on("in", "link"), "direction": "down"},
            scroll,
            {**scroll, "direction": "bottom"},
        )
        for output, wanted in zip(
            outputs[1:], ("hovered", "twice", "(?s)starts 0 .*inner", r"starts 6\d\d ", "more loaded"), strict=True
        ):
            self.assertRegex(output, wanted)

    def test_the_model_sees_a_screenshot_which_is_the_same_whatever_the_password(self):
        self.ok("task", "Look")
        pictures = []
        for password in ("correct horse", "x7"):
            form = self.page(
                "<label>Word <input id=word type=password style='background: none !important'></label>"
                "<label>Other <input id=other type=password></label><p id=out style=height:20px></p>"
                "<button onclick=\"word.type = other.type = 'text'; out.append('It is ', word.value)\">Show</button>"
            )
            self.outputs(form, fill("Word", password), fill("Other", password), click("Show"), SCREENSHOT)
            pictures.append(re.findall(r"data:image/png;base64,([^\"]+)", json.dumps(self.driver.request()))[-1])
        self.assertEqual(pictures[0], pictures[1])
        self.assertGreater(len(base64.b64decode(pictures[0])), 3000)
        self.outputs(*[SCREENSHOT] * 4)
        self.assertEqual(json.dumps(self.driver.request()).count("data:image/png"), 6)
        self.outputs(SCREENSHOT)
        self.assertEqual(json.dumps(self.driver.request()).count("data:image/png"), 2)
