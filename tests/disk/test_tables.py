"""The one reader of tables: however a table was saved, it reads alike, or the message says what is unclear."""

import csv
import io
import json
import random
import zipfile

from support import Case

from mirrorbot.data import xlsx_numbers
from mirrorbot.data.errors import BadInput
from mirrorbot.disk import table_files

WANTED = ("part_no", "note")
ROWS = [{"part_no": "007", "note": 'Bolt; "M8", long\nzinc'}, {"part_no": "1.50", "note": "{{note}} =1+1 é"}]
CSV = 'Part no,Note,Other\n007,"Bolt; ""M8"", long\nzinc",x\n1.50,{{note}} =1+1 é,y\n'
SEMICOLONS = 'PART NO.;note;Other\n007;"Bolt; ""M8"", long\nzinc";x\n1.50;{{note}} =1+1 é;y\n'
SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"


def workbook(sheets, texts=(), formats=(), properties=""):
    """`sheets` maps a sheet's attributes to its rows, each as the XML of its cells. Style N is format N, from 1."""
    listed = "".join(f'<sheet {attributes} r:id="s{at}"/>' for at, attributes in enumerate(sheets))
    parts = {f"s{at}": "".join(f"<row>{row}</row>" for row in rows) for at, rows in enumerate(sheets.values())}
    parts["sharedStrings"] = "".join(f"<si>{text}</si>" for text in texts)
    own = "".join(f'<numFmt numFmtId="{170 + at}" formatCode="{code}"/>' for at, code in enumerate(formats))
    styles = "".join(f'<xf numFmtId="{170 + at}"/>' for at in range(len(formats)))
    parts["styles"] = f"{own}<cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/>{styles}</cellXfs>"
    links = "".join(f'<Relationship Id="{name}" Type="x/{name}" Target="{name}.xml"/>' for name in parts)
    parts.update({"workbook": properties + listed, "_rels/workbook.xml.rels": links})
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            path = f"xl/{name}" if name.endswith(".rels") else f"xl/{name}.xml"
            archive.writestr(path, f'<part xmlns="{SPREADSHEET}" xmlns:r="urn:r">{content}</part>')
    return data.getvalue()


def words(*texts):
    return "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in texts)


class TableCase(Case):
    def values(self, name, content, wanted=WANTED, sheet=None):
        path = str(self.write(name, content))
        with table_files.blamed_on(path):
            return table_files.read(path, wanted, sheet).values(wanted)

    def assert_named(self, expected, *arguments):
        with self.assertRaises(BadInput) as caught:
            self.values(*arguments)
        self.assertIn(expected, str(caught.exception))


class Text(TableCase):
    def test_the_ways_in_which_people_save_one(self):
        as_lists = [["Stock"], ["Part no", "Note"], *(list(row.values()) for row in ROWS)]
        for name, content in (
            ("plain.csv", CSV),
            ("windows.csv", "\ufeff" + CSV.replace("\n", "\r\n")),
            ("unicode.txt", SEMICOLONS.replace(";", "\t").replace("Bolt\t", "Bolt;").encode("utf-16")),
            ("german.csv", SEMICOLONS),
            ("misnamed.tsv", SEMICOLONS),
            ("sep.csv", "sep=:\n" + SEMICOLONS.replace(";", ":").replace("Bolt:", "Bolt;")),
            ("title.csv", "Stock, as of Monday, all, of, it\n\n;;\n" + SEMICOLONS + ";;\n \n"),
            ("typed.csv", 'part_no, note\n007, "Bolt; ""M8"", long\nzinc"\n\n1.50, {{note}} =1+1 é,'),
            ("list.json", json.dumps(ROWS).replace('"1.50"', "1.50")),
            ("wrapped.json", json.dumps({"count": 2, "rows": ROWS}, indent=1)),
            ("lists.json", json.dumps(as_lists)),
            ("lines.jsonl", "\r\n\r\n".join(map(json.dumps, ROWS))),
            ("no-ending", json.dumps(ROWS)),
        ):
            with self.subTest(name):
                self.assertEqual(self.values(name, content), ROWS)

    def test_one_column_and_one_row(self):
        self.assertEqual(self.values("a.csv", "Note\n1,5\n", ["note"]), [{"note": "1,5"}])
        self.assertEqual(self.values("a.jsonl", json.dumps({**ROWS[0], "tags": []})), ROWS[:1])

    def test_with_no_wanted_column_the_widest_line_is_the_header(self):
        table = table_files.read(str(self.write("a.csv", "Stock, today\n" + SEMICOLONS)))
        self.assertEqual((table.columns, len(table.rows)), (["PART NO.", "note", "Other"], 2))

    def test_what_is_unclear_is_named(self):
        for name, content, expected in (
            ("a.csv", "part_no,notes\n1,2", 'no column "note" (did you mean notes?); it has "part_no", "notes"'),
            ("a.csv", "part_no,Note,NOTE\n1,2,3", 'columns 2 ("Note") and 3 ("NOTE") are both "note"'),
            ("a.csv", "part_no,note\n1,a\n2,b, c", "line 3 has 3 cells, and the header 2"),
            ("a.csv", 'part_no,note\n1,"a\n2,b\n', "line 2: unexpected end of data"),
            ("a.csv", CSV + CSV, "the header stands twice, on lines 1 and 5"),
            ("a.csv", CSV.encode("cp1252"), "line 4: not UTF-8"),
            ("a.csv", "\n\n", "it is empty"),
            ("a.csv", "part_no,note\n" + "1,2\n" * 100_001, "over the limit of 100,000 rows"),
            ("a.csv", b"x" * (10 * 2**20 + 1), "over the limit of 10 MiB"),
            ("a.json", '[{"part_no": 1, "note": ["a"]}]', 'entry 1, column "note", holds a list'),
            ("a.json", '["a", {}]', "entry 1 is not an object"),
            ("a.jsonl", '{"note": 1}\n{"note": }', "line 2: expecting value"),
            ("a.xls", b"\xd0\xcf\x11\xe0rest", "save it as plain .xlsx or CSV"),
        ):
            with self.subTest(expected):
                self.assert_named(expected, name, content)

    def test_any_cells_come_back_as_they_were_written(self):
        chance = random.Random(14)
        for _ in range(150):
            cells = (("x" + "".join(chance.choices('ab ,;\t|"\n{}0é', k=chance.randrange(6)))) for _ in range(8))
            rows = [dict(zip(WANTED, pair, strict=True)) for pair in zip(cells, cells, strict=True)]
            writer = csv.DictWriter(text := io.StringIO(), WANTED, delimiter=chance.choice(",;\t|"))
            writer.writeheader()
            writer.writerows(rows)
            self.assertEqual(self.values("a.csv", text.getvalue()), rows, text.getvalue())


class Workbooks(TableCase):
    def test_it_reads_like_the_others(self):
        texts = ["<r><t>Bolt; &quot;M8&quot;, </t></r><r><t>long_x000D_\nzinc</t></r><rPh><t>aid</t></rPh>"]
        rows = [words("Stock"), "", words("Part no", "x", "Note")]
        rows += ['<c s="1"><v>7</v></c><c t="e"><v>#N/A</v></c><c t="s"><v>0</v></c>', '<c r="XFD5" s="1"/>']
        rows += ['<c r="A6" s="2"><v>1.5</v></c><c r="C6" t="str"><f>x</f><v>{{note}} =1+1 é</v></c>']
        sheets = {'name="Notes"': [words("Read me")], 'name="Old" state="hidden"': rows, 'name="Parts"': rows}
        self.assertEqual(self.values("a.xlsx", workbook(sheets, texts, ["000", "0.00"])), ROWS)

    def test_numbers_read_as_the_person_sees_them(self):
        for value, code, expected in (
            ("46387", "dd/mm/yyyy", "2026-12-31"),
            ("46387.5", xlsx_numbers.built_in_format(14), "2026-12-31"),
            ("46387.354166666664", xlsx_numbers.built_in_format(22), "2026-12-31 08:30"),
            ("59", "[$-F800]dddd\\,\\ mmmm", "1900-02-28"),
            ("0.75", "h:mm AM/PM", "18:00"),
            ("1.5", "[h]:mm:ss", "36:00:00"),
            ("0.30000000000000004", "General", "0.3"),
            ("1.234", "0.00", "1.234"),
            ("-1234.5", '#,##0.00\\ "USD";[Red]\\-#,##0.00', "-1234.50"),
            ("0.15", "0%", "15%"),
            ("4.006381333931E+12", "0.00E+00", "4006381333931"),
            ("100", "", "100"),
            ("21340001", "00000\\-0000", "02134-0001"),
        ):
            with self.subTest(code):
                self.assertEqual(xlsx_numbers.as_text(value, code, False), expected)
        day = {'name="A"': [words("day"), '<c s="1"><v>1</v></c>']}
        of_a_mac = workbook(day, (), ["d"], '<workbookPr date1904="1"/>')
        self.assertEqual(self.values("a.xlsx", of_a_mac, ["day"]), [{"day": "1904-01-02"}])

    def test_what_is_unclear_is_named(self):
        def holding(cell):
            return workbook({'name="A"': [words(*WANTED), words("1") + cell]})

        two = workbook({f'name="{name}"': [words(*WANTED), words(name, "n")] for name in "AB"})
        self.assertEqual(self.values("a.xlsx", two, WANTED, "b"), [{"part_no": "B", "note": "n"}])
        self.assert_named('it has no sheet "C"; it has "A", "B"', "a.xlsx", two, WANTED, "C")
        for content, expected in (
            (two, 'the sheets "A" and "B" both fit; pick one with --sheet'),
            (holding('<c t="e"><v>#DIV/0!</v></c>'), 'line 2, column "note", holds the error #DIV/0!'),
            (holding("<c><f>A1</f></c>"), "a formula with no result"),
            (holding('<c t="s"><v>9</v></c>'), "the workbook is damaged"),
            (two[:-40], "the workbook is damaged"),
            (holding(" " * 50 * 2**20), "unpacked, it is over the limit of 50 MiB"),
        ):
            with self.subTest(expected):
                self.assert_named(expected, "a.xlsx", content)
