"""Layer 15: what the items are, and what the model is sent."""

import base64
import csv
import io
import json
import os
import threading
from unittest import mock

from each_support import EachCase, text_of
from fake_model import Http
from sample_documents import docx, needs_pdftotext, paragraph, pdf, words, workbook

from mirrorbot.lib import providers

PNG, PDF, WEBP = b"\x89PNG\r\n\x1a\n\0\0", b"%PDF-1.7\n\0", b"RIFF\0\0\0\0WEBP"


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def cell(text, settings=""):
    return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"


class Items(EachCase):
    def items(self, each):
        return [found["item"] for found in self.ok("prompt", "Go", "--each", each, "--dry-run", "--json").json["items"]]

    def test_the_ways_to_list_them(self):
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

    def test_variables(self):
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

    def test_odd_names_and_encodings(self):
        self.put("in/-a b\n'.md", "\ufeffcaf\u00e9\r\n".encode("utf-16-le"))
        (self.work / os.fsdecode(b"in/\xff.md")).write_text("two")
        self.ok("prompt", "Go", "--each", "in/*", "--dst", "out/${SRC_NAME}")
        self.ok("approve")
        self.assertEqual(sorted(os.listdir(b"out")), [b"-a b\n'", b"\xff"])
        self.assertIn("caf\u00e9", self.sent()[0])


class FillingAColumn(EachCase):
    def filled(self, *more):
        self.prompt("${city}", "--each", "t.csv", "--into", "Loud", *more)
        self.ok("approve")
        return list(csv.reader(io.StringIO((self.work / more[1]).read_text(), newline="")))

    def test_the_other_cells_stay_as_they_are(self):
        self.put("t.csv", '\ufeffCode;City\r\n007;"a,\r\nb"\r\n\r\n=1+1;=c()\r\n3;-4.5\r\n')
        self.filled("--dst", "new.csv")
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
                self.filled("--dst", "t.csv", "--overwrite")
                self.assertEqual(path.read_bytes().decode(), after)

    def test_another_ending_gets_its_own_separator(self):
        self.put("t.csv", 'sep=;\ncity;n\na;"x\r\ny"\n')
        self.filled("--dst", "t.tsv")
        self.assertEqual((self.work / "t.tsv").read_bytes(), b'city\tn\tLoud\na\t"x\r\ny"\tA\n')

    def test_a_table_that_was_approved_in_part_is_filled_up_and_an_empty_row_is_not_asked_about(self):
        self.put("t.csv", "Towns\ncity,note\noslo,\nbad,\n,none\n")
        self.model.default = lambda body: "" if text_of(body) == "bad" else "yes"
        self.filled("--dst", "new.csv")
        self.model.default = "at last"
        self.assertEqual([row[-1] for row in self.filled("--dst", "new.csv")], ["Towns", "Loud", "yes", "at last", ""])
        self.assertEqual(self.sent(), ["bad", "bad", "oslo"])

    def test_in_place_only_the_empty_cells_are_asked_for(self):
        self.put("t.csv", "loud,city\nmine,oslo\n,bern\n,bad\n")
        self.model.default = lambda body: Http(400, {"error": "no"}) if text_of(body) == "bad" else "yes"
        in_place = ("--dst", "./t.csv")
        self.assertEqual(self.filled(*in_place)[1:], [["mine", "oslo"], ["yes", "bern"], ["", "bad"]])
        self.model.default = "at last"
        self.assertEqual([row[0] for row in self.filled(*in_place)], ["loud", "mine", "yes", "at last"])
        self.assertEqual(len(self.model.requests), 3)

    def test_another_table_that_exists_is_not_replaced(self):
        self.put("t.csv", "city\noslo\n")
        self.put("other.csv", "mine\n")
        ran = self.ok("prompt", "${city}", "--each", "t.csv", "--into", "Loud", "--dst", "other.csv")
        self.assertIn("its output exists", ran.out)
        self.assertEqual((self.status()["pending"], self.model.requests), (None, []))


class Including(EachCase):
    def test_what_all_calls_share_comes_first(self):
        self.put_reports("a")
        self.put("notes/a.txt", "own")
        self.put("style.txt", "shared")
        self.ok("prompt", "Go", "--each", "in/*", "--include", "notes/${SRC_NAME}.*", "--include", "sty*")
        self.assertEqual(self.sent()[0].split("\n")[1::4], ["shared", "own", "about a"])

    def test_piped_input(self):
        for data, code in ((b"\xef\xbb\xbfpiped\n", 0), (b"", 2), (b"x" * (10 * 2**20 + 1), 2)):
            with mock.patch("sys.stdin", io.TextIOWrapper(io.BytesIO(data))):
                self.assertEqual(self.prompt("Go", "--include", "-").code, code)
        self.assertEqual(self.sent(), ['<file name="stdin">\npiped\n</file>\n\nGo'])

    def test_a_page_that_the_person_names(self):
        html = [("Content-Type", "text/html")]
        self.model.listings["/v1/a%20b%3F"] = Http(200, b"<script>alert(1)</script><p>A page", html)
        ran = self.prompt("Go", "--each", '["a b?", "gone"]', "--include", self.model.url + "/${ITEM}")
        self.assertEqual((ran.code, len(self.model.requests)), (1, 1))
        self.assertIn("A page", self.sent()[0])
        self.assertNotIn("alert", self.sent()[0])
        self.assertRegex(ran.err, 'left out "gone": cannot fetch .*404')

    def test_a_cell_cannot_name_a_private_host_or_a_file_elsewhere(self):
        self.model.listings["/v1/page"] = Http(200, b"private", [("Content-Type", "text/plain")])
        self.put("t.csv", f"where\n{self.model.url}/page\n")
        self.assert_fails(self.prompt("Go", "--each", "t.csv", "--include", "${where}"), 1, "not a public address")
        self.assertNotIn("/v1/page", [request.path for request in self.model.gets])
        self.put("t.csv", f"where\n{self.write('secret.txt', 'secret')}\n")
        self.assert_refused(("Go", "--each", "t.csv", "--include", "${where}"), "leads outside")


class Documents(EachCase):
    def parts(self, name, data, **env):
        self.put(name, data)
        self.model.default = "seen"
        self.ok("prompt", "Go", "--each", name, "--mode", "assistant", **env)
        return self.model.last["messages"][0]["content"]

    def test_the_text_of_a_docx(self):
        cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("a", "b"))
        body = (
            paragraph("Fish &amp; chips", before="<w:del><w:r><w:t>struck</w:t></w:r></w:del>")
            + paragraph("point", before="<w:pPr><w:numPr/><w:tabs><w:tab/></w:tabs></w:pPr>")
            + f"<w:tbl><w:tr><w:trPr/>{cells}</w:tr></w:tbl>"
        )
        sent = self.parts("a.docx", docx(body, footnotes=f'<w:footnote w:id="2">{paragraph("note")}</w:footnote>'))
        self.assertEqual(sent, '<file name="a.docx">\nFish & chips\n- point\na | b\n[footnote 2] note\n</file>\n\nGo')

    def test_what_changes_the_meaning_is_marked_and_what_is_left_out_is_named(self):
        box = '<w:r><w:fldChar><w:ffData><w:checkBox><w:default w:val="0"/>{}</w:checkBox></w:ffData></w:fldChar></w:r>'
        styles = '<w:style w:styleId="a"><w:rPr><w:vanish/></w:rPr></w:style>'
        styles += '<w:style w:styleId="b"><w:basedOn w:val="a"/></w:style>'
        for content, expected in (
            (run("1", "<w:strike/>") + run("00", "<w:dstrike/>") + run("80", '<w:strike w:val="0"/>'), "~~100~~80"),
            (run("2") + run("10", '<w:vertAlign w:val="superscript"/>'), "2^(10)"),
            (run("a") + run("b", "<w:vanish/>") + run("c", '<w:rStyle w:val="b"/>'), "a[hidden text left out]"),
            (box.format("<w:checked/>") + run("yes") + box.format("") + run("no"), "\u2612yes\u2610no"),
            ('<w:r><w:sym w:font="Wingdings" w:char="F0FE"/><w:sym w:font="Symbol" w:char="F06D"/></w:r>', "☑μ"),
            ('<w:r><w:sym w:font="Webdings" w:char="F021"/></w:r>', "[symbol left out]"),
            (f"<w:sdt><w:sdtPr><w:showingPlcHdr/></w:sdtPr>{run('Click here')}</w:sdt>", "[not filled in]"),
            (f"<w:oMath><w:f><w:num>{run(1)}</w:num><w:den>{run(2)}</w:den></w:f></w:oMath>", "(1)/(2)"),
            (f"<w:oMath><w:rad>{run(2)}</w:rad></w:oMath>", "[equation left out]"),
            ('<w:r><w:drawing><w:docPr descr="a cat"/></w:drawing></w:r>', "[picture or object left out: a cat]"),
        ):
            with self.subTest(expected):
                sent = self.parts("a.docx", docx(f"<w:p>{content}</w:p>", styles=styles))
                self.assertEqual(sent.split("\n")[1], expected)

    def test_merged_cells_keep_their_columns(self):
        rows = (
            cell("a", '<w:gridSpan w:val="2"/>') + cell("b", '<w:vMerge w:val="restart"/>'),
            '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("c|d") + cell("", "<w:vMerge/>"),
        )
        sent = self.parts("a.docx", docx("<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"))
        self.assertEqual(sent.split("\n")[1:3], ["a |  | b", " | c\\|d | b"])

    def test_lists_get_the_numbers_that_word_draws(self):
        levels = "".join(
            f'<w:lvl w:ilvl="{at}"><w:start w:val="{start}"/><w:numFmt w:val="{form}"/>'
            f'<w:lvlText w:val="{text}"/></w:lvl>'
            for at, (start, form, text) in enumerate([(4, "upperRoman", "%1."), (1, "lowerLetter", "%1(%2)")])
        )
        again = '<w:lvlOverride w:ilvl="0"><w:startOverride w:val="1"/></w:lvlOverride>'
        numbering = f'<w:abstractNum w:abstractNumId="0">{levels}</w:abstractNum>' + "".join(
            f'<w:num w:numId="{id}"><w:abstractNumId w:val="0"/>{more}</w:num>' for id, more in ((1, ""), (2, again))
        )
        body = "".join(
            paragraph("x", f'<w:pPr><w:numPr><w:ilvl w:val="{level}"/><w:numId w:val="{id}"/></w:numPr></w:pPr>')
            for id, level in ((1, 0), (1, 1), (1, 1), (1, 0), (1, 1), (2, 0), (2, 0), (0, 0))
        )
        deleted = '<w:p><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr><w:rPr><w:del/></w:rPr></w:pPr></w:p>'
        body = deleted + body
        lines = self.parts("a.docx", docx(body, numbering=numbering)).split("\n")[1:9]
        self.assertEqual(lines, ["IV. x", "  IV(a) x", "  IV(b) x", "V. x", "  V(a) x", "I. x", "II. x", "x"])

    def test_an_image_and_a_pdf_in_the_documented_forms(self):
        url = "data:image/png;base64," + base64.b64encode(PNG).decode()
        self.assertEqual(self.parts("misnamed.jpg", PNG)[0], {"type": "image_url", "image_url": {"url": url}})
        file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64," + base64.b64encode(PDF).decode()}
        self.assertEqual(self.parts("a.pdf", PDF, MIRROR_PDF="on")[0], {"type": "file", "file": file})

    def test_what_cannot_be_sent_is_named_before_spending(self):
        self.put("in/a.txt", "fine")
        self.put("in/z", PNG)
        self.assert_refused(("Go", "--each", "in/*"), "in/z", "--mode assistant")
        self.put("in/z", WEBP)
        with mock.patch.object(providers, "ANY_OTHER", providers.XAI):
            self.assert_refused(("Go", "--each", "in/*", "--mode", "assistant"), "only PNG and JPEG")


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

    def test_an_ending_in_capitals_is_named(self):
        self.put_reports("a")
        self.put("in/b.MD", "x")
        self.assertIn('whose ending is in capitals: "in/b.MD"', self.ok("prompt", "Go", "--each", "in/*.md").err)

    def test_a_second_run_fills_in_what_failed(self):
        self.put_reports("a", "b")
        self.model.will_say("1", Http(400, {"error": "no"}))
        self.assertEqual(self.prompt(*self.INTO, "--jobs", "1").code, 1)
        self.ok("approve")
        self.ok("prompt", *self.INTO)
        self.assertEqual(self.pending_writes(), [("totals.csv", "file,Total\nin/a.md,1\nin/b.md,ABOUT B\n")])
        self.assertEqual(len(self.model.requests), 3)


class Piped(EachCase):
    def through_a_pipe(self, data, *arguments):
        reading, writing = os.pipe()
        threading.Timer(0.05, lambda: (os.write(writing, data), os.close(writing))).start()
        with open(reading) as pipe, mock.patch("sys.stdin", pipe):
            return self.ok("prompt", "Go", *arguments)

    def test_it_is_sent_even_if_it_comes_late_and_only_once(self):
        for arguments in ((), ("--include", "-")):
            self.through_a_pipe(b"late\n", *arguments)
        self.assertEqual(self.sent(), ['<file name="stdin">\nlate\n</file>\n\nGo'] * 2)

    def test_an_empty_pipe_is_named_and_is_no_error(self):
        self.assertIn("the piped input is empty", self.through_a_pipe(b"").err)
        self.assertEqual(self.sent(), ["Go"])


class Filters(EachCase):
    def through(self, filters, answer):
        self.model.default = answer
        (item,) = json.loads(self.prompt("Go", "--filters", filters, "--fresh", "--json").out)["items"]
        return item.get("answer", item)

    def test_each_filter(self):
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
                self.assertEqual(self.through(filters, answer), expected)

    def test_what_does_not_pass(self):
        for filters, answer, cause in (
            ("code", "```\nnever closed", "never closed"),
            ("code", "```\n```", "nothing is left"),
            ("JSON", '{"a": NaN}', "not JSON"),
            ("JSON", '{"a": 1, "a": 2}', "repeated"),
            ("JSONParse", "No such thing.", "no JSON"),
            ("JSONParse", '{"a": [1, 2], "b": oops}', "broken"),
            ("JSONParse", "[" * 100_000, "JSONParse"),
            ("JSONUnescape", "[1]", "no string"),
            ("JSONUnescape", '"\\ud800"', "no text"),
        ):
            with self.subTest(filters=filters, answer=answer[:30]):
                self.assertIn(cause, self.through(filters, answer)["error"])
