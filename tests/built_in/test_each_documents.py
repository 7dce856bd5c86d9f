"""`prompt` on Word documents, PDFs and images."""

import base64
import io
import zipfile
from unittest import mock

from each_support import EachCase
from sample_documents import docx, paragraph

from mirrorbot.lib import providers

PNG, PDF, WEBP = b"\x89PNG\r\n\x1a\n\0\0", b"%PDF-1.7\n\0", b"RIFF\0\0\0\0WEBP"


def run(text, settings=""):
    return f"<w:r><w:rPr>{settings}</w:rPr><w:t>{text}</w:t></w:r>"


def cell(text, settings=""):
    return f"<w:tc><w:tcPr>{settings}</w:tcPr>{paragraph(text)}</w:tc>"


class Documents(EachCase):
    def sent_for(self, name, data, **env):
        """Return the content that the model is sent for this file."""
        self.put(name, data)
        self.model.default = "seen"
        self.ok("prompt", "Go", "--each", name, "--mode", "assistant", **env)
        return self.model.last["messages"][0]["content"]

    def test_the_limit_on_a_call_counts_a_documents_text_and_not_its_pictures(self):
        with zipfile.ZipFile(data := io.BytesIO(docx(paragraph("Hello"))), "a") as archive:
            archive.writestr("word/media/photo.png", bytes(11 * 2**20))
        self.assertEqual(self.sent_for("a.docx", data.getvalue()), '<file name="a.docx">\nHello\n</file>\n\nGo')

    def test_a_docx_is_sent_as_text(self):
        cells = "".join(f"<w:tc>{paragraph(text)}</w:tc>" for text in ("a", "b"))
        body = (
            paragraph("Fish &amp; chips", before="<w:del><w:r><w:t>struck</w:t></w:r></w:del>")
            + paragraph("point", before="<w:pPr><w:numPr/><w:tabs><w:tab/></w:tabs></w:pPr>")
            + f"<w:tbl><w:tr><w:trPr/>{cells}</w:tr></w:tbl>"
        )
        sent = self.sent_for("a.docx", docx(body, footnotes=f'<w:footnote w:id="2">{paragraph("note")}</w:footnote>'))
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
                sent = self.sent_for("a.docx", docx(f"<w:p>{content}</w:p>", styles=styles))
                self.assertEqual(sent.split("\n")[1], expected)

    def test_merged_cells_keep_their_columns(self):
        rows = (
            cell("a", '<w:gridSpan w:val="2"/>') + cell("b", '<w:vMerge w:val="restart"/>'),
            '<w:trPr><w:gridBefore w:val="1"/></w:trPr>' + cell("c|d") + cell("", "<w:vMerge/>"),
        )
        sent = self.sent_for("a.docx", docx("<w:tbl>" + "".join(f"<w:tr>{row}</w:tr>" for row in rows) + "</w:tbl>"))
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
        lines = self.sent_for("a.docx", docx(deleted + body, numbering=numbering)).split("\n")[1:9]
        self.assertEqual(lines, ["IV. x", "  IV(a) x", "  IV(b) x", "V. x", "  V(a) x", "I. x", "II. x", "x"])

    def test_an_image_and_a_pdf_are_sent_as_data_urls(self):
        url = "data:image/png;base64," + base64.b64encode(PNG).decode()
        self.assertEqual(self.sent_for("misnamed.jpg", PNG)[0], {"type": "image_url", "image_url": {"url": url}})
        file = {"filename": "a.pdf", "file_data": "data:application/pdf;base64," + base64.b64encode(PDF).decode()}
        self.assertEqual(self.sent_for("a.pdf", PDF, MIRROR_PDF="on")[0], {"type": "file", "file": file})

    def test_what_cannot_be_sent_is_named_before_spending(self):
        self.put("in/a.txt", "fine")
        self.put("in/z", PNG)
        self.assert_refused(("Go", "--each", "in/*"), "in/z", "--mode assistant")
        self.put("in/z", WEBP)
        with mock.patch.object(providers, "ANY_OTHER", providers.XAI):
            self.assert_refused(("Go", "--each", "in/*", "--mode", "assistant"), "only PNG and JPEG")
