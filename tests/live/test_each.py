"""`prompt` on files that other programs' libraries wrote, on the page, and with a real model."""

import csv
import os

import docx
from each_support import TO_FILES, EachCase
from live_support import RealModelCase
from page_support import PageCase, approve, expect, waiting
from workbooks import write_a_workbook


class Documents(EachCase):
    def test_a_word_document_gives_its_headings_lists_and_tables(self):
        document = docx.Document()
        document.add_heading("Minutes")
        document.add_paragraph("Größe & <shape>", style="List Bullet").add_run(" agreed").bold = True
        for cell, text in zip(document.add_table(1, 2).rows[0].cells, ("Who", "Ann"), strict=True):
            cell.text = text
        document.save(self.work / "a.docx")
        self.ok("prompt", "Summarise", "--each", "*.docx", "--mode", "assistant")
        self.assertRegex(self.sent()[0], r"\nMinutes\n(- )?Größe & <shape> agreed\nWho \| Ann\n")

    def test_a_workbooks_errors_and_empty_rows_are_kept_and_a_formula_with_no_value_is_named(self):
        arguments = "${city}", "--each", "t.xlsx", "--into", "Loud", "--dst", "t.csv"
        write_a_workbook(self.work / "t.xlsx", ["city", "n"], ["Ulm", "=1+1"])
        self.assert_refused(arguments, "line 2 holds a formula that is not calculated")
        write_a_workbook(self.work / "t.xlsx", ["city", "n"], [], ["Köln", "#N/A"])
        self.ok("prompt", *arguments)
        self.assertEqual(self.pending_writes(), [("t.csv", "\ufeffcity,n,Loud\n\nKöln,#N/A,KÖLN\n")])


class OnThePage(EachCase, PageCase):
    layers = "all"

    def test_the_answers_are_read_and_approved_and_no_further_call_is_made(self):
        os.environ["MIRROR_WORKSPACE"] = str(self.work)
        self.put_reports("a", "b")
        self.ok("prompt", "Summarise", *TO_FILES)
        self.serve()
        page = self.open()
        expect(waiting(page)).to_contain_text("+ABOUT B")
        self.inspect(page, "each")
        approve(page, "2 writes")
        self.assertEqual(((self.work / "out/a.txt").read_text(), len(self.model.requests)), ("ABOUT A", 2))


class WithARealModel(RealModelCase):
    def test_a_value_for_each_row_of_a_spreadsheet(self):
        (work := self.folder / "work").mkdir()
        os.environ.update(MIRROR_WORKSPACE=str(work), MIRROR_LAYERS="all", MIRROR_TEMPERATURE="0")
        write_a_workbook(work / "lands.xlsx", ["Country"], ["France"], ["Japan"])
        question = "What is the capital of ${country}? Answer in one short sentence."
        self.ok("prompt", question, "--each", "lands.xlsx", "--into", "Capital", "--dst", "lands.csv")
        self.ok("approve")
        with (work / "lands.csv").open(encoding="utf-8", newline="") as file:
            france, japan = csv.DictReader(file)
        self.assertRegex(f"{france['Capital']}|{japan['Capital']}", r"(?s)Paris.*\|.*Tokyo")
