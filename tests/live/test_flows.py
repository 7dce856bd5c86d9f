"""Flows, replayed in real Chromium on loopback pages."""

import json
import os
import re
import shlex

from browser_support import BrowserCase, click, fill, from_npm, select, visit
from built_in.test_flow_imports import step
from built_in.test_flows import RowsCase
from page_support import PageCase, approve, button, expect, waiting
from support import batch, wait_for
from workbooks import write_a_workbook

from benchmarks.flows import stock

PASSWORD = "correct-horse-7"


class StockCase(BrowserCase):
    def setUp(self):
        super().setUp()
        self.stock = stock.Stock()
        self.addCleanup(self.stock.__exit__)
        self.ok("flow", "import", self.write("stock.json", json.dumps(self.stock.recording())))

    def tearDown(self):
        self.assertEqual(self.model.requests, [])

    def replay(self, *more):
        self.ok("flow", "run", "stock", *more, "--execute")
        return self.cli("approve", "--json")

    def workbook(self, rows):
        top = ["Stock count"], [], ["PART NUMBER", "Name", "Count", "Shelf"]
        return write_a_workbook(self.folder / "my parts.xlsx", *top, *(row.values() for row in rows))


class Finding(StockCase):
    def test_css_then_xpath_then_text(self):
        flow = json.loads((path := self.home / "flows/stock.json").read_text())
        flow["calls"][2]["selectors"].append(["xpath///form/p[2]/input"])
        path.write_text(json.dumps(flow))
        self.stock.first = stock.FIRST.replace("=name>", "=n2>", 1).replace("id=name", "id=n2").replace("=next", "=on")
        flow = self.replay().json["flow"]
        self.assertEqual([each["by"] for each in flow["actions"][:4]], [None, "css", "xpath", "text"])
        self.assertEqual((flow["ok"], flow["title"], flow["url"]), (True, "Saved Bolt", f"{self.stock.url}/parts/1"))
        self.assertEqual(self.stock.saved, [{"part": "001", "name": "Bolt", "count": "5", "shelf": "B"}])

    def test_a_button_that_now_says_delete_is_not_clicked(self):
        self.stock.second = stock.SECOND.replace(">Save<", ">Delete<")
        ran = self.replay()
        self.assertRegex(ran.json["flow"]["actions"][-1]["error"], "Save.*Delete|Delete.*Save")
        self.assertEqual((ran.code, self.stock.saved), (1, []))

    def test_a_dry_run_opens_the_first_page_and_sends_nothing(self):
        first = stock.FIRST.replace("<form", "<form oninput=fetch('/typed') onclick=fetch('/clicked')")
        self.page(first.replace(">Name<", ">Colour<"))
        self.ok(
            "flow",
            "import",
            self.write("b.json", json.dumps(self.stock.recording()).replace(self.stock.url, self.site.url)),
        )
        report = self.ok("flow", "run", "b", "--rows", self.workbook(stock.parts(2)), "--json").json
        flow = report["flow"]
        self.assertEqual([each["ok"] for each in flow["actions"][:7]], [True, True, False, True, None, None, None])
        self.assertEqual(
            (flow["ok"], flow["mode"], flow["title"], report["pending"]), (False, "dry-run", "New part", None)
        )
        self.assertEqual(([path for path in self.site.gets if "icon" not in path], self.site.posts), (["/"], []))
        self.assertIn("3 of the 7 steps could not be checked", flow["summary"])
        self.assertEqual(self.browsers(), [])


class Resuming(StockCase, PageCase):
    def setUp(self):
        super().setUp()
        self.rows = stock.parts(5)
        self.faulty = [{**row, "count": "nine"} if row["part"] == "003" else row for row in self.rows]

    def test_from_the_message_alone(self):
        self.ok("flow", "run", "stock", "--rows", self.workbook(self.faulty), "--execute")
        ran = self.cli("approve")
        self.assertIn("The count must be a whole number.", ran.err)
        self.assertIn("rows 1-2 went through, row 3 stopped, rows 4-5 not started", ran.err)
        self.workbook(self.rows)
        self.ok(*shlex.split(re.search("to go on: (.*)", ran.out + ran.err)[1]))
        self.ok("approve")
        self.assertEqual(self.stock.saved, self.rows)

    def test_on_the_page(self):
        self.ok("flow", "run", "stock", "--rows", self.workbook(self.faulty), "--execute")
        self.serve()
        page = self.open()
        expect(waiting(page)).to_contain_text('row 1: type "001" into')
        self.inspect(page, "flow")
        approve(page, "flow stock, 5 rows")
        expect(page.get_by_text("row 3 did not go through")).to_be_visible()
        self.inspect(page, "flow-stopped")
        self.assertNotRegex(page.locator("body").text_content(), "--from-row")
        self.bot().offer(visit(self.site.url))
        approve(page, "open http")
        self.workbook(self.rows)
        expect(page.locator(".card")).to_have_count(2)
        button(page, "Go on from row 3").click()
        approve(page, "flow stock, 3 rows")
        expect(page.locator(".card").get_by_text("stock: rows 3-5 went through")).to_be_visible()
        expect(button(page, "Go on from row 3")).to_have_count(0)
        self.assertEqual(self.stock.saved, self.rows)

    def test_rows_that_are_struck_out_stay_out_after_an_edit(self):
        pending = self.ok("flow", "run", "stock", "--rows", self.workbook(self.rows), "--execute", "--json").json
        self.serve()
        page = self.open()
        expect(waiting(page)).to_contain_text("row 2:")
        for tick in page.get_by_role("checkbox", name="row 2:").all():
            tick.uncheck()
        button(page, "Edit").click()
        expect(page.locator("#command-help")).to_contain_text("stay out")
        button(page, "Preview it").click()
        expect(waiting(page)).not_to_contain_text(pending["pending"]["id"])
        approve(page, "flow stock, 5 rows")
        self.assertEqual(self.stock.saved, [self.rows[0], *self.rows[2:]])


class Recordings(BrowserCase, PageCase):
    """rrweb itself records a person's work, as a site's own script would."""

    SIGN_IN = """<title>Sign in</title><form method=post action=/in><label>User <input name=user></label>
        <label>Code word <input name=word type=password></label></form>
        <script>document.forms[0].onkeydown = (e) => { if (e.key == "Enter") e.target.form.submit() }</script>"""
    ORDER = """<title>Order</title><form method=post action=/order><div id=late></div>
        <label for=size>Size</label><select id=size name=size><option value=1>Small<option value=2>Large</select>
        <label><input type=checkbox name=gift> As a gift</label><button><b>Send</b> order</button></form>
        <script>setTimeout(() => late.innerHTML = "<label>Note <textarea name=note></textarea>", 200)</script>"""

    def record(self, work):
        events, context = [], self.browser.new_context()
        self.addCleanup(context.close)
        context.expose_function("keep", events.append)
        # The page is hidden until then, so that no work comes before the recording.
        start = """const hiding = new CSSStyleSheet();
            hiding.replaceSync("body { display: none }");
            document.adoptedStyleSheets = [hiding];
            addEventListener("load", () => (rrweb.record({emit: keep}), hiding.replaceSync("")))"""
        recorder = from_npm("rrweb", "dist/rrweb.umd.cjs")
        context.add_init_script(f"if (top === self) {{ {recorder}\n;{start} }}")  # rrweb makes frames of its own
        work(page := context.new_page())
        expect(page).to_have_title("Thanks")
        # Playwright hands the events over only during its own calls, such as `title`.
        wait_for(lambda: page.title() and "Received" in json.dumps(events))
        self.site.posts.clear()
        return self.write("order.json", json.dumps({"events": events}))

    def test_a_paste_into_an_editor_that_the_page_has_focused_is_named(self):
        def work(page):
            page.goto(self.site.url)
            page.get_by_text("Reply").click()
            expect(page.locator("#late div")).to_be_focused()
            page.keyboard.insert_text("Dear Ann")
            page.get_by_text("Send").click()

        self.page("""<title>Mail</title><form method=post action=/order><div id=late></div><button>Send</button></form>
            <button onclick="late.innerHTML = '<div contenteditable></div>'; late.firstChild.focus()">Reply</button>""")
        self.assertRegex(self.ok("flow", "import", self.record(work)).out, "rich-text editor.*add a browser.type call")

    def test_a_fresh_recording_of_two_pages_replays_and_its_password_is_written_nowhere(self):
        def work(page):
            page.goto(self.site.url)
            page.get_by_label("User").click()
            page.get_by_label("User").press_sequentially("ann")
            page.get_by_label("Code word").press_sequentially("an old one")
            page.keyboard.press("Enter")
            page.get_by_label("Note").click()
            page.get_by_label("Note").press_sequentially("Ring twice")
            page.get_by_label("Size").select_option("Large")
            page.get_by_text("As a gift").click()
            page.get_by_text("Send").click()

        self.page(self.SIGN_IN)
        self.page(lambda sent: f"{self.ORDER}<p>Your word is {sent.form['word']}", "/in")
        flow = self.ok("flow", "import", self.record(work), "--json").json["flows"][0]
        self.assertEqual(flow["parameters"], {"user": "ann", "note": "Ring twice", "size": "Large"})
        self.assertIn("MIRROR_SECRET_CODE_WORD is not set", self.ok("flow", "run", "order").out)
        self.ok("task", "Order a small one for Bo")
        self.propose({"cmd": "flow.order", "user": "bo", "size": "Small"})
        self.assert_fails(self.cli("approve"), 2, "MIRROR_SECRET_CODE_WORD")
        ran = self.ok("approve", "--json", MIRROR_SECRET_CODE_WORD=PASSWORD)
        sent = [{"user": "bo", "word": PASSWORD}, {"note": "Ring twice", "size": "1", "gift": "on"}]
        self.assertEqual([form for _, form in self.site.posts], sent)
        self.assertIn("Your word is", self.conversation())
        written = [path for path in self.home.rglob("*") if path.is_file()]
        for text in (ran.out, ran.err, self.conversation(), *(path.read_text(errors="replace") for path in written)):
            self.assertNotIn(PASSWORD, text)


class OverRows(BrowserCase):
    def run_rows(self, steps, table, *flags, path="/"):
        recording = {"steps": [{"type": "navigate", "url": self.site.url + path}, *steps]}
        self.ok("flow", "import", self.write("job.json", json.dumps(recording)), *flags)
        return self.ok("flow", "run", "job", "--rows", self.write("rows.csv", table), "--execute")

    def test_a_box_follows_its_column_or_the_item_says_that_it_does_not(self):
        self.page(
            "<form method=post action=/in><input name=who><label><input type=checkbox name=n>News</label><button>Go"
        )
        self.page("<title>Thanks</title>", "/in")
        steps = step("change", "[name=who]", value="A"), step("click", "label", "text/News"), step("click", "aria/Go")
        self.assertIn('WARNING: "News" is clicked in every row', self.run_rows(steps, "who,News\nB,no\n").out)
        self.ok("deny")
        self.ok("flow", "forget", "job")
        ran = self.run_rows(steps, "who,News\nB,no\nC,Yes\n", "--param", "news")
        self.assertIn('row 1: set checkbox "News" to "no"', ran.out)
        self.ok("approve")
        self.assertEqual([form for _, form in self.site.posts], [{"who": "B"}, {"who": "C", "n": "on"}])

    def test_a_row_that_is_refused_with_http_200_stops_the_run(self):
        def form(request):
            count = getattr(request, "form", {}).get("count", "")
            marks, said = ("", "Saved.") if count.isdigit() else (f"aria-invalid=true value={count}", "Nur Ziffern.")
            told = f"<input name=count {marks}><p role=alert>{said}</p>" if count else "<input name=count>"
            return f"<title>Stock</title><form method=post>{told}<button>Go</button>"

        self.page(form)
        self.run_rows([step("change", "[name=count]", value="1"), step("click", "aria/Go")], "count\n5\nnine\n7\n")
        ran = self.cli("approve")
        self.assertRegex(ran.out, "(?s)row 1 went through, row 2 stopped.*Nur Ziffern.*row 2 did not go through")
        self.assertEqual((ran.code, len(self.site.posts)), (1, 2))

    def test_each_row_gets_a_new_page_though_its_address_has_a_fragment(self):
        self.page("""<input id=n><input type=checkbox id=x><button id=go onclick="location.hash = 'saved';
            fetch('/save', {method: 'POST', body: `express=${x.checked}`})">Save</button>""")
        steps = [step("change", "#n", value="Zed"), step("click", "#x"), step("click", "#go")]
        self.run_rows(steps, "n\nAnn\nBo\n", path="/#/orders/new")
        self.ok("approve")
        self.assertEqual([form["express"] for _, form in self.site.posts], ["true", "true"])

    def test_the_next_address_may_hold_the_typed_value_as_a_slug(self):
        self.page("<form method=post action=/save><input name=who><button>Go")
        self.site.pages.update({"/save": (303, {"Location": "/parts/nut"}, ""), "/parts/nut": "Saved"})
        arrival = {"type": "navigation", "url": f"{self.site.url}/parts/bolt"}
        steps = step("change", "[name=who]", value="Bolt"), step("click", "aria/Go", assertedEvents=[arrival])
        self.run_rows(steps, "who\nNut\n")
        self.ok("approve")

    def test_a_dry_run_checks_a_row_only_against_its_own_page(self):
        self.page("<select aria-label=Colour><option>-<option>Red</select>", "/bolt")
        calls = [visit(self.site.url + "/{{part:url}}"), select("Colour", "{{colour}}")]
        flow = {"format": 1, "parameters": {"part": "", "colour": ""}, "calls": calls}
        self.write("home/flows/job.json", json.dumps(flow))
        table = self.write("rows.csv", "part,colour\nbolt,Red\nnut,Blue\nbolt,Blue\n")
        actions = self.ok("flow", "run", "job", "--rows", table, "--json").json["flow"]["actions"]
        self.assertEqual([each["ok"] for each in actions], [True, True, None, None, True, False])

    def test_a_redirect_past_the_login_page_is_reported(self):
        form = "<form method=post action=/in><input name=who><button>Go"
        self.page(lambda _: "<script>location.replace('/in')</script>" if self.site.posts else form)
        self.page("<title>Welcome</title>", "/in")
        self.run_rows([step("change", "[name=who]", value="A"), step("click", "aria/Go")], "who\nB\nC\n")
        self.assertIn(f"the site led from {self.site.url}/ to {self.site.url}/in", self.cli("approve").out)


class Saving(BrowserCase):
    def test_what_was_approved_runs_again_with_another_value_and_a_secret(self):
        form = "<form method=post><label>Who <input name=who></label><label>PIN <input name=pin></label><button>Go"
        open_the_form = self.page(lambda sent: form if sent.command == "GET" else "<title>Thanks</title>")
        self.outputs(open_the_form, fill("Who", "Ann"), fill("PIN", "4711"), click("Go"))
        self.driver.close()
        self.ok("flow", "save", "call", "--param", "who=Ann")
        self.assertNotIn("4711", (self.home / "flows/call.json").read_text())
        os.environ["MIRROR_SECRET_PIN"] = "0815"
        self.ok("flow", "run", "call", "--set", "who=Bo", "--execute")
        self.ok("approve")
        self.assertEqual(self.site.posts[-1], ("/", {"who": "Bo", "pin": "0815"}))

    def test_a_password_is_kept_out_whatever_its_field_is_called_and_though_the_model_repeats_it(self):
        calls = self.page("<input type=password aria-label=Geheimzahl>"), fill("Geheimzahl", PASSWORD)
        self.driver.approve(self.driver.offer(batch(*calls, why=f"Log in with {PASSWORD}."))["pending"]["id"])
        self.driver.close()
        self.ok("flow", "save", "login")
        flow = json.loads((self.home / "flows/login.json").read_text())
        self.assertEqual((flow["about"], flow["calls"][1]), ("", fill("Geheimzahl", "", secret="GEHEIMZAHL")))


class Kills(RowsCase):
    def test_a_kill_at_any_write_sends_no_row_twice(self):
        def prepare():
            self.keep("post", {"cmd": "post", "text": "{{part}}"}, part="x")
            self.run_rows("--execute")
            (self.home / "posted").touch()

        self.table.write_text("part\na\nb\n")
        for _ in self.at_each_write("kill", prepare, "approve"):
            if (info := self.status())["pending"]:
                self.ok("approve")
            elif info["unknown"]:
                row = info["flow"]["stopped_at_row"]
                self.assertTrue(info["flow"]["is_in_doubt"])
                has_run = len(self.posted()) == row
                self.ok("resolve", "ran" if has_run else "not-ran")
                if row + has_run <= 2:
                    self.run_rows("--from-row", row + has_run, "--execute")
                    self.ok("approve")
            self.assertEqual(self.posted(), ["a", "b"])
