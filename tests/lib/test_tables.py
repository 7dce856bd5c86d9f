"""The one reader of tables: however a table was saved, it reads alike, or the message says what is unclear."""

import csv
import io
import json
import random
import re
import zipfile

from sample_documents import words, workbook
from support import Case

from mirrorbot.lib import table_files, table_warnings, xlsx_numbers
from mirrorbot.lib.errors import BadInput

WANTED = ("part_no", "note")
ROWS = [{"part_no": "007", "note": 'Bolt; "M8", long\nzinc'}, {"part_no": "1.50", "note": "{{note}} =1+1 é"}]
CSV = 'Part no,Note,Other\n007,"Bolt; ""M8"", long\nzinc",x\n1.50,{{note}} =1+1 é,y\n'
SEMICOLONS = 'PART NO.;note;Other\n007;"Bolt; ""M8"", long\nzinc";x\n1.50;{{note}} =1+1 é;y\n'


def repacked(data, rename, more=()):
    with zipfile.ZipFile(io.BytesIO(data)) as old, zipfile.ZipFile(new := io.BytesIO(), "w") as archive:
        for name, content in (*((rename(name), old.read(name)) for name in old.namelist()), *more):
            archive.writestr(name, content)
    return new.getvalue()


class TableCase(Case):
    def values(self, name, content, wanted=WANTED, sheet=None):
        path = str(self.write(name, content))
        with table_files.blamed_on(path):
            return table_files.read(path, wanted, sheet).values(wanted)

    def assert_refused(self, expected, *arguments):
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

    def test_a_cell_may_hold_a_whole_document(self):
        self.addCleanup(csv.field_size_limit, csv.field_size_limit(131_072))  # the default, which holds per process
        text = "word" * 40_000
        self.assertEqual(self.values("a.csv", f"part_no,note\n1,{text}\n"), [{"part_no": "1", "note": text}])

    def test_with_no_wanted_column_the_widest_line_is_the_header(self):
        table = table_files.read(str(self.write("a.csv", "Stock, today\n" + SEMICOLONS)))
        self.assertEqual((table.columns, len(table.rows)), (["PART NO.", "note", "Other"], 2))

    def test_an_unclear_table_is_refused_with_the_cause(self):
        for name, content, expected in (
            ("a.csv", "part_no,notes\n1,2", 'no column "note" (did you mean notes?); it has "part_no", "notes"'),
            ("a.csv", "part_no,Note,NOTE\n1,2,3", 'columns 2 ("Note") and 3 ("NOTE") are both "note"'),
            ("a.csv", "part_no,note\n1,a\n2,b, c", "line 3 has 3 cells, and the header 2"),
            ("a.csv", 'part_no,note\n1,"a\n2,b\n', "line 2: unexpected end of data"),
            ("a.csv", CSV + CSV, "the header appears twice, on lines 1 and 5"),
            ("a.csv", CSV.encode("cp1252"), "line 4: not UTF-8"),
            ("a.csv", "\n\n", "it is empty"),
            ("a.csv", "part_no,note\n" + "1,2\n" * 100_001, "over the limit of 100,000 rows"),
            ("a.csv", b"x" * (10 * 2**20 + 1), "over the limit of 10 MiB"),
            ("a.json", '[{"part_no": 1, "note": ["a"]}]', 'entry 1, column "note", holds a list'),
            ("a.json", '["a", {}]', "entry 1 is not an object"),
            ("a.jsonl", '{"note": 1}\n{"note": }', "line 2: expecting value"),
            ("a.xlsx", b"\xd0\xcf\x11\xe0" + "EncryptedPackage".encode("utf-16-le"), "it has a password"),
            ("a.xls", b"\xd0\xcf\x11\xe0rest", "save it as plain .xlsx or CSV"),
        ):
            with self.subTest(expected):
                self.assert_refused(expected, name, content)

    def test_any_cells_come_back_as_they_were_written(self):
        chance = random.Random(14)
        for _ in range(150):
            cells = (("x" + "".join(chance.choices('ab ,;\t|"\n{}0é', k=chance.randrange(6)))) for _ in range(8))
            rows = [dict(zip(WANTED, pair, strict=True)) for pair in zip(cells, cells, strict=True)]
            writer = csv.DictWriter(text := io.StringIO(), WANTED, delimiter=chance.choice(",;\t|"))
            writer.writeheader()
            writer.writerows(rows)
            self.assertEqual(self.values("a.csv", text.getvalue()), rows, text.getvalue())


class HeadersAndWarnings(TableCase):
    """With no wanted column, as for a prompt that names none."""

    def read(self, content):
        table = table_files.read(str(self.write("a.csv", content)))
        return table.columns, len(table.rows), table_warnings.of(table, ())

    def test_a_header_with_unnamed_columns_is_not_taken_for_a_title(self):
        for content, columns in (
            (",city,pop\n0,Oslo,7\n1,Bern,1\n2,Rome,28\n", ["city", "pop"]),
            (",city,pop\n\n0,Oslo,7\n1,Bern,1\n2,Rome,28\n", ["city", "pop"]),
            (",pop\nOslo,7\nBern,1\nRome,28\n", ["column 1", "pop"]),
            (",,pop\na,x,1\na,y,2\nb,x,9\n", ["column 1", "column 2", "pop"]),
            ("city,pop,\nOslo,7,\nBern,1,check this\nRome,28,\n", ["city", "pop", "column 3"]),
            (",city,land\n0,Oslo,Norway\n1,Lima,Peru\n2,Bern,Swiss\n", ["city", "land"]),
            ("#,city\nA,Oslo\nB,Bern\nC,Rome\n", ["column 1", "city"]),
        ):
            with self.subTest(content):
                self.assertEqual(self.read(content), (columns, 3, []))

    def test_a_first_line_that_may_be_a_title_is_taken_for_the_header_with_a_warning(self):
        columns, count, (warning,) = self.read("City,,Land\nOslo,X,Norway\nLima,Y,Peru\n")
        self.assertEqual((columns, count), (["City", "column 2", "Land"], 2))
        self.assertIn("line 1 is taken for the header, though it has gaps", warning)

    def test_a_single_column_whose_first_line_may_be_a_title_or_data_gets_a_warning(self):
        for content in ("Towns\n\ncity\nOslo\n", "Towns of Europe\ncity\nOslo\n", "It came too late\nFine\nGood\n"):
            with self.subTest(content):
                _, count, (warning,) = self.read(content)
                self.assertEqual(count, 2)
                self.assertIn(f'line 1 ("{content.splitlines()[0]}") is taken for the header', warning)
        self.assertEqual(self.read("city\nOslo\n\nBern\n"), (["city"], 2, []))

    def test_a_wide_title_is_still_a_title(self):
        for title in (
            "Customer list,,Printed by Jane",
            ",,March 2024\n",
            "Report,2024-01-01",
            "Customers,as of March,",
        ):
            with self.subTest(title):
                self.assertEqual(
                    self.read(f"{title}\nName,City,Land\nAnn,Oslo,Norway\n")[:2], (["Name", "City", "Land"], 1)
                )
        self.assertEqual(self.read(",Customers\nname,city\nAnn,Oslo\n")[:2], (["name", "city"], 1))

    def test_a_row_with_a_separator_in_a_single_column_is_not_taken_for_the_header(self):
        for text in (
            "review\ngood\nbad,very bad\nfine\n",
            "review\ngood\nbad; very bad\n",
            "review\nok, fine\nbad, slow, loud\ngood\nfine\n",
            "review\n\ngood\n\nbad|slow\n\nfine\n",
        ):
            with self.subTest(text):
                table = table_files.read(str(self.write("a.csv", text)))
                self.assertEqual([row.cells for row in table.rows], [[row] for row in text.split("\n")[1:] if row])
        for rows in ("good\nbad, very bad\nfine, ok\n", "good\nok, fine\nbad, slow, loud\nfine, ok, yes\n"):
            self.assert_refused("line 3 has 2 cells, and the header 1", "a.csv", f"review\n{rows}", ())

    def test_a_header_below_the_first_line_always_gives_a_warning(self):
        for above, line in (("Towns,,\n", 2), ("Account:,77,\nDate:,2026-01-02,\n", 3), ("Towns, today\n\n", 3)):
            with self.subTest(above):
                warning = f"the header is on line {line}; what is above it is left out"
                found = self.read(above + "city,land,pop\nOslo,Norway,7\nBern,Swiss,1\n")
                self.assertEqual(found, (["city", "land", "pop"], 2, [warning]))
        self.assertEqual(self.read("Towns,,\n,city,pop\n0,Oslo,7\n")[:2], (["city", "pop"], 1))
        self.assertIn("line 1 is taken for the header, though it holds numbers", self.read("Oslo,7\nBern,1\n")[2][0])

    def test_rows_that_may_not_be_data_are_kept_and_named(self):
        for rows, expected in (
            ("a,1\nb,2\nTotal,3\n", 'row 3 ("Total") looks like a total'),
            ("a,1\nb,2\nGrand total (2),3\n", 'row 3 ("Grand total (2)") looks like a total'),
            ("a,1\nb,2\n,3\n", 'row 3 ("3") looks like a total'),
            ("a,1\nSumme:,1\nb,2\n", 'row 2 ("Summe:") looks like a total'),
            (",kg\na,1\nb,2\n", 'row 1 ("kg") looks like units'),
            ("[text],[kg]\na,x\nb,y\n", 'row 1 ("[text]") looks like units'),
        ):
            with self.subTest(rows):
                _, count, (warning,) = self.read("name,weight\n" + rows)
                self.assertEqual((count, warning[: len(expected)]), (3, expected))
        self.assertEqual(self.read("name,weight\na,1\nTotal Oil,2\nb,3\nc,4\nd,10\n")[2], [])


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
            ("42", '"INV-"0000', "INV-0042"),
            ("123456", "\\A\\-000", "A-123456"),
            ("42", '0000"-B"', "0042-B"),
            ("42", '"#"General', "#42"),
            ("15", '"CHF "0', "15"),
            ("5", '00" min"', "05"),
            ("5551234", "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "555-1234"),
            ("2125551234", "[<=9999999]###\\-####;\\(###\\)\\ ###\\-####", "(212) 555-1234"),
            ("42", '"$"0', "42"),
            ("42", '0" kg"', "42"),
            ("0.0625", "[mm]", "01:30:00"),
            ("2.5", "[ss]", "60:00:00"),
            ("1.5", "[h]", "36:00"),
            ("-0.0625", "[h]:mm", "-01:30"),
            ("0.000965856481", "mm:ss.00", "00:01:23.45"),
        ):
            with self.subTest(code):
                self.assertEqual(xlsx_numbers.as_text(value, code, False), expected)

    def test_dates_may_count_from_1904(self):
        day = {'name="A"': [words("day"), '<c s="1"><v>1</v></c>']}
        of_a_mac = workbook(day, (), ["d"], '<workbookPr date1904="1"/>')
        self.assertEqual(self.values("a.xlsx", of_a_mac, ["day"]), [{"day": "1904-01-02"}])

    def test_an_emoji_may_be_escaped_as_two_halves(self):
        book = workbook({'name="A"': [words("note"), words("nice _xD83D__xDE00_")]})
        self.assertEqual(self.values("a.xlsx", book, ["note"]), [{"note": "nice \U0001f600"}])

    def test_a_merged_cell_reaches_its_rows_past_empty_ones(self):
        last = words("", "b") + '<mergeCell ref="A2:A5"/>'
        book = workbook({'name="A"': [words(*WANTED), words("7", "a"), "", "", last]})
        self.assertEqual(self.values("a.xlsx", book), [{"part_no": "7", "note": "a"}, {"part_no": "7", "note": "b"}])

    def test_its_parts_are_found_by_their_links_however_they_are_named(self):
        plain = workbook({'name="A"': [words("n"), '<c s="" t="" r=""><v>5</v></c>']})
        link = '<x><Relationship Id="1" Type="x/officeDocument" Target="/XL/Book%202.xml"/></x>'
        for rename in (str, str.upper, lambda name: name.replace("/", "\\")):
            moved = repacked(plain, lambda name: name.replace("workbook", "book 2"), [("_rels/.rels", link)])
            self.assertEqual(self.values("a.xlsx", repacked(moved, rename), ["n"]), [{"n": "5"}])

    def test_a_placeholder_for_a_formulas_result_is_not_a_value(self):
        def holding(*cells, properties='<calcPr fullCalcOnLoad="1"/>'):
            return workbook({'name="A"': [words("n"), *cells]}, properties=properties)

        zero = "<c><f>A9*2</f><v>0</v></c>"
        self.assert_refused(
            'line 2, column "n", holds a formula that is not calculated', "a.xlsx", holding(zero), ["n"]
        )
        array = holding('<c><f t="array" ref="A2:A3">B2:B3</f><v>4</v></c>', "<c><v>0</v></c>")
        self.assert_refused("line 3", "a.xlsx", array, ["n"])
        self.assertEqual(self.values("a.xlsx", holding(zero, properties=""), ["n"]), [{"n": "0"}])

    def test_of_two_sheets_that_fit_the_person_must_pick_one(self):
        two = workbook({f'name="{name}"': [words(*WANTED), words(name, "n")] for name in "AB"})
        self.assert_refused('the sheets "A" and "B" both fit; pick one with --sheet', "a.xlsx", two)
        self.assertEqual(self.values("a.xlsx", two, WANTED, "b"), [{"part_no": "B", "note": "n"}])
        self.assert_refused('it has no sheet "C"; it has "A", "B"', "a.xlsx", two, WANTED, "C")

    def test_two_sheets_also_both_fit_if_a_column_is_wanted_in_two_spellings(self):
        two = workbook({f'name="{name}"': [words("note"), words(name)] for name in "AB"})
        self.assert_refused('the sheets "A" and "B" both fit', "a.xlsx", two, ["note", "Note"])

    def test_a_cell_without_a_value_or_a_damaged_file_is_refused_with_the_cause(self):
        def holding(cell):
            return workbook({'name="A"': [words(*WANTED), words("1") + cell]})

        whole = holding(words("n"))
        for content, expected in (
            (holding('<c t="e"><v>#DIV/0!</v></c>'), 'line 2, column "note", holds the error #DIV/0!'),
            (holding("<c><f>A1</f></c>"), "a formula that is not calculated"),
            (holding('<c t="s"><v>9</v></c>'), "the workbook is damaged"),
            (holding('<c t="s"><v>first</v></c>'), "the workbook is damaged"),
            (whole[:-40], "the workbook is damaged"),
            (re.sub(rb"(?s)(?<=PK\x01\x02.{6})..", b"\x0c\0", whole), "packed in a way that Office does not use"),
            (holding(" " * 50 * 2**20), "unpacked, it is over the limit of 50 MiB"),
        ):
            with self.subTest(expected):
                self.assert_refused(expected, "a.xlsx", content)
