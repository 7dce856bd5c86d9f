"""The commands that only read: file.read, file.list and file.search."""

import os
import re
import time
import zipfile
from unittest import mock

from fake_providers import PNG
from folder_support import FolderCase, edit, read, search, write
from sample_documents import docx, needs_pdftotext, paragraph, pdf, words, workbook
from support import batch, talk


class TextFiles(FolderCase):
    def put_a_text_a_secret_and_a_binary_file(self):
        self.put("docs/a.txt", "\ufeffone\r\ntwo (x)\r\nthree (x)")
        self.put(".env", "KEY=(x)")
        self.put("picture", b"\x00(x)")

    def test_a_read_gives_plain_lines_and_the_title_warns_of_a_secret(self):
        self.put_a_text_a_secret_and_a_binary_file()
        self.assertEqual(self.output(read("docs/a.txt")), "one\ntwo (x)\nthree (x)")
        self.assertEqual(
            self.output(read(f"{self.work}/docs/a.txt", from_line=2, lines=1)), "two (x)\n[lines 2 to 2 of 3]"
        )
        self.assertIn("looks like a secret", self.propose(read(".env"))["calls"][0]["title"])

    def test_a_listing_gives_sizes_and_dates(self):
        self.put_a_text_a_secret_and_a_binary_file()
        self.assertRegex(self.output({"cmd": "file.list"}), "^.env 7 .*\ndocs/\npicture 4 .*$")
        os.utime(self.work / "docs/a.txt", (0, time.mktime((2024, 2, 29, 13, 5, 0, 0, 0, -1))))
        self.assertEqual(self.output({"cmd": "file.list", "glob": "*.txt"}), "docs/a.txt 26 2024-02-29 13:05")

    def test_a_search_is_literal_and_skips_secret_and_binary_files(self):
        self.put_a_text_a_secret_and_a_binary_file()
        found = self.output(search("(x)"))
        self.assertRegex(found, r"^docs/a.txt:2: two \(x\)\ndocs/a.txt:3: three \(x\)\n\[not searched: 2 files")

    def test_a_glob_selects_the_files_to_search(self):
        for name in ("src/a.ts", "src/b/c.tsx", "app/[id]/page.tsx", "d.js", "node_modules/p/e.js", "Ma\u0308rz/f"):
            self.put(name, "needle")
        for glob, expected in (
            ("**/*.{ts,tsx}", "app/[id]/page.tsx src/a.ts src/b/c.tsx"),
            ("app/[id]/page.tsx", "app/[id]/page.tsx"),
            ("app/[id]/*.{j,t}sx", "app/[id]/page.tsx"),
            *((folder, "src/a.ts src/b/c.tsx") for folder in ("src/", "src", "./src/**", f"{self.work}/src")),
            ("src/*", "src/a.ts"),
            ("src/**.tsx", "src/b/c.tsx"),
            ("*.js", "d.js"),
            ("node_modules/**/*.js", "node_modules/p/e.js"),
            ("M\xe4rz/*", "Ma\u0308rz/f"),
        ):
            with self.subTest(glob):
                found = self.output(search("needle", glob=glob))
                self.assertEqual(sorted(re.findall(r'(?m)^"?([^":]*)', found)), expected.split())
        nothing = self.output(search("needle", glob="*.rs"))
        self.assertEqual(nothing, "(no match: no file fits the glob)")
        self.refused({"cmd": "file.list", "glob": "{a,b}" * 30}, "over 1,000 choices")

    def test_what_git_ignores_is_left_out_and_named(self):
        self.put(".gitignore", "*.log")
        self.put("logs/a.log")
        self.put("logs/b.log")
        expected = "[left out, since git ignores them: 2 names: logs/a.log, logs/b.log]"
        self.assertEqual(self.output({"cmd": "file.list", "path": "logs"}), expected)
        self.assertIn(expected, self.output(search("old")))

    def test_the_ignore_rules_of_an_enclosing_repository_apply(self):
        self.write(".git/HEAD", "")
        self.write(".git/info/exclude", "mine\n")
        self.write(".gitignore", "/work/out\nbuild\\*\n")
        for name in ("mine", "out", "build*", "builder"):
            self.put(name)
        self.assertEqual(list(self.view()["files"]), ["builder"])
        self.write(".gitignore", "*")  # as around a home whose dotfiles are in git
        self.assertEqual(len(self.view()["files"]), 4)

    def test_a_name_is_found_however_its_accents_are_stored(self):
        for stored, asked in (("Ma\u0308rz/a\u0308", "M\xe4rz/\xe4"), ("\xf6", "o\u0308")):
            path = self.put(stored)
            self.do(read(asked), write(asked))
            self.assertEqual(path.read_text(), "new\n")

    def test_what_cannot_be_read_is_named_and_nothing_hangs(self):
        os.mkfifo(self.work / "pipe")
        os.symlink("loop", self.work / "loop")
        secret = self.write("outside/secret", "x")
        os.symlink(secret.parent, self.work / "out")
        os.truncate(self.put("huge"), 2**36)
        self.put("notes.txt", b"\xe9\x01")
        for path, cause in (
            ("pipe", "named pipe"),
            ("loop", "circle"),
            ("huge", "over 8 MiB"),
            ("note.txt", "did you mean notes.txt"),
            (".", "is a folder"),
            ("a\0b", "not a possible path"),
            ("out/secret", "outside the workspace"),
            ("../outside/secret", "outside the workspace"),
            (str(secret), "outside the workspace"),
            ("x/../../work/pipe", "outside the workspace"),
        ):
            self.refused(read(path), cause)
        self.assert_fails(self.try_do(read("notes.txt")), 1, "is not text")
        self.assertIn("(no match", self.output(search("x")))


class Documents(FolderCase):
    def test_word_and_excel_are_known_by_their_content(self):
        self.put("letter", docx(paragraph("Dear Ann") + paragraph("Bye")))
        self.assertEqual(self.output(read("letter", from_line=2)), "Bye\n[lines 2 to 2 of 2]")
        rows = [words("part", "a, b"), "", '<c r="B3"><v>5</v></c><c><f>B3*2</f></c>']
        self.put("book.xlsx", workbook({'name="Stock"': rows, 'name="Old" state="hidden"': [words("x")]}))
        self.assertEqual(
            self.output(read("book.xlsx")).split("\n")[1:],
            ['1: part,"a, b"', "3: ,5,[a formula that is not calculated]", '[hidden sheets are left out: "Old"]'],
        )
        self.refused(edit("letter", "Ann", "Bo"), "file.edit needs a file")

    def test_a_workbook_that_repeats_one_long_text_is_refused_past_the_limit(self):
        self.put("a.xlsx", workbook({'name="A"': ['<c t="s"><v>0</v></c>' * 20] * 500}, [f"<t>{'x' * 30_000}</t>"]))
        self.assert_fails(self.try_do(read("a.xlsx")), 1, "its text is over the limit of 8 MiB")

    @needs_pdftotext
    def test_a_pdf_has_its_pages_and_one_without_text_is_named(self):
        self.put("a.pdf", pdf("Total 12.50", "", "Thanks"))
        self.put("scan.pdf", pdf("", ""))
        self.put("cut.pdf", pdf("Total")[:60])
        expected = "[page 2: no text, so blank or scanned]\n[page 1]\nTotal 12.50\n[page 3]\nThanks"
        self.assertEqual(self.output(read("a.pdf")), expected)
        self.assert_fails(self.try_do(read("scan.pdf")), 1, "scan.pdf cannot be read: it is a scan, with no text")
        self.assert_fails(self.try_do(read("cut.pdf")), 1, "the PDF is damaged")

    @needs_pdftotext
    def test_pdftotext_sees_no_file_and_is_stopped_in_time_and_in_size(self):
        def read_with(script):
            self.write("tools/bin/pdftotext", f"#!/bin/sh\n{script}").chmod(0o755)
            return self.try_do(read("a.pdf"))

        self.put("a.pdf", pdf("x"))
        os.environ["PATH"] = f"{self.folder}/tools/bin:{os.environ['PATH']}"
        self.assert_fails(read_with(f"cat {self.work}/a.pdf"), 1, "No such file")
        self.assert_fails(read_with("yes"), 1, "over the limit of 8 MiB")
        with mock.patch("mirrorbot.lib.pdf.SECONDS", 0.1):
            self.assert_fails(read_with("sleep 60"), 1, "did not finish in 0.1 s")

    def test_what_cannot_be_read_is_refused_at_the_proposal(self):
        self.put("a.pdf", pdf("x"))
        self.put("program", b"\x7fELF\0\0")
        self.put("huge.png", PNG + bytes(4_000_000))
        self.refused(read("program"), "is not text")
        self.refused(read("huge.png"), "over 3.75 MB")
        self.assert_fails(self.try_propose(read("a.pdf"), PATH=str(self.folder)), 3, "apt install poppler-utils")

    def test_the_model_sees_an_image(self):
        self.put("shot.png", PNG)
        self.assertEqual(self.output(read("shot.png")), "shot.png is a PNG image.")
        self.propose(talk("done"))
        self.assertIn(b"data:image/png;base64,iVBOR", self.model.requests[-1].data)

    def test_a_failed_read_does_not_stop_the_reads_after_it(self):
        with zipfile.ZipFile(self.work / "other.zip", "w") as archive:
            archive.writestr("a", "a")
        self.put("a")
        self.propose(batch(read("other.zip"), read("a"), read("a", from_line=9), read("a"), write("b"), read("b")))
        ran = self.cli("approve", "--json")
        self.assert_fails(ran, 1, "call 1 of", "a zip file, but no Office document or workbook")
        outcomes = [call["outcome"] for call in ran.json["last"]["calls"]]
        self.assertEqual(outcomes, ["failed", "done", "failed", "done", "not-run", "not-run"])

    def test_the_start_of_a_long_file_says_how_many_lines_it_has_and_where_to_read_on(self):
        self.put("long", "".join(f"line {number:4}\n" for number in range(1, 5001)))
        self.assertRegex(self.output(read("long")), r'^\[The file has 5000 lines, .* after line 1570\. .*"from_line"')
        self.assertIn("line 1570\n", self.conversation())
        self.assertNotIn("line 1600", self.conversation())


class Searching(FolderCase):
    def test_a_regular_expression_finds_lines_with_their_context(self):
        self.put("a", "\r\n".join(["def one", "x", "def two", "x", "y", "z", "  def no", "def end"]))
        self.assertEqual(self.output(search(r"^def \w+e$", regex=True)), "a:1: def one")
        self.assertEqual(self.output(search("^def", regex=False)), "(no match in 1 file)")
        self.assertEqual(
            self.output(search("^def", regex=True, context=1)).split("\n"),
            ["a:1: def one", "a-2- x", "a:3: def two", "a-4- x", "--", "a-7-   def no", "a:8: def end"],
        )
        self.refused(search("f(", regex=True), "not a regular expression")

    def test_a_virtual_environment_is_entered_only_if_the_glob_names_it(self):
        self.put("env/pyvenv.cfg")
        self.put("env/lib/x.py", "needle\n")
        self.assertNotIn("env/lib", self.output(search("needle")))
        self.assertIn("env/lib", self.output(search("needle", glob="env/**")))

    def test_a_slow_pattern_is_cut_short_and_keeps_what_it_has_found(self):
        self.put("a", "aaa\n")
        self.put("b", "a" * 50 + "!\n")
        found = self.output(search("^(a+)+$", regex=True))
        self.assertEqual(found, "a:1: aaa\n[the search stopped in b, since the pattern is too slow; simplify it]")
