"""Our readers of workbooks and documents, against openpyxl and python-docx, on files that they and XlsxWriter write."""

import datetime
import random

import docx
import openpyxl
import xlsxwriter
from live_support import Case
from msoffcrypto.format.ooxml import OOXMLFile

from mirrorbot.lib import docx as our_docx
from mirrorbot.lib import table_files, table_warnings
from mirrorbot.lib.errors import BadInput


def as_we_write(value):
    """What openpyxl has read, in the forms that the manual gives."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else str(value).removesuffix(" 00:00:00")


class Workbooks(Case):
    def setUp(self):
        super().setUp()
        self.path = str(self.folder / "a.xlsx")

    def read(self):
        table = table_files.read(self.path)
        with table_files.blamed_on(self.path):
            return [list(row.values()) for row in table.values(table.columns)], table_warnings.of(table, ())

    def test_any_cell_reads_as_openpyxl_reads_it(self):
        chance = random.Random(25)
        kinds = (
            ("General", lambda: chance.randrange(-(10**9), 10**9)),
            ("#,##0.0", lambda: chance.randrange(10**6) + 0.125),
            ("General", lambda: chance.random() < 0.5),
            ("General", lambda: "x" + "".join(chance.choices("a é<&\n日,", k=5))),
            ("d mmm yy", lambda: datetime.date(1950, 1, 1) + datetime.timedelta(chance.randrange(40_000))),
            (
                "m/d/yy h:mm:ss",
                lambda: datetime.datetime(2020, 1, 1, 1) + datetime.timedelta(0, chance.randrange(9999)),
            ),
            ("h:mm:ss", lambda: datetime.time(chance.randrange(24), chance.randrange(60), chance.randrange(60))),
            *((code, lambda: chance.randrange(1, 10**6) / 86_400) for code in ("[mm]", "[ss]", "[mm]:ss", "[h]:mm:ss")),
        )
        for options in ({}, {"date_1904": True}, {"constant_memory": True}):
            with xlsxwriter.Workbook(self.path, options) as book:
                sheet, formats = book.add_worksheet(), [book.add_format({"num_format": code}) for code, _ in kinds]
                sheet.write_row(0, 0, [f"c{at}" for at in range(len(kinds))])
                for row in range(1, 60):
                    for at, (_, make) in enumerate(kinds):
                        sheet.write(row, at, make(), formats[at])
            theirs = openpyxl.load_workbook(self.path).active.iter_rows(min_row=2, values_only=True)
            self.assertEqual(self.read()[0], [list(map(as_we_write, row)) for row in theirs], options)

    def test_xlsxwriters_formulas(self):
        for value, expected in ((0, None), (6, [["2", "3", "6"]])):
            with xlsxwriter.Workbook(self.path) as book:
                sheet = book.add_worksheet()
                sheet.write_row(0, 0, ["a", "b", "product"])
                sheet.write_row(1, 0, [2, 3])
                sheet.write_formula("C2", "=A2*B2", None, value)
            if expected:
                self.assertEqual(self.read()[0], expected)
                self.assertIn("to be calculated again", self.read()[1][0])
            else:
                self.assertRaisesRegex(BadInput, 'line 2, column "product", holds .* not calculated', self.read)

    def test_merged_hidden_and_struck_cells(self):
        with xlsxwriter.Workbook(self.path) as book:
            sheet, struck = book.add_worksheet(), book.add_format({"font_strikeout": True})
            sheet.write_row(0, 0, ["region", "price"])
            sheet.merge_range("A2:A4", "North", book.add_format())
            sheet.write_rich_string("B2", struck, "100", "80")
            sheet.write("B3", "old", struck)
            sheet.write("B4", 42, book.add_format({"num_format": '"INV-"0000'}))
            sheet.set_row(3, options={"hidden": True})
        rows, warnings = self.read()
        self.assertEqual(rows, [["North", "~~100~~80"], ["North", "old"], ["North", "INV-0042"]])
        self.assertRegex("\n".join(warnings), "row 3: hidden.*\nrow 2: has a struck-out cell")

    def test_a_password(self):
        with xlsxwriter.Workbook(plain := self.folder / "plain.xlsx") as book:
            book.add_worksheet().write_column(0, 0, list(range(2000)))
        with open(plain, "rb") as source, open(self.path, "wb") as locked:
            OOXMLFile(source).encrypt("secret", locked)
        self.assertRaisesRegex(BadInput, "it has a password", self.read)


class Documents(Case):
    def text_of(self, document):
        document.save(self.folder / "a.docx")
        return our_docx.text_of((self.folder / "a.docx").read_bytes())

    def test_plain_text_reads_as_python_docx_reads_it(self):
        chance, document = random.Random(25), docx.Document()
        for _ in range(40):
            paragraph = document.add_paragraph("x")
            for _ in range(chance.randrange(5)):
                paragraph.add_run("".join(chance.choices("ab é<&\t日", k=6))).bold = chance.random() < 0.5
        self.assertEqual(self.text_of(document), "\n".join(each.text for each in document.paragraphs))

    def test_all_that_is_not_plain_text(self):
        document = docx.Document()
        document.sections[0].header.paragraphs[0].text = "Draft"
        document.sections[0].footer.paragraphs[0].text = "Confidential"
        document.sections[0].first_page_header.paragraphs[0].text = "Switched off"
        price = document.add_paragraph()
        price.add_run("100").font.strike = True
        document.add_comment(price.add_run("80"), "Too low?", author="Ann")
        price.add_run("we would take 60").font.hidden = True
        for style in ("List Number", "List Number", "List Bullet"):
            document.add_paragraph("point", style=style)
        table = document.add_table(2, 3)
        table.cell(0, 0).merge(table.cell(0, 1)).text = "wide"
        table.cell(0, 2).merge(table.cell(1, 2)).text = "tall"
        table.cell(1, 0).text, table.cell(1, 1).text = "a", "b"
        self.assertEqual(
            self.text_of(document).split("\n"),
            [
                "~~100~~80[comment 0][hidden text left out]",
                *("1. point", "2. point", "- point"),
                *("wide |  | tall", "a | b | tall"),
                *("[page header] Draft", "[page footer] Confidential", "[comment 0, by Ann] Too low?"),
            ],
        )
