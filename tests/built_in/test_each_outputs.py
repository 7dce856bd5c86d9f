"""What `prompt` makes of the answers: a column of a table, a row for each file, and filters."""

import csv
import io

from each_support import EachCase, text_of
from fake_model import Http
from sample_documents import docx, needs_pdftotext, paragraph, pdf, words, workbook


class FillingAColumn(EachCase):
    def fill(self, destination, *more):
        """Fill the column "Loud" of t.csv, approve, and return the rows of the destination."""
        self.prompt("${city}", "--each", "t.csv", "--into", "Loud", "--dst", destination, *more)
        self.ok("approve")
        return list(csv.reader(io.StringIO((self.work / destination).read_text(), newline="")))

    def test_the_other_cells_stay_as_they_are(self):
        self.put("t.csv", '\ufeffCode;City\r\n007;"a,\r\nb"\r\n\r\n=1+1;=c()\r\n3;-4.5\r\n')
        self.fill("new.csv")
        expected = '\ufeffCode;City;Loud\r\n007;"a,\r\nb";"A,\nB"\r\n\r\n=1+1;=c();\'=C()\r\n3;-4.5;-4.5\r\n'
        self.assertEqual((self.work / "new.csv").read_bytes().decode(), expected)

    def test_untouched_lines_and_cells_keep_their_bytes(self):
        for before, after in (
            ('sep=;\r\n"n";city\n"1";a\r\n;\r2;"b"', 'sep=;\r\n"n";city;Loud\n"1";a;A\r\n;\r2;"b";B'),
            ('city,loud,n\n"a""",,"x\r\ny"\nb,"mine",\n', 'city,loud,n\n"a""","A""","x\r\ny"\nb,"mine",\n'),
            ('n, city\n1, "a, b"\n', 'n, city,Loud\n1, "a, b","A, B"\n'),
            (",city\n0,a\n", ",city,Loud\n0,a,A\n"),
            ("city\tn\na\n", "city\tn\tLoud\na\t\tA\n"),
        ):
            with self.subTest(before):
                path = self.put("t.csv", before)
                self.fill("t.csv", "--overwrite")
                self.assertEqual(path.read_bytes().decode(), after)

    def test_a_tsv_destination_gets_tabs(self):
        self.put("t.csv", 'sep=;\ncity;n\na;"x\r\ny"\n')
        self.fill("t.tsv")
        self.assertEqual((self.work / "t.tsv").read_bytes(), b'city\tn\tLoud\na\t"x\r\ny"\tA\n')

    def test_a_table_that_was_approved_in_part_is_filled_up_and_an_empty_row_is_not_asked_about(self):
        self.put("t.csv", "Towns\ncity,note\noslo,\nbad,\n,none\n")
        self.model.default = lambda body: "" if text_of(body) == "bad" else "yes"
        self.fill("new.csv")
        self.model.default = "at last"
        self.assertEqual([row[-1] for row in self.fill("new.csv")], ["Towns", "Loud", "yes", "at last", ""])
        self.assertEqual(self.sent(), ["bad", "bad", "oslo"])

    def test_in_place_only_the_empty_cells_are_asked_for(self):
        self.put("t.csv", "loud,city\nmine,oslo\n,bern\n,bad\n")
        self.model.default = lambda body: Http(400, {"error": "no"}) if text_of(body) == "bad" else "yes"
        self.assertEqual(self.fill("./t.csv")[1:], [["mine", "oslo"], ["yes", "bern"], ["", "bad"]])
        self.model.default = "at last"
        self.assertEqual([row[0] for row in self.fill("./t.csv")], ["loud", "mine", "yes", "at last"])
        self.assertEqual(len(self.model.requests), 3)

    def test_another_table_that_exists_is_not_replaced(self):
        self.put("t.csv", "city\noslo\n")
        self.put("other.csv", "mine\n")
        ran = self.ok("prompt", "${city}", "--each", "t.csv", "--into", "Loud", "--dst", "other.csv")
        self.assertIn("its output exists", ran.out)
        self.assertEqual((self.status()["pending"], self.model.requests), (None, []))


class ARowForEachFile(EachCase):
    INTO = ("Total?", "--each", "in/*", "--into", "Total", "--dst", "totals.csv")

    def test_a_document_that_cannot_be_read_is_left_out_and_holds_up_no_other(self):
        self.put("in/a.txt", "fine")
        for data, cause in (
            (docx("<w:p>"), "damaged"),
            (docx("")[:30], "damaged"),
            (b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "it has a password"),
            (docx(paragraph(" " * (50 * 2**20))), "50 MiB"),
        ):
            self.put("in/z", data)
            self.assertRegex((ran := self.prompt(*self.INTO)).out, f'left out "in/z": .*{cause}')
            self.assertEqual((ran.code, self.pending_writes()[0][1]), (1, "file,Total\nin/a.txt,FINE\nin/z,\n"))
        self.assertEqual(len(self.model.requests), 1)

    @needs_pdftotext
    def test_documents_need_no_mode_and_a_scan_is_named_and_keeps_its_row(self):
        self.put("in/a.pdf", pdf("from a PDF"))
        self.put("in/b.docx", docx(paragraph("=from Word")))
        self.put("in/c.xlsx", workbook({'name="S"': [words("x")]}))
        self.put("in/scan.pdf", pdf(""))
        self.assertIn('skipped "in/scan.pdf": it is a scan, with no text', self.ok("prompt", *self.INTO).out)
        ((path, text),) = self.pending_writes()
        rows = [row[:2] for row in csv.reader(io.StringIO(text))]
        self.assertEqual(rows[:3], [["file", "Total"], ["in/a.pdf", "FROM A PDF"], ["in/b.docx", "'=FROM WORD"]])
        self.assertEqual((path, rows[3][1][:10], rows[4:]), ("totals.csv", '[SHEET "S"', [["in/scan.pdf", ""]]))
        self.assert_fails(self.prompt("Go", "--include", "in/scan.pdf"), 2, "it is a scan")

    def test_the_keys_of_json_objects_become_columns_only_if_every_answer_is_one(self):
        self.put_reports("a", "b")
        first = '```json\n{"total": 12.50, "file": "x", "paid": true, "lines": [1, 2]}\n```'
        self.model.will_say(first, '{"vendor": "-Müller", "total": null}', first, "no idea")
        self.ok("prompt", *self.INTO, "--jobs", "1")
        expected = (
            """\ufefffile,total,Total file,paid,lines,vendor\nin/a.md,12.50,x,true,"[1,2]",\nin/b.md,,,,,'-Müller\n"""
        )
        self.assertEqual(self.pending_writes(), [("totals.csv", expected)])
        self.ok("deny")
        self.ok("prompt", *self.INTO, "--jobs", "1", "--fresh")
        self.assertRegex(self.pending_writes()[0][1], "(?s)^file,Total\n.*in/b.md,no idea\n$")

    def test_an_empty_object_gives_an_empty_row(self):
        self.put_reports("a", "b")
        self.model.will_say('{"total": 5}', "{}")
        self.ok("prompt", *self.INTO, "--jobs", "1")
        self.assertEqual(self.pending_writes(), [("totals.csv", "file,total\nin/a.md,5\nin/b.md,\n")])

    def approve_all_but_b(self):
        self.put_reports("a", "b", "c")
        self.model.will_say("1", Http(400, {"error": "no"}), "3")
        self.assertEqual(self.prompt(*self.INTO, "--jobs", "1").code, 1)
        self.ok("approve")

    def test_a_second_run_that_stops_keeps_the_answers_that_were_approved(self):
        self.approve_all_but_b()
        self.assertEqual(self.prompt(*self.INTO, MIRROR_BUDGET="200").code, 3)
        self.assertEqual(self.pending_writes(), [("totals.csv", "file,Total\nin/a.md,1\nin/b.md,\nin/c.md,3\n")])

    def test_a_second_run_that_is_denied_does_not_keep_a_third_from_filling_the_table(self):
        self.approve_all_but_b()
        self.put_reports("d")
        self.model.will_say("2", Http(400, {"error": "no"}))
        self.assertEqual(self.prompt(*self.INTO, "--jobs", "1").code, 1)
        self.ok("deny")
        self.ok("prompt", *self.INTO)
        expected = "file,Total\nin/a.md,1\nin/b.md,2\nin/c.md,3\nin/d.md,ABOUT D\n"
        self.assertEqual(self.pending_writes(), [("totals.csv", expected)])

    def test_the_same_prompt_on_other_files_does_not_keep_a_second_run_from_filling_the_table(self):
        self.approve_all_but_b()
        self.put("other/a.md", "other")
        self.ok("prompt", "Total?", "--each", "other/*", "--into", "Total", "--dst", "other.csv")
        self.ok("approve")
        self.ok("prompt", *self.INTO)
        self.assertEqual(self.pending_writes(), [("totals.csv", "file,Total\nin/a.md,1\nin/b.md,ABOUT B\nin/c.md,3\n")])
        self.ok("approve")
        self.assertIn("its output exists", self.ok("prompt", *self.INTO).out)

    def test_a_second_run_on_the_failed_file_alone_does_not_replace_the_table(self):
        self.approve_all_but_b()
        ran = self.ok("prompt", "Total?", "--each", "in/b.md", *self.INTO[3:])
        self.assertIn('skipped "in/b.md": its output exists', ran.out)
        self.assertEqual((self.status()["pending"], len(self.model.requests)), (None, 3))

    def test_a_second_run_fills_in_what_failed(self):
        self.put_reports("a", "b")
        self.model.will_say("1", Http(400, {"error": "no"}))
        self.assertEqual(self.prompt(*self.INTO, "--jobs", "1").code, 1)
        self.ok("approve")
        self.ok("prompt", *self.INTO)
        self.assertEqual(self.pending_writes(), [("totals.csv", "file,Total\nin/a.md,1\nin/b.md,ABOUT B\n")])
        self.assertEqual(len(self.model.requests), 3)


class Filters(EachCase):
    def filtered(self, filters, answer):
        self.model.default = answer
        (item,) = self.prompt("Go", "--filters", filters, "--fresh", "--json").json["items"]
        return item

    def test_each_filter_transforms_its_answer(self):
        for filters, answer, expected in (
            ("trim", " \n a b\u00a0\n", "a b"),
            ("code", "Here:\n```py\nx = 1\n\ny = 2\n```\nRun:\n```sh\ngo\n```", "x = 1\n\ny = 2\n"),
            ("code", "````md\n```\ninner\n```\n````", "```\ninner\n```\n"),
            ("code", "1. Do:\r\n   ~~~\r\n   x\r\n   ~~~\r\n", "x\r\n"),
            ("code", "x = 1", "x = 1"),
            ("markdown", "```markdown\n# A\n```sh\nls\n```\n```\n", "# A\n```sh\nls\n```\n"),
            ("markdown", "```\n# A\n```", "# A\n"),
            ("markdown", "```sh\na\n```\nand\n```sh\nb\n```", "```sh\na\n```\nand\n```sh\nb\n```"),
            (
                "JSON",
                ' { "a b" : [ 1.10, 12345678901234567890, "\\" \u00e9" ] } ',
                '{"a b":[1.10,12345678901234567890,"\\" \u00e9"]}',
            ),
            ("jsonpretty", '{"a":[1,{}],"b":[]}', '{\n  "a": [\n    1,\n    {}\n  ],\n  "b": []\n}'),
            ("JSONParse", 'As [1] says: {"a": "}"}. Enjoy!', '{"a": "}"}'),
            ("JSONParse", "Not [1, 2, 3] but\n```json\n7\n```", "7"),
            ("JSONUnescape", '"a\\nb \\u00e9"', "a\nb \u00e9"),
            ("AlphaSort", "pear\n\u00c9clair\n\napple\nFig\n", "apple\n\u00c9clair\nFig\npear\n"),
            ("AlphaSort", '["b,", 10, "A", 9, ["z", "y"]]', '[9,10,["z","y"],"A","b,"]'),
            ("JSONParse, AlphaSort JSONPretty", 'Sure: ["b", "a"]', '[\n  "a",\n  "b"\n]'),
        ):
            with self.subTest(filters=filters, answer=answer):
                self.assertEqual(self.filtered(filters, answer).get("answer"), expected)

    def test_an_answer_that_does_not_pass_gets_a_reason(self):
        for filters, answer, cause in (
            ("code", "```\nnever closed", "never closed"),
            ("code", "```\n```", "nothing is left"),
            ("JSON", '{"a": NaN}', "not JSON"),
            ("JSON", '{"a": 1, "a": 2}', "repeated"),
            ("JSONParse", "No such thing.", "no JSON"),
            ("JSONParse", '{"a": [1, 2], "b": oops}', "broken"),
            ("JSONParse", "[" * 100_000, "JSONParse"),
            ("JSONUnescape", "[1]", "no string"),
            ("JSONUnescape", '"\\ud800"', "not text"),
        ):
            with self.subTest(filters=filters, answer=answer[:30]):
                self.assertIn(cause, self.filtered(filters, answer)["error"])
