"""The browser layer in real Chromium, on the kinds of page that real sites have."""

import os
import signal
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

from browser_support import BACK, READ, BrowserCase, click, click_nth, fill, from_npm, on, press, select, visit
from support import batch, finish, talk, wait_for

from mirrorbot.lib.errors import Failed, GateClosed, OutcomeUnknown

FORM = """<title>Parts</title><nav><a href=/a>Home</a></nav><h1>New <em>part</em></h1>
<p>Fill in <b>all</b> of it.<br>Then save.
<form method=post action=/save>
<label>Name <input name=name required></label>
<label for=c>Colour</label><select id=c name=colour><option value=r>Red<option value=b>Blue</select>
<label><input type=checkbox name=urgent> Urgent</label>
<label>Due <input type=date name=due></label>
<label>Notes <textarea name=notes>old</textarea></label>
<input type=hidden name=token value=t><button hidden>Ghost</button><button>Save</button></form>
<table><tr><th>Part<th>Do<tr><td>Bolt<td><button>Delete</button><tr><td>Nut<td><button>Delete</button></table>"""
# Defines `hit(what)`, with which a page tells the test's site that something was clicked.
REPORTING = "<script>const hit = (what) => fetch('/hit', {method: 'POST', body: 'what=' + what})</script>"


class Pages(BrowserCase):
    def test_the_outline(self):
        self.assertEqual(
            self.outputs(self.page(FORM))[0].split("\n"),
            [
                f'The page is "Parts" at {self.site.url}/',
                'navigation ""',
                '  link "Home"',
                'heading "New part"',
                'text "Fill in all of it."',
                'text "Then save."',
                'textbox "Name" (required)',
                'combobox "Colour" = "Red" options: "Red", "Blue"',
                'checkbox "Urgent"',
                'date "Due"',
                'textbox "Notes" = "old"',
                'button "Save"',
                'row "Part" | "Do"',
                'row "Bolt" | button "Delete" nth=1',
                'row "Nut" | button "Delete" nth=2',
            ],
        )

    def test_one_batch_of_the_model_fills_in_a_form_and_learns_the_result(self):
        self.site.pages["/save"] = (303, {"Location": "/saved"}, "")
        self.page("<title>Saved</title>Part 17 is in stock.", "/saved")
        calls = [self.page(FORM), fill("Name", 'Bolt "M8" é'), select("Colour", "blue"), click("Urgent", "checkbox")]
        calls += [fill("Due", "2027-01-31", "date"), fill("Notes", "one\ntwo"), click("Save")]
        self.ok("task", "Add a bolt")
        self.do(batch(*calls))
        sent = {"name": 'Bolt "M8" é', "colour": "b", "urgent": "on", "due": "2027-01-31", "notes": "one\r\ntwo"}
        self.assertEqual(self.site.posts, [("/save", {**sent, "token": "t"})])
        told = self.conversation()
        self.assertIn('Changed on the page:\ncheckbox "Urgent" (checked)', told)
        self.assertIn(f'The page is "Saved" at {self.site.url}/saved\ntext "Part 17 is in stock."', told)
        self.assertEqual(self.browsers(), [])

    def test_react_sees_what_is_typed_and_chosen(self):
        for package in ("react", "react-dom"):
            script = from_npm(package, f"umd/{package}.production.min.js")
            self.site.pages[f"/{package}.js"] = (200, {"Content-Type": "text/javascript"}, script)
        app = """<div id=root></div><script src=/react.js></script><script src=/react-dom.js></script><script>
        const h = React.createElement;
        function App() {
          const [all, set] = React.useState({Name: "old", Day: "", Size: "S"});
          const bound = (key) => ({"aria-label": key, value: all[key], onChange: (e) => set({...all, [key]: e.target.value})});
          return h("div", {}, h("input", bound("Name")), h("input", {type: "date", ...bound("Day")}),
            h("select", bound("Size"), h("option", {}, "S"), h("option", {}, "L")), h("p", {}, Object.values(all).join("/")));
        }
        ReactDOM.createRoot(root).render(h(App))</script>"""  # noqa: E501
        said = self.outputs(self.page(app), fill("Name", "new"), fill("Day", "2027-02-03", "date"), select("Size", "L"))
        self.assertIn('text "new/2027-02-03/L"', said[-1])
        self.assertIn('text "/2027-02-03/L"', self.outputs(fill("Name", ""))[0])

    def test_what_arrives_late(self):
        self.site.pages["/slow"] = lambda _: time.sleep(0.5) or "Found 3"
        late = """<p id=out></p><script>
        setTimeout(() => document.body.insertAdjacentHTML("beforeend", "<button onclick=go()>Search</button>"), 1500);
        const go = () => setTimeout(async () => { out.innerHTML = await (await fetch("/slow")).text();
          setTimeout(() => out.append(", sorted"), 200); setTimeout(() => out.remove(), 2500) }, 300)</script>"""
        opened, clicked = self.outputs(self.page(late), click("Search"))
        self.assertNotIn("Search", opened)
        self.assertIn('text "Found 3, sorted"', clicked)

    def test_a_page_that_never_goes_idle(self):
        self.never_answer("/poll")
        restless = """<button onclick="this.innerText='Hit'">Go</button><img src=/poll><script>fetch("/poll");
        (function tick() { setTimeout(tick, 100) })(); (function draw() { requestAnimationFrame(draw) })();
        (async () => { for (;;) await new Promise((go) => setTimeout(go, 50)) })()</script>"""
        self.assertIn('button "Hit"', self.outputs(self.page(restless), click("Go"))[1])

    def test_shadow_roots_styled_controls_and_editors(self):
        parts = """<div id=a>Slotted</div><div id=b></div><div style=height:3000px></div>
        <header style="position:fixed;top:0;height:5px;width:100%"></header>
        <label><input type=checkbox style="position:absolute;opacity:0;width:0;height:0"><span>Agree</span></label>
        <div contenteditable role=textbox aria-label=Body>old</div><div onclick="hit('div')">Plain words</div><script>
        a.attachShadow({mode: "open"}).innerHTML = `<button onclick="hit('open')"><slot></slot></button>`;
        b.attachShadow({mode: "closed"}).innerHTML = `<input aria-label=Inner><button onclick="hit('closed')">Shut</button>`
        </script>"""  # noqa: E501
        calls = [click("Agree", "checkbox"), click("Slotted"), fill("Inner", "x"), click("Shut"), fill("Body", "new")]
        said = self.outputs(self.page(REPORTING + parts), *calls, click("Plain words", "text"), READ)[-1]
        self.assertEqual([form["what"] for _, form in self.site.posts], ["open", "closed", "div"])
        for line in ('checkbox "Agree" (checked)', 'textbox "Inner" = "x"', 'textbox "Body" = "new"'):
            self.assertIn(line, said)

    def test_frames(self):
        for name in ("Near", "Far"):
            form = f"<form method=post action=/{name}><input name=a aria-label={name}><button>Send {name}</button>"
            self.page(f"<div style=height:400px></div>{form}", f"/{name}.html")
        frames = f"""<h1>Top</h1><iframe src=/Near.html style="border:9px solid;padding:7px"></iframe>
        <div style=height:2000px></div><iframe src={self.site.other_url}/Far.html></iframe>"""
        opened, _, sent = self.outputs(self.page(frames), fill("Near", "1"), click("Send Near"))
        self.assertIn(f'iframe "" origin={self.site.other_url}\n  textbox "Far"', opened)
        self.assertIn('heading "Received"', sent)
        self.assertIn(
            f"is in a frame of {self.site.other_url}, not of {self.site.url}", self.failure(click("Send Far"))
        )
        far = {"origin": self.site.other_url}
        self.assertIn("would go to a frame of", self.failure(fill("Far", "2", **far), press("Enter")))
        self.assertIn('heading "Received"', self.outputs(press("Enter", **far))[0])
        self.outputs(visit(self.site.url), fill("Far", "3", **far), click("Send Far", **far))
        self.assertEqual(self.site.posts, [("/Near", {"a": "1"}), ("/Far", {"a": "2"}), ("/Far", {"a": "3"})])

    def test_dialogs(self):
        asking = """<script>alert("Welcome"); onbeforeunload = (event) => event.preventDefault()</script>
        <button onclick="confirm('Really?') && hit('deleted')">Delete</button>
        <button onclick="hit(prompt('Name?'))">Rename</button>"""
        self.assertIn('The page said "Welcome".', self.outputs(self.page(REPORTING + asking))[0])
        self.assertIn('the page asked "Really?", and was told no', self.failure(click("Delete")))
        self.assertEqual(self.site.posts, [])
        self.outputs(click("Delete", accept=True), click("Rename", reply="Ada"), self.page("<h1>Next</h1>", "/next"))
        self.assertEqual([form["what"] for _, form in self.site.posts], ["deleted", "Ada"])

    def test_popups_and_going_back(self):
        self.page(
            "<title>Pick</title><button onclick=\"opener.out.innerText='Picked';window.close()\">This</button>", "/p"
        )
        self.page("<title>Other</title>", "/other")
        main = """<title>Main</title><p id=out></p><button onclick="window.open('/p','','width=300')">Choose</button>
        <a href=/other target=_blank>Tab</a> <a href=/other>Same</a>"""
        calls = [click("Choose"), click("This"), click("Tab", "link"), BACK, click("Same", "link"), BACK]
        said = self.outputs(self.page(main), *calls)
        titles = [each.split('"')[1] for each in said]
        self.assertEqual(titles, ["Main", "Pick", "Main", "Other", "Main", "Other", "Main"])
        self.assertIn('text "Picked"', said[2])
        self.assertIn("no earlier page", self.failure(BACK))

    def test_redirects_of_every_kind(self):
        self.site.pages["/1"] = (302, {"Location": "/2"}, "")
        self.page("<script>location.replace('/3')</script>", "/2")
        self.page("<meta http-equiv=refresh content='0;url=/4'>", "/3")
        self.page("<script>setTimeout(() => location = '/5', 200)</script>", "/4")
        self.page("<title>End</title><button onclick=\"history.pushState(0,'','/6#x')\">On</button>", "/5")
        opened, clicked = self.outputs(visit(f"{self.site.url}/1"), click("On"))
        self.assertIn(f'"End" at {self.site.url}/5', opened)
        self.assertIn(f"at {self.site.url}/6#x", clicked)

    def test_the_outline_keeps_empty_cells_struck_text_and_partial_states(self):
        page = """<table><tr><th>A<th>B<th>C<tr><td>1<td><td><p>3<p>4</table><p><del>$10</del> <ins>$5</ins></p>
        <progress aria-label=Done value=1 max=4></progress><div role=checkbox aria-checked=mixed>All</div>
        <div contenteditable></div><ul id=u><li>Milk</ul><button onclick="u.innerHTML+='<li>Milk'">More</button>"""
        opened, more, typed = self.outputs(self.page(page), click("More"), fill("", "Dear"))
        expected = ['row "1" | "" | "3" "4"', 'text "$10" (struck out)', 'text "$5"', 'progressbar "Done" = "1"']
        self.assertEqual(opened.split("\n")[2:8], [*expected, 'checkbox "All" (partly checked)', 'textbox ""'])
        self.assertEqual(
            [more, typed], ['Changed on the page:\ntext "Milk"', 'Changed on the page:\ntextbox "" = "Dear"']
        )

    def test_awkward_but_usable_elements(self):
        page = """<a href=#f onclick="hit('float')"><span style=float:left>Floated</span></a>
        <p style=clear:both><a href=#c style=display:contents onclick="hit('contents')"><b>Bare</b></a>
        <div onclick="hit('row')" style=width:400px>Invoice 7<span onclick="hit('bin')" style="margin-left:90px;padding:0 90px"></span></div>
        <div role=combobox aria-label=State aria-expanded=true><input aria-label=Filter>
        <ul role=listbox><li role=option onclick="hit('texas')">Texas</ul></div>
        <form method=post action=/hit><input name=what aria-label=Name onblur="h.hidden=false">
        <p id=h hidden style=height:80px>Looks good</p><div><button>Save</button></div></form>"""  # noqa: E501
        calls = [click("Floated", "link"), click("Bare", "link"), click("Invoice 7", "text"), fill("Filter", "t")]
        self.outputs(
            self.page(REPORTING + page), *calls, click("Texas", "option"), fill("Name", "moved"), click("Save")
        )
        self.assertEqual([form["what"] for _, form in self.site.posts], ["float", "contents", "row", "texas", "moved"])

    def test_lists_with_several_choices_or_equal_values(self):
        page = """<select multiple aria-label=A><option selected>a<option>c</select>
        <select aria-label=B><option value=1>USA<option value=1>Canada</select>"""
        said = self.outputs(self.page(page), select("A", "c", "listbox"), select("B", "Canada"), READ)[-1]
        self.assertIn('option "a"\n  option "c" (selected)\ncombobox "B" = "Canada"', said)

    def test_several_choices_are_all_sent(self):
        page = """<form method=post action=/save onsubmit="sizes.value = [...s.selectedOptions].map((o) => o.text)">
        <select id=s multiple aria-label=Size><option>S<option>M<option>L</select>
        <input type=hidden id=sizes name=sizes><button>Save</button></form>"""
        picks = [select("Size", size, "listbox") for size in "SL"]
        said = self.outputs(self.page(page), *picks, click("Save"))
        self.assertIn('["S","L"]', said[2])
        self.assertEqual(self.site.posts, [("/save", {"sizes": "S,L"})])

    def test_workers_run_and_their_requests_count(self):
        send = "fetch('/save', {method: 'POST', body: 'a=1'})"
        scripts = {
            "/own.js": f"onmessage = () => setTimeout(() => {send}, 100)",
            "/outer.js": "const inner = new Worker('/own.js'); onmessage = () => inner.postMessage(0)",
            "/shared.js": f"onconnect = (event) => (event.ports[0].onmessage = () => {send})",
            "/service.js": f"onmessage = (event) => event.waitUntil({send})",
        }
        self.site.pages.update({path: (200, {"Content-Type": "text/javascript"}, js) for path, js in scripts.items()})
        self.site.pages["/save"] = (422, {}, "No.")
        ready = "navigator.serviceWorker.register('/service.js'); navigator.serviceWorker.ready.then((it) => {"
        ready += "w = it.active; document.body.append(Object.assign(document.createElement('h1'), {innerText: 'Up'}))})"
        for count, (at_load, on_click) in enumerate(
            (
                ("w = new Worker('/own.js')", "w"),
                ("", "new Worker('/own.js')"),
                ("w = new Worker('/outer.js')", "w"),
                ("w = new SharedWorker('/shared.js').port", "w"),
                (ready, "w"),
            ),
            1,
        ):
            with self.subTest(at_load or on_click):
                heading = "" if at_load == ready else "<h1>Up</h1>"
                page = f'{heading}<button onclick="{on_click}.postMessage(0)">Save</button><script>{at_load}</script>'
                said = self.failure(self.page(page), {**READ, "target": on("Up", "heading")}, click("Save"))
                self.assertIn("HTTP 422", said)
                self.assertEqual(len(self.site.posts), count)

    def test_what_is_not_drawn_until_it_is_scrolled_to(self):
        part = "<section style='content-visibility: auto; contain-intrinsic-size: 50px'>{}</section>"
        far = part.format(part.format("<button onclick='hit(1)'>Far</button>"))
        page = REPORTING + "<div style='height: 9000px'></div>" + part.format("<p style='height: 900px'>a") * 5 + far
        self.assertIn('button "Far"', self.outputs(self.page(page), click("Far"))[0])
        self.assertEqual(len(self.site.posts), 1)

    def test_superscripts_and_subscripts_are_marked(self):
        self.assertIn('text "2^(10) of H_(2)O"', self.outputs(self.page("2<sup>10</sup> of H<sub>2</sub>O"))[0])

    def test_shifted_keys_and_punctuation(self):
        page = """<input aria-label=A onkeydown="seen.append(` ${event.code}:${event.keyCode}`)"><p id=seen>"""
        said = self.outputs(self.page(page), click("A", "textbox"), *map(press, ("Shift+1", "/", "Shift+=", "?")), READ)
        self.assertIn('"!/+?"\ntext "Digit1:49 Slash:191 Equal:187 Slash:191"', said[-1])

    def test_a_form_that_checks_itself_after_it_is_sent(self):
        form = """<form onsubmit="hit(1).then(() => {reset(); m.focus(); checkValidity()}); return false"
        oninput="checkValidity()"><input id=m type=email aria-label=To required><button>Send</button></form>"""
        self.outputs(self.page(REPORTING + form), fill("To", "a"), press("@"), press("Shift+b"), click("Send"))
        self.assertEqual(len(self.site.posts), 1)

    def test_a_page_that_may_run_no_script(self):
        self.site.pages["/"] = (200, {"Content-Security-Policy": "sandbox"}, "<a href=#end>Down</a>")
        self.assertIn("/#end", self.outputs(visit(self.site.url), click("Down", "link"))[1])

    def test_a_blank_popup_has_its_openers_origin_but_gets_no_call_meant_for_the_opener(self):
        write = (
            "const w = window.open(); w.document.body.innerHTML = `<button onclick=opener.hit('popup')>Pay</button>`"
        )
        self.outputs(
            self.page(f'{REPORTING}<button onclick="setTimeout(() => {{{write}}}, 1500)">Pay</button>'), click("Pay")
        )
        id = self.driver.offer(click("Pay"))["pending"]["id"]
        wait_for(lambda: len(self.driver.read(lambda s: s.home.memos["browser"]["browser"].tabs.open)) == 2)
        self.assertRaisesRegex(GateClosed, "a popup has opened", self.driver.approve, id)
        self.driver.deny(id)
        self.assertIn("about:blank", self.outputs(READ)[0])
        self.assertIn(self.site.url, self.outputs(click("Pay"), BACK)[1])

    def test_keys(self):
        keys = [press("Control+a"), press("b"), press("Tab"), press("ArrowDown"), press("Shift+Tab"), press("enter")]
        self.outputs(self.page(FORM), fill("Name", "old"), *keys)
        self.assertEqual([self.site.posts[0][1][key] for key in ("name", "colour")], ["b", "b"])


class NothingIsClicked(BrowserCase):
    def test_each_failure_names_what_was_found(self):
        os.environ["MIRROR_BROWSER_TIMEOUT"] = "1"
        page = """<body onclick=hit(1)><button>Remove</button><button>Remove</button><button disabled>Off</button>
        <p style=position:relative><button>Under</button><span id=veil style="position:absolute;inset:0">Cookies?</span>
        <div role=link aria-label=Card style=width:80px><button style=width:80px;height:99px>Buy</button><br>Now</div>
        <div role=button aria-label=Photo style=width:30px><b role=checkbox style=display:block;height:30px></b></div>
        <input type=range max=10 aria-label=Volume>
        <input aria-label=Code maxlength=3><input aria-label=Count type=number>
        <select aria-label=Size><option>S<option>L</select>"""
        self.outputs(self.page(REPORTING + page))
        for call, words in (
            (click("Remov"), 'there is no button "Remov"; there is button "Remove", button "Off"'),
            (click("Remove"), '2 elements are button "Remove"; say which with "nth"'),
            (click_nth("Remove", 3), "the last is nth=2"),
            (click("Off"), 'button "Off" is disabled'),
            (click("Under"), 'is covered by <span id="veil"> "Cookies?"'),
            (click("Card", "link"), 'is covered by <button> "Buy"'),
            (click("Photo"), "is covered by <b>"),
            (fill("Volume", "50", "slider"), "takes a step from 0 to 10"),
            (select("Code", "M", "textbox"), "is not a plain list"),
            (fill("Code", "1234"), "takes 3 characters, not 4"),
            (fill("Count", "1,5", "spinbutton"), 'takes a number such as 12.5, not "1,5"'),
            (fill("Buy", "x", "button"), "is neither a field"),
            (select("Size", "M"), 'it has "S", "L"'),
        ):
            with self.subTest(words):
                self.assertIn(words, self.failure(call))
        self.assertEqual(self.site.posts, [])

    def test_nth_counts_as_the_outline_does(self):
        buttons = "".join(f"<button onclick=hit({number})>Remove</button>" for number in (1, 2, 3))
        self.outputs(self.page(REPORTING + buttons), click_nth("Remove", 2))
        self.assertEqual(self.site.posts, [("/hit", {"what": "2"})])

    def test_another_origin(self):
        self.page(REPORTING + "<button onclick=hit(1)>Pay</button>", "/pay")
        self.site.pages["/"] = (302, {"Location": f"{self.site.other_url}/pay"}, "")
        said = self.failure(visit(self.site.url), click("Pay"))
        self.assertIn(f"the page is on {self.site.other_url}, not on {self.site.url}", said)
        self.assertEqual(self.site.posts, [])
        self.assertIn(f"on {self.site.other_url}", self.driver.offer(click("Pay"))["pending"]["text"])

    def test_something_that_jumps_under_the_pointer(self):
        trap = """<button onmousemove="bad.hidden=false">Save</button>
        <button id=bad hidden onclick=hit(1) onmousedown=hit(2) style="position:absolute;inset:0;width:99%">Bad"""
        self.assertIn("moved or was covered", self.failure(self.page(REPORTING + trap), click("Save")))
        inside = """<style>div:hover button {display: block}</style><div role=button style=position:relative>Open
        <button hidden onclick=hit(1) style="position:absolute;inset:0;width:99%">Delete</button></div>"""
        self.assertIn(
            "covered", self.failure(self.page(REPORTING + "<p style=height:99px></p>" + inside), click("Open"))
        )
        self.assertEqual(self.site.posts, [])


class Fragments(BrowserCase):
    def test_a_jump_to_an_anchor_keeps_the_page_and_the_same_address_again_does_not(self):
        form, anchor = self.page("<input aria-label=Name>"), visit(f"{self.site.url}/#end")
        *_, jumped, again, back = self.outputs(form, fill("Name", "Ada"), anchor, anchor, BACK)
        self.assertEqual(("Ada" in jumped, "Ada" in again, "about:blank" in back), (True, False, False))


class FailedRequests(BrowserCase):
    def test_a_form_that_does_not_go_through(self):
        self.assertIn('did not send the form, because of "Name": Please', self.failure(self.page(FORM), click("Save")))
        self.site.pages["/save"] = (422, {}, "That name is taken.")
        said = self.failure(fill("Name", "x"), click("Save"))
        self.assertRegex(said, r"^POST \S+/save was answered with HTTP 422; the page says .That name is taken")
        by_script = "<button onclick=\"fetch('/save', {method: 'POST', body: 'a=1'})\">Send</button>"
        self.assertIn("HTTP 422", self.failure(self.page(by_script), click("Send")))

    def test_a_form_that_is_refused_with_http_200(self):
        form = "<form method=post action=/save><input aria-label=Count name=n {}>{}<button>Save</button></form>"
        for marks, beside, words in (
            ("aria-invalid=true value=x", "<p role=alert>Not a number.", "Not a number."),
            ("aria-invalid=true aria-describedby=e", "<p id=e>Zu klein.", "Zu klein."),
            ("aria-invalid=true value=x", "", "Count"),
            ("", "<p role=alert class='alert alert-danger'>Vergeben.", "Vergeben."),
            ("", "<p role=alert>The count must be whole.", "must be whole"),
        ):
            self.site.pages["/save"] = form.format(marks, beside)
            for send in (click("Save"), press("Enter")):
                said = self.failure(self.page(form.format("", "")), fill("Count", "x"), send)
                self.assertRegex(said, f"^the form was refused; the page says .*{words}")
        self.assertIn("must be whole", self.failure(click("Save")))
        by_script = """onsubmit="n.ariaInvalid = true; e.innerText = 'Too short.'; return false" """
        page = form.format("", "<p id=e role=alert></p>").replace("<form ", f"<form {by_script}")
        self.assertIn("Too short.", self.failure(self.page(page), click("Save")))

    def test_the_usual_words_of_an_error_and_of_a_success(self):
        errors = (
            "2 errors prohibited this part from being saved",
            "Please correct the errors below.",
            "Something went wrong.",
            "Received date is required.",
            "The file that you sent is too long.",
            "Your session has expired.",
            "It has not been saved.",
        )
        successes = "Saved with no errors.", "Updated to Rejected.", "Sent and cannot be changed.", "0 errors. Saved."
        form = self.page("<form method=post action=/save><button>Save</button></form>")
        for words in (*errors, *successes):
            with self.subTest(words):
                self.site.pages["/save"] = f"<p role=alert>{words}"
                if words in errors:
                    self.assertIn(f'refused; the page says "{words}"', self.failure(form, click("Save")))
                else:
                    self.outputs(form, click("Save"))

    def test_a_form_that_is_refused_in_an_alert_box(self):
        form = """<form onsubmit="alert('{}'); return false"><button>Save</button></form>"""
        said = self.failure(self.page(form.format("Name is required.")), click("Save"))
        self.assertRegex(said, '^the form was refused; the page says "Name is required."')
        self.outputs(self.page(form.format("Saved.")), click("Save"))

    def test_an_alert_that_is_not_about_a_refusal_does_not_fail_the_call(self):
        form = "<form method=post action=/save><input aria-label=Count {}><button>Save</button></form>"
        banner = "<p role=alert class=alert-danger>This is the test site.</p>"
        self.site.pages["/save"] = banner + "<p role=alert>Saved.</p>" + form.format("aria-invalid=false")
        self.outputs(self.page(banner + form.format("")), fill("Count", "1"), click("Save"))
        for answer in (
            '<p role=alert>Ticket "Login error" is number 7.</p>',
            "<p role=alert>Account created. The user must confirm it.</p>",
            "<p class=alert-success>Fertig.</p><p class=alert-danger>3 invoices are overdue.</p>",
            "<p role=alert>Saved!</p>" + form.format("aria-invalid=true"),
            "<input aria-label=City aria-invalid=true>",
        ):
            self.site.pages["/save"] = answer
            self.outputs(self.page(form.format("")), fill("Count", "Login error"), click("Save"))
        warning = "<p id=w role=alert></p><button onclick=\"w.innerText = 'This cannot be undone.'\">Delete</button>"
        self.outputs(self.page(warning), click("Delete"))
        self.site.pages["/save"] = "<p class=alert-danger>3 invoices are overdue.</p>"
        self.outputs(self.page(form.format("")), click("Save", ignore_alerts=True))
        more = "<button onclick='this.after(1)'>More</button>"
        self.outputs(self.page(more + form.format("aria-invalid=true")), click("More"))
        self.assertEqual([path for path, _ in self.site.posts], ["/save"] * 7)

    def test_a_save_that_gets_no_answer_may_have_gone_through(self):
        os.environ["MIRROR_BROWSER_TIMEOUT"] = "0.5"
        too_slow, drops_the_connection = lambda request: time.sleep(3), lambda request: 1 / 0
        for answer in (too_slow, drops_the_connection, (504, {}, "Gateway timeout")):
            self.site.pages["/save"] = answer
            with self.assertRaisesRegex(OutcomeUnknown, "may have gone through"):
                self.outputs(self.page(FORM), fill("Name", "x"), click("Save"))
            self.driver.resolve("ran")

    def test_an_address_that_does_not_give_a_page(self):
        os.environ["MIRROR_BROWSER_TIMEOUT"] = "1"
        self.never_answer("/save")
        self.site.pages["/file"] = (200, {"Content-Disposition": "attachment; filename=a.bin"}, "data")
        self.site.pages["/local"] = (302, {"Location": self.write("private.txt", "private").as_uri()}, "")
        self.assertIn("HTTP 404", self.failure(visit(f"{self.site.url}/none")))
        self.assertIn("ERR_UNSAFE_REDIRECT", self.failure(visit(f"{self.site.url}/local")))
        self.assertIn("cannot be opened as a page", self.failure(visit(f"{self.site.url}/file")))
        self.assertIn("got no answer in 3 s", self.failure(visit(f"{self.site.url}/save")))
        self.assertEqual(list(self.folder.rglob("a.bin*")), [])


class Passwords(BrowserCase):
    def test_the_model_never_reads_one(self):
        login = """<form action=/in><input id=p name=p type=password aria-label=Password value=prefilled-99>
        <button type=button onclick="p.type='text'">Show</button><button>Log in</button></form>"""
        self.site.pages["/in"] = lambda request: f"<h1>Wrong: s3cret word&amp;!</h1>{request.path}"
        said = self.outputs(self.page(login), click("Show"), READ)
        self.assertIn('textbox "Password" (password, filled in)', said[-1])
        said += self.outputs(self.page(login), fill("Password", "s3cret word&!"), click("Log in"))
        self.assertNotRegex("".join(said), "prefilled|s3cret|•")
        self.assertIn('/in?p=[hidden]\nheading "Wrong: [hidden]"', said[-1])

    def test_the_model_never_reads_one_that_the_page_filled_in(self):
        login = """<form action=/in><input id=p name=p type=password hidden value=hunter22><input id=q aria-label=Shown>
        <input aria-label=PIN value=4711 style=-webkit-text-security:disc><a href=/in>hunter22 settings</a>
        <button type=button onclick="q.value=p.value;p.remove()">Show</button></form>"""
        self.page("<h1>In</h1>", "/in")
        said = self.outputs(self.page(login), click("Show"), READ, click("[hidden] settings", "link"))
        self.assertIn('textbox "Shown" = "[hidden]"', said[2])
        self.assertNotRegex("".join(said).replace(self.site.url, ""), "hunter|4711")


class Lifetime(BrowserCase):
    def start_a_click_that_hangs(self):
        arrived = self.never_answer("/save")
        self.ok("task", "Add a part")
        self.propose(batch(self.page(FORM), fill("Name", "x"), click("Save"), click("Home", "link")))
        process = self.spawn("approve", MIRROR_BROWSER_TIMEOUT="20")
        self.assertTrue(arrived.wait(30))
        return process

    def test_a_browser_that_dies_in_mid_click(self):
        process = self.start_a_click_that_hangs()
        (main,) = (
            pid for pid, line in self.browsers() if b"--remote-debugging-pipe" in line and b"--type=" not in line
        )
        os.kill(main, signal.SIGKILL)
        self.assert_fails(finish(process), 5, "call 3", "the browser has exited")
        self.assertEqual([call["outcome"] for call in self.status()["last"]["calls"]][2:], ["unknown", "not-run"])
        wait_for(lambda: not self.browsers())

    def test_none_is_left_after_a_kill(self):
        self.start_a_click_that_hangs().kill()
        wait_for(lambda: not self.browsers())
        self.ok("resolve", "ran")
        self.assertIn('button "Save"', self.do(visit(self.site.url))["result"])

    def test_a_page_that_hangs_on_a_click(self):
        os.environ["MIRROR_BROWSER_TIMEOUT"] = "1"
        with self.assertRaisesRegex(OutcomeUnknown, "did not answer"):
            self.outputs(self.page("<button onclick='for(;;);'>Spin</button>"), click("Spin"))
        wait_for(lambda: not self.browsers())

    def test_a_page_lasts_as_long_as_its_bot_and_a_login_longer(self):
        self.site.pages["/in"] = (200, {"Set-Cookie": "who=ada; HttpOnly"}, "<button>Go</button>")
        self.site.pages["/me"] = lambda request: f"Cookie: {request.headers['Cookie']}"
        self.outputs(visit(f"{self.site.url}/in"))
        id = self.driver.offer(click("Go"))["pending"]["id"]
        self.assertRaisesRegex(GateClosed, "only in the process that proposed it", self.bot().approve, id)
        self.driver.approve(id)
        self.propose(visit(f"{self.site.url}/me"))
        self.assert_fails(self.cli("approve"), 1, "another process", "approve it there")
        self.driver.close()
        self.assertIn("Cookie: who=ada", self.ok("approve").out)
        self.assertEqual((self.home / "browser-profile").stat().st_mode & 0o777, 0o700)

    def test_one_that_died_while_idle_starts_again(self):
        self.outputs(self.page(FORM))
        id = self.driver.offer(click("Save"))["pending"]["id"]
        for pid, _ in self.browsers():
            os.kill(pid, signal.SIGKILL)
        self.assertRaisesRegex(Failed, "begin again with browser.open", self.driver.approve, id)
        self.assertIn('button "Save"', self.outputs(self.page(FORM))[0])

    def test_the_person_logs_in_and_closes_either_window(self):
        screen = subprocess.Popen(["Xvfb", "-displayfd", "1"], stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        self.addCleanup(screen.communicate)
        self.addCleanup(screen.terminate)
        os.environ["DISPLAY"] = f":{int(screen.stdout.readline())}"
        self.patch(mock.patch("layers.browser.handoff.MOST_MINUTES", 0.5))
        self.site.pages["/me"] = lambda request: f"Hello {request.headers['Cookie']} <button>Go</button>"

        def play_the_person(window):
            browser = self.driver.read(lambda s: s.home.memos["browser"]["browser"])
            wait_for(lambda: browser.tabs.is_persons)
            tabs = browser.tabs
            self.site.pages["/in"] = (303, {"Set-Cookie": f"who={window}", "Location": "/me"}, "")
            browser.pipe.call("Page.navigate", tabs.open[0].session, url=f"{self.site.url}/in")
            wait_for(lambda: f"{self.site.url}/me" in tabs.addresses.values())
            tabs.close(tabs.open[window])

        for window in (0, 1):  # the page, and then the note
            with self.subTest(window), ThreadPoolExecutor() as pool:
                self.outputs(self.page("<h1>Who are you?</h1>"))
                person = pool.submit(play_the_person, window)
                said = self.outputs(talk("browser.handoff", "Log in"), click("Go"))
                person.result()
                self.assertIn(f'text "Hello who={window}"', said[0])
