"""`flow import`, on recordings that are written here. The live tests record real ones, and replay them."""

import gzip
import json
import zlib
from unittest import mock

from built_in.test_flows import FlowCase

PASSWORD = "correct-horse-7"


def step(kind, *selectors, **more):
    return {"type": kind, "target": "main", "selectors": [[each] for each in selectors], **more}


def pressed(key):
    return [{"type": kind, "target": "main", "key": key} for kind in ("keyDown", "keyUp")]


def element(id, tag, /, *children, **attributes):
    nodes = [{"type": 3, "id": id + 100, "textContent": each} if isinstance(each, str) else each for each in children]
    return {"type": 2, "id": id, "tagName": tag, "attributes": attributes, "childNodes": nodes}


def typed(id, text):
    return {"source": 5, "id": id, "text": text}


def clicked(id):
    return {"source": 2, "type": 2, "id": id}


class ImportCase(FlowCase):
    @property
    def site(self):
        """The address in the recordings. Nothing opens it, since the browser is off."""
        return f"http://127.0.0.1:{self.model.server_port}"

    def export(self, *steps):
        """Return what Chrome's Recorder exports for a visit to the site and then these steps."""
        return {"title": "A job", "steps": [{"type": "navigate", "url": f"{self.site}/"}, *steps]}

    def rrweb(self, *increments):
        """Return rrweb's events for a page with a small form, and then these changes to it."""
        body = element(
            2,
            "body",
            element(3, "label", "Part number", **{"for": "p"}),
            element(4, "input", id="p"),
            element(5, "input", name="code", type="password"),
            element(6, "button", element(7, "b", "Save")),
            element(8, "script", "alert(1)"),
        )
        data = [
            (4, {"href": f"{self.site}/", "width": 800, "height": 600}),
            (2, {"node": {"type": 0, "id": 0, "childNodes": [element(1, "html", body)]}}),
            *((3, each) for each in increments),
        ]
        return [{"type": kind, "data": each, "timestamp": 1000 + at} for at, (kind, each) in enumerate(data)]

    def try_import(self, recording, *more):
        self.flow_file("job").unlink(missing_ok=True)
        content = recording if isinstance(recording, str | bytes) else json.dumps(recording)
        return self.cli("flow", "import", self.write("Job.json", content), *more)

    def imported(self, recording, *more):
        ran = self.try_import(recording, *more)
        self.assertEqual(ran.code, 0, ran.err)
        return self.saved("job")

    def outline(self, flow):
        """Return the action, the target's name and the value of each call after the one that opens the site."""
        keys = ("text", "option", "key", "secret")
        return [
            (
                call["cmd"].removeprefix("browser."),
                call.get("target", {}).get("name"),
                *filter(None, map(call.get, keys)),
            )
            for call in flow["calls"][1:]
        ]


class FromTheRecorder(ImportCase):
    def test_typing_becomes_one_call_with_a_parameter_named_after_its_field(self):
        flow = self.imported(
            self.export(
                step("click", "aria/Part Number", "#p"),
                step("change", "aria/Part Number", "#p", value="00"),
                {"type": "keyDown", "key": "Backspace"},
                step("change", "aria/Part Number", "#p", value="007"),
                step("change", "input[name='qty']", value="5"),
                step("change", "#Shelf", value="B"),
                step("change", "aria/Part Number", "#second", value="008"),
                {"type": "keyDown", "key": "Control"},
                {"type": "keyDown", "key": "Enter"},
            )
        )
        self.assertEqual(flow["parameters"], {"part_number": "007", "qty": "5", "shelf": "B", "part_number_2": "008"})
        self.assertEqual(self.outline(flow)[0], ("type", "Part Number", "{{part_number}}"))
        self.assertEqual(self.outline(flow)[4:], [("press", None, "Control+Enter")])

    def test_keys_that_went_to_another_element_are_kept_and_those_that_may_spell_a_password_are_not(self):
        def filling(name):
            typing = step("change", f"aria/{name}", f"#{name}", value=name * 2)
            return step("click", f"aria/{name}", f"#{name}"), *pressed("x"), typing, *pressed("Home"), typing

        steps = *filling("Password"), *pressed("Home"), *pressed("7"), *filling("Name"), *pressed("Tab"), *pressed(" ")
        flow = self.imported(self.export(*steps, *filling("Town")))
        self.assertEqual([each[-1] for each in self.outline(flow)], ["PASSWORD", "{{name}}", "Tab", " ", "{{town}}"])

    def test_a_modifier_is_held_past_another_step_only_if_it_is_released_later(self):
        typing, (down, up) = step("change", "#name", value="Ann"), pressed("Alt")
        for later, key in (([], "Enter"), ([down, up], "Enter"), ([up], "Alt+Enter")):
            flow = self.imported(self.export(down, typing, *pressed("Enter"), *later))
            self.assertEqual(flow["calls"][-1]["key"], key)

    def test_a_part_of_the_next_address_that_respells_a_typed_value_may_differ(self):
        for value, slug in (("Bolt", "bolt"), ("Zoë's Bar", "zoes-bar"), ("Ann", "ann-smith")):
            arrival = {"type": "navigation", "url": f"{self.site}/annual/{slug}/edit"}
            steps = step("change", "#name", value=value), step("click", "aria/Save", assertedEvents=[arrival])
            flow = self.imported(self.export(*steps))
            self.assertEqual(flow["calls"][-1]["leads_to"]["url"], f"{self.site}/annual/*/edit")

    def test_steps_that_cannot_be_replayed_are_named_and_script_is_not_kept(self):
        ran = self.try_import(
            self.export(
                {"type": "waitForExpression", "expression": "alert(1)"},
                {"type": "navigate", "url": "javascript:alert(1)"},
                step("click", "aria/Save", button="secondary"),
                {"type": "teleport"},
            )
        )
        said = [line for line in ran.out.splitlines() if line.startswith("not replayed")]
        for number, words in enumerate(("never run", "not a plain http", "left button", "no such step"), 2):
            self.assertRegex(said[number - 2], f"step {number} .*{words}")
        self.assertEqual(self.saved("job")["calls"], [{"cmd": "browser.open", "url": f"{self.site}/"}])

    def test_an_upload_becomes_a_path_for_each_row(self):
        self.try_import(
            self.export(step("click", "aria/Photo"), step("change", "aria/Photo", value="C:\\fakepath\\a b.png"))
        )
        saved = self.saved("job")
        self.assertEqual(
            [(call["cmd"], call["path"]) for call in saved["calls"][1:]], [("browser.upload", "{{photo}}")]
        )
        self.assertEqual(saved["parameters"], {"photo": "a b.png"})

    def test_a_password_is_kept_out_wherever_it_comes_back(self):
        arrival = {"type": "navigation", "url": f"{self.site}/in?pw={PASSWORD}", "title": "Welcome"}
        recording = self.export(
            step("change", "aria/Password", "#pw", value=PASSWORD),
            {"type": "keyDown", "key": "7"},
            step("change", "aria/Once more", "#again", value=PASSWORD),
            step("change", "aria/Mother's name", "#m", value="Wilhelmina"),
            step("click", "aria/Sign in", assertedEvents=[arrival]),
        )
        ran = self.try_import(recording, "--secret", "mother's name", "--json")
        self.assertNotRegex(ran.out + self.flow_file("job").read_text(), f"{PASSWORD}|Wilhelmina")
        self.assertEqual([each[2:] for each in self.outline(self.saved("job"))[:2]], [("PASSWORD",), ("PASSWORD",)])
        ran = self.cli("flow", "run", "job", "--set", f"password={PASSWORD}")
        self.assert_fails(ran, 2, "set MIRROR_SECRET_PASSWORD")
        self.assertNotIn(PASSWORD, ran.err)
        recording["steps"].append({"type": "navigate", "url": arrival["url"]})
        self.assert_fails(self.try_import(recording), 2, "holds a password")

    def test_a_login_in_an_address_is_not_kept(self):
        url = self.site.replace("//", f"//ann:{PASSWORD}@") + "/admin"
        left_out = self.imported(self.export({"type": "navigate", "url": url}))["left_out"]
        shown = self.site.replace("//", "//...@")
        self.assertEqual(left_out, [f'step 2 (navigate): "{shown}/admin" is not a plain http or https address'])

    def test_a_password_field_with_no_label_is_known_by_its_id_and_not_named_by_its_value(self):
        for id in ("#loginPass", "#txtPwd", "#userPin", "#passWord"):
            with self.subTest(id):
                steps = step("change", id, value=PASSWORD), step("click", id, f"text/{PASSWORD[:9]}")
                flow = self.imported(self.export(*steps, step("click", "#go", "text/correct")))
                self.assertNotIn(PASSWORD[:9], json.dumps(flow))
                self.assertEqual(self.outline(flow)[1:], [("click", ""), ("click", "correct")])

    def test_param_makes_a_parameter_of_a_box_and_of_what_only_seems_secret(self):
        recording = self.export(
            step("change", "aria/Boarding pass", value="LH400"), step("click", "aria/Newsletter", "#n")
        )
        self.assertIn("import it with --param", self.try_import(recording).out)
        flow = self.imported(recording, "--param", "boarding pass", "--param", "newsletter")
        self.assertEqual(flow["parameters"], {"boarding_pass": "LH400", "newsletter": "yes"})
        self.assert_fails(self.try_import(recording, "--param", "newsleter"), 2, "no field or box", "newsletter")

    def test_the_encoding_the_line_endings_and_a_code_fence_make_no_difference(self):
        text = json.dumps(self.export(step("change", "aria/Größe", value="é")), indent=1, ensure_ascii=False)
        clean = self.imported(text)
        for variant in ("\ufeff" + text.replace("\n", "\r\n"), text.encode("utf-16"), f"```json\n{text}\n```"):
            self.assertEqual(self.imported(variant), clean)

    def test_a_file_that_is_not_a_whole_recording_is_refused(self):
        for content, words in (
            ("", "neither"),
            ('{"a": 1}', "neither"),
            ("const puppeteer = require('puppeteer');", "export the recording as JSON"),
            (json.dumps(self.export())[:-5], "Job.json: it is not a recording, or not a whole one"),
            (b"PK\x03\x04\xff", "it is not a recording"),
            (self.export({"type": "change", "selectors": [["#a"]]}), "'value' is missing"),
            (self.export(7), "damaged"),
            ({"steps": [step("click", "#a")]}, "record it from the start"),
            (self.rrweb(clicked(6))[2:], "its start is missing"),
        ):
            with self.subTest(words):
                self.assert_fails(self.try_import(content), 2, words)
                self.assertFalse(self.flow_file("job").exists())


class FromRrweb(ImportCase):
    def filled_form(self):
        return self.rrweb(clicked(4), typed(4, "0"), typed(4, "007"), typed(5, "***"), clicked(7))

    def test_node_numbers_become_names_and_selectors(self):
        flow = self.imported(self.filled_form())
        expected = [("type", "Part number", "{{part_number}}"), ("type", "", "CODE"), ("click", "Save")]
        self.assertEqual((self.outline(flow), flow["parameters"]), (expected, {"part_number": "007"}))
        self.assertEqual(flow["calls"][1]["selectors"], [["#p"], ["xpath//html[1]/body[1]/input[1]"]])

    def test_each_wrapper_gives_the_same_flow(self):
        def packed(value, pack):
            return pack(json.dumps(value).encode()).decode("latin-1")

        plain = self.filled_form()
        clean = self.imported(plain)
        for number, wrapped in enumerate(
            (
                {"events": plain},
                {"data": {"snapshots": plain}},
                [plain[:3], plain[3:]],
                plain[::-1],
                "\n".join(map(json.dumps, plain)),
                "\n".join(json.dumps({"window_id": "w", "data": [each]}) for each in plain),
                [packed(each, zlib.compress) for each in plain],
                [
                    {**each, "data": packed(each["data"], gzip.compress)} if each["type"] == 2 else each
                    for each in plain
                ],
            )
        ):
            with self.subTest(number):
                self.assertEqual(self.imported(wrapped), clean)

    def test_an_element_that_came_later_is_found_and_one_that_is_unknown_is_named(self):
        added = {"source": 0, "adds": [{"parentId": 2, "nextId": 6, "node": element(9, "button", "Add")}]}
        flow = self.imported(self.rrweb(added, clicked(9), clicked(6), clicked(404)))
        self.assertEqual(self.outline(flow), [("click", "Add"), ("click", "Save")])
        self.assertEqual(flow["calls"][2]["selectors"], [["xpath//html[1]/body[1]/button[2]"]])
        self.assertEqual(flow["left_out"], ["a click at 0 s: its element is not in the recording"])

    def test_each_change_of_a_rich_text_editor_is_named_but_not_its_first_content(self):
        def added(parent, node):
            return {"source": 0, "adds": [{"parentId": parent, "nextId": None, "node": node}]}

        editor = added(3, element(20, "div", contenteditable=""))
        filled = added(20, {"type": 3, "id": 21, "textContent": "Dear"})
        changed = {"source": 0, "texts": [{"id": 21, "value": "Dear Ann"}]}
        start = [{"source": 0, "adds": [*editor["adds"], *filled["adds"]]}, clicked(20)]
        self.assertFalse(self.imported(self.rrweb(*start, clicked(6))).get("left_out"))
        paragraph = added(20, element(22, "p"))
        emptied = {"source": 0, "removes": [{"parentId": 20, "id": 21}]}
        for events in (
            [*start, changed, paragraph, changed],
            [start[0], changed],
            [editor, filled],
            [start[0], emptied],
        ):
            (left_out,) = self.imported(self.rrweb(*events, clicked(6)))["left_out"]
            self.assertRegex(left_out, "^a change in a rich-text editor at .* add a browser.type call")

    def test_another_title_at_the_same_address_is_another_page_and_the_same_title_is_not(self):
        def snapshot(title, at):
            page = element(1, "html", element(2, "head", element(3, "title", title)), element(6, "button", "Save"))
            return {"type": 2, "timestamp": at, "data": {"node": {"type": 0, "id": 0, "childNodes": [page]}}}

        start, _, click = self.rrweb(clicked(6))
        for title, expected in (("Saved", {"url": f"{self.site}/", "title": "Saved"}), ("Form", None)):
            flow = self.imported([start, snapshot("Form", 1001), click, snapshot(title, 1003)])
            self.assertEqual([call.get("leads_to") for call in flow["calls"]], [None, expected])

    def test_masked_text_does_not_become_a_default(self):
        flow = self.imported(self.rrweb(typed(4, "***"), clicked(6)), "--param", "part_number")
        self.assertEqual(flow["parameters"], {"part_number": ""})

    def test_a_password_that_was_not_masked_is_kept_out_too(self):
        self.assertNotIn(PASSWORD, json.dumps(self.imported(self.rrweb(typed(5, PASSWORD), clicked(6)))))

    def test_a_small_file_that_unpacks_to_a_huge_one_is_refused(self):
        self.patch(mock.patch("layers.flows.recordings.MAX_UNPACKED_MIB", 1))
        bomb = zlib.compress(b" " * 2**21).decode("latin-1")
        self.assert_fails(self.try_import([bomb]), 2, "over the limit of 1 MiB")
