"""What the items of `prompt` are, and what the model is sent for each."""

import io
import os
import threading
from unittest import mock

from each_support import EachCase, text_of
from fake_model import Http
from sample_documents import docx, paragraph, words, workbook


class Items(EachCase):
    def items(self, each):
        return [found["item"] for found in self.ok("prompt", "Go", "--each", each, "--dry-run", "--json").json["items"]]

    def test_patterns_lists_and_json_files_give_the_items(self):
        for name in ("a.md", "b.txt", "deep/er/c.md", "[x], y.md", ".hidden/d.md", "node_modules/e.md"):
            self.put(name, "text")
        (self.work / "deep/circle").symlink_to(self.work)
        os.mkfifo(self.work / "fifo.md")
        self.put("words.json", '\ufeff["x", 7]')
        self.put("rows.jsonl", '{"n": "007"}\r\n\r\n{"n": 1.50}\r\n')
        for each, items in (
            ("**/*.md", ["[x], y.md", "a.md", "deep/er/c.md"]),
            ("?.{md,txt}", ["a.md", "b.txt"]),
            ("b.txt, ./a.md, ?.md", ["b.txt", "a.md"]),
            ("[x], y.md", ["[x], y.md"]),
            ("red, light green,,red", ["red", "light green", "red"]),
            ('["one, two", 3, "*"]', ["one, two", "3", "*"]),
            ('[{"city": "Oslo"}, {"city": "Bern"}]', ["Oslo", "Bern"]),
            ("words.json", ["x", "7"]),
            ("rows.jsonl", ["007", "1.50"]),
        ):
            with self.subTest(each):
                self.assertEqual(self.items(each), items)

    def test_a_json_list_of_texts_is_also_the_column_value(self):
        self.put("words.json", '["x", "y"]')
        self.ok("prompt", "Say ${value}", "--each", "words.json")
        self.assertEqual(self.sent(), ["Say x", "Say y"])

    def test_a_file_missed_for_its_upper_case_extension_is_named(self):
        self.put_reports("a")
        self.put("in/b.MD", "x")
        self.assertIn('whose ending is in capitals: "in/b.MD"', self.ok("prompt", "Go", "--each", "in/*.md").err)

    def test_the_lock_file_of_a_document_that_is_open_in_word_is_no_item(self):
        self.put("report.docx", docx(paragraph("hello")))
        self.put("~$report.docx", b"\x04Anna\0")
        self.assertEqual(self.items("*.docx"), ["report.docx"])

    def test_a_secret_that_was_renamed_in_a_workspace_is_skipped_from_the_folder_above_too(self):
        del os.environ["MIRROR_HOME"]
        self.put("app/.env", "TOKEN=hush")
        self.put("app/readme.txt", "hello")
        os.chdir("app")
        self.model.will_say({"cmd": "file.move", "path": ".env", "to": "old.txt"})
        self.ok("do", "Tidy")
        self.ok("approve")
        os.chdir(self.work)
        self.assertEqual(self.items("app/*.txt"), ["app/readme.txt"])

    def test_each_variable_is_filled_in(self):
        self.put("in/v1.2.md", "text")
        names = "${ITEM} ${ROW} ${MODEL} ${SRC_NAME} ${SRC_DIR} ${SRC_EXT} ${SRC_REL} $${ITEM} $5"
        self.ok("prompt", names, "--each", "in/*", MIRROR_MODEL="m")
        self.assertEqual(self.sent()[0].split("\n")[-1], "in/v1.2.md 1 m v1.2 in .md in/v1.2.md ${ITEM} $5")

    def test_a_variable_in_a_file_a_cell_a_name_or_an_answer_stays_text(self):
        self.put("${ROW}.md", "${MODEL}")
        self.put("t.csv", "File name,note\n${ROW}.md,${ITEM} \\1\n")
        self.model.default = "${note}"
        self.ok("prompt", "${Note}", "--each", "t.csv", "--include", "${file_name}", "--dst", "out/${File name}")
        self.assertEqual(self.sent(), ['<file name="${ROW}.md">\n${MODEL}\n</file>\n\n${ITEM} \\1'])
        self.assertEqual(self.pending_writes(), [("out/${ROW}.md", "${note}")])

    def test_an_item_that_the_prompt_does_not_mention_is_added(self):
        self.put("t.csv", "name;age\nAnn;7\n")
        self.ok("prompt", "Describe", "--each", "cats")
        self.ok("prompt", "Describe", "--each", "t.csv")
        self.assertEqual(self.sent(), ["Describe\n\ncats", "Describe\n\nname: Ann\nage: 7"])

    def test_every_row_of_a_pandas_file_is_asked_and_odd_rows_are_named(self):
        self.put("t.csv", ",city,pop\n0,Oslo,7\n1,Bern,1\n2,Rome,28\n")
        self.assertEqual(self.ok("prompt", "Go", "--each", "t.csv").err, "")
        self.assertEqual([text[4:14] for text in self.sent()], ["city: Bern", "city: Oslo", "city: Rome"])
        self.put("t.csv", "Towns\ncity,pop\nOslo,7\nTotal,7\n")
        ran = self.ok("prompt", "Go", "--each", "t.csv", "--dst", "${ROW}.txt")
        for shown in (ran.err, self.status()["pending"]["text"]):
            self.assertRegex(shown, r'(?s)the header is on line 2.*row 2 \("Total"\) looks like a total')

    def test_a_listed_models_name_picks_that_model(self):
        self.model.listings["/v1/models"] = Http(200, {"data": [{"id": "small:latest"}, {"id": "org/large"}]})
        self.model.default = lambda body: f"{body['model']} got {text_of(body)!r}"
        ran = self.ok("prompt", "Go", "--each", "small,org/large,larg", "--dst", "${ITEM}.txt", MIRROR_MODEL="usual")
        answers = ["small got 'Go'", "org/large got 'Go'", "usual got 'Go\\n\\nlarg'"]
        self.assertEqual([text for _, text in self.pending_writes()], answers)
        self.assertIn('lists no model "larg"', ran.err)

    def test_a_model_that_is_listed_as_gemini_does_is_picked_by_its_plain_name(self):
        self.model.listings["/v1/models"] = Http(200, {"data": [{"id": "models/small"}, {"id": "models/large"}]})
        self.model.default = lambda body: f"{body['model']} got {text_of(body)}"
        self.assertEqual(self.ok("prompt", "Go", "--each", "small,large").out, "small got Go\nlarge got Go\n")

    def test_odd_file_names_and_utf_16_work(self):
        self.put("in/-a b\n'.md", "\ufeffcaf\u00e9\r\n".encode("utf-16-le"))
        (self.work / os.fsdecode(b"in/\xff.md")).write_text("two")
        self.ok("prompt", "Go", "--each", "in/*", "--dst", "out/${SRC_NAME}")
        self.ok("approve")
        self.assertEqual(sorted(os.listdir(b"out")), [b"-a b\n'", b"\xff"])
        self.assertIn("caf\u00e9", self.sent()[0])


class Rows(EachCase):
    def test_a_whole_row_is_sent_under_its_headings_as_they_are_written(self):
        self.put("t.csv", "Item,Price (€),Growth %\nTea,5,3\n")
        self.ok("prompt", "Describe", "--each", "t.csv")
        self.assertEqual(self.sent(), ["Describe\n\nItem: Tea\nPrice (€): 5\nGrowth %: 3"])

    def test_a_first_column_that_is_not_used_may_hold_anything(self):
        self.put("t.jsonl", '{"_id": {"$oid": "1"}, "text": "one"}\n{"_id": {"$oid": "2"}, "text": "two"}\n')
        self.ok("prompt", "Say ${text}", "--each", "t.jsonl")
        self.assertEqual(self.sent(), ["Say one", "Say two"])

    def test_the_variable_item_reads_only_its_own_column(self):
        rows = [words("city", "price"), words("Oslo") + '<c t="e"><v>#N/A</v></c>']
        self.put("t.xlsx", workbook({'name="S"': rows}))
        self.ok("prompt", "Where is ${ITEM}?", "--each", "t.xlsx")
        self.assertEqual(self.sent(), ["Where is Oslo?"])

    def test_a_row_whose_item_is_empty_is_skipped(self):
        self.put("t.csv", "city,note\nOslo,x\n,y\n")
        self.ok("prompt", "Where is ${ITEM}?", "--each", "t.csv")
        self.assertEqual(self.sent(), ["Where is Oslo?"])

    def test_a_row_that_names_nothing_to_include_is_skipped(self):
        self.put("t.csv", "name,file\nA,a.txt\nB,\n")
        self.put("a.txt", "about a")
        ran = self.ok("prompt", "Go", "--each", "t.csv", "--include", "${file}")
        self.assertIn("the cells that --include names are empty", ran.err)
        self.assertEqual(self.sent(), ['<file name="a.txt">\nabout a\n</file>\n\nGo'])


class Including(EachCase):
    def test_what_all_calls_share_comes_first(self):
        self.put_reports("a")
        self.put("notes/a.txt", "own")
        self.put("style.txt", "shared")
        self.ok("prompt", "Go", "--each", "in/*", "--include", "notes/${SRC_NAME}.*", "--include", "sty*")
        self.assertEqual(self.sent()[0].split("\n")[1::4], ["shared", "own", "about a"])

    def test_a_link_out_of_the_folder_that_git_ignores_holds_up_nothing(self):
        self.put(".gitignore", "venv/\n")
        self.put("main.py", "print(1)")
        (self.work / "venv").mkdir()
        (self.work / "venv/python").symlink_to(self.write("elsewhere/python3", "x"))
        self.ok("prompt", "Go", "--include", "**/*")
        self.assertEqual(self.sent(), ['<file name="main.py">\nprint(1)\n</file>\n\nGo'])

    def test_a_dash_includes_stdin_unless_it_is_empty_or_too_large(self):
        for data, code in ((b"\xef\xbb\xbfpiped\n", 0), (b"", 2), (b"x" * (10 * 2**20 + 1), 2)):
            with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))):
                self.assertEqual(self.prompt("Go", "--include", "-").code, code)
        self.assertEqual(self.sent(), ['<file name="stdin">\npiped\n</file>\n\nGo'])

    def test_a_web_page_is_included_as_text_and_a_missing_one_is_left_out(self):
        html = [("Content-Type", "text/html")]
        self.model.listings["/v1/a%20b%3F"] = Http(200, b"<script>alert(1)</script><p>A page", html)
        ran = self.prompt("Go", "--each", '["a b?", "gone"]', "--include", self.model.url + "/${ITEM}")
        self.assertEqual((ran.code, len(self.model.requests)), (1, 1))
        self.assertIn("A page", self.sent()[0])
        self.assertNotIn("alert", self.sent()[0])
        self.assertRegex(ran.err, 'left out "gone": cannot fetch .*404')

    def test_a_printing_run_that_has_stopped_fetches_no_more_pages(self):
        self.model.listings["/v1/a"] = self.model.listings["/v1/b"] = Http(200, b"A", [("Content-Type", "text/plain")])
        arguments = "Go", "--each", "a,b,c,d", "--include", self.model.url + "/${ITEM}", "--jobs", "1"
        self.model.will_say("fine")
        self.model.default = Http(401, {"error": "bad key"})
        for _ in range(2):
            self.assertEqual(self.prompt(*arguments).code, 1)
        fetched = [request.path for request in self.model.gets if "models" not in request.path]
        self.assertEqual(fetched, ["/v1/a", "/v1/b"] * 2)

    def test_a_document_at_an_address_is_included_as_text(self):
        kind = [("Content-Type", "application/octet-stream")]
        self.model.listings["/v1/a.docx"] = Http(200, docx(paragraph("Total 12")), kind)
        self.ok("prompt", "Go", "--include", url := f"{self.model.url}/a.docx")
        self.assertEqual(self.sent(), [f'<file name="{url}">\nTotal 12\n</file>\n\nGo'])

    def test_a_cell_cannot_name_a_private_host_or_a_file_elsewhere(self):
        self.model.listings["/v1/page"] = Http(200, b"private", [("Content-Type", "text/plain")])
        self.put("t.csv", f"where\n{self.model.url}/page\n")
        self.assert_fails(self.prompt("Go", "--each", "t.csv", "--include", "${where}"), 1, "not a public address")
        self.assertNotIn("/v1/page", [request.path for request in self.model.gets])
        self.put("t.csv", f"where\n{self.write('secret.txt', 'secret')}\n")
        self.assert_refused(("Go", "--each", "t.csv", "--include", "${where}"), "leads outside")


class Piped(EachCase):
    def through_a_pipe(self, data, *arguments):
        reading, writing = os.pipe()

        def write_and_close():
            os.write(writing, data)
            os.close(writing)

        threading.Timer(0.05, write_and_close).start()  # the pipe is still empty when `prompt` starts
        with open(reading) as pipe, mock.patch("sys.stdin", pipe):
            return self.ok("prompt", "Go", *arguments)

    def test_it_is_sent_even_if_it_comes_late_and_only_once(self):
        for arguments in ((), ("--include", "-")):
            self.through_a_pipe(b"late\n", *arguments)
        self.assertEqual(self.sent(), ['<file name="stdin">\nlate\n</file>\n\nGo'] * 2)

    def test_an_empty_pipe_is_named_and_is_no_error(self):
        self.assertIn("the piped input is empty", self.through_a_pipe(b"").err)
        self.assertEqual(self.sent(), ["Go"])
