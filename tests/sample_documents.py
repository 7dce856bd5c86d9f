"""Small Word files, workbooks and PDFs, made from scratch."""

import io
import os
import shutil
import unittest
import zipfile

SPREADSHEET = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
needs_pdftotext = unittest.skipUnless(
    (shutil.which("pdftotext") and shutil.which("bwrap")) or os.environ.get("CI"), "needs pdftotext and bubblewrap"
)


def docx(body, **more):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, part in {"document": body, **more}.items():
            archive.writestr(f"word/{name}2.xml", f'<w:document xmlns:w="urn:w">{part}</w:document>')
        links = "".join(f'<Relationship Id="{name}" Type="x/{name}" Target="{name}2.xml"/>' for name in more)
        archive.writestr("word/_rels/document2.xml.rels", f"<x>{links}</x>")
        archive.writestr(
            "_rels/.rels", '<x><Relationship Id="1" Type="x/officeDocument" Target="word/document2.xml"/></x>'
        )
    return data.getvalue()


def paragraph(text, before=""):
    return f"<w:p>{before}<w:r><w:t>{text}</w:t></w:r></w:p>"


def workbook(sheets, texts=(), formats=(), properties=""):
    """`sheets` maps a sheet's attributes to its rows, each as the XML of its cells. Style N is format N, from 1."""
    listed = "".join(f'<sheet {attributes} r:id="s{at}"/>' for at, attributes in enumerate(sheets))
    parts = {f"s{at}": "".join(f"<row>{row}</row>" for row in rows) for at, rows in enumerate(sheets.values())}
    parts["sharedStrings"] = "".join(f"<si>{text}</si>" for text in texts)
    own = "".join(f'<numFmt numFmtId="{170 + at}" formatCode="{code}"/>' for at, code in enumerate(formats))
    styles = "".join(f'<xf numFmtId="{170 + at}"/>' for at in range(len(formats)))
    parts["styles"] = f"<numFmts>{own}</numFmts><cellStyleXfs><xf/></cellStyleXfs><cellXfs><xf/>{styles}</cellXfs>"
    links = "".join(f'<Relationship Id="{name}" Type="x/{name}" Target="{name}.xml"/>' for name in parts)
    parts.update({"workbook": properties + listed, "_rels/workbook.xml.rels": links})
    with zipfile.ZipFile(data := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in parts.items():
            path = f"xl/{name}" if name.endswith(".rels") else f"xl/{name}.xml"
            archive.writestr(path, f'<part xmlns="{SPREADSHEET}" xmlns:r="urn:r">{content}</part>')
    return data.getvalue()


def words(*texts):
    """The XML of a row's cells, one for each text."""
    return "".join(f'<c t="inlineStr"><is><t>{text}</t></is></c>' for text in texts)


def pdf(*pages):
    """Each page has one line of text, or none."""
    kids = " ".join(f"{4 + 2 * at} 0 R" for at in range(len(pages)))
    objects = ["<</Type/Catalog/Pages 2 0 R>>", f"<</Type/Pages/Kids[{kids}]/Count {len(pages)}>>"]
    objects.append("<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>")
    for text in pages:
        stream = f"BT /F 12 Tf 20 700 Td ({text}) Tj ET" if text else "0 0 99 99 re f"
        rest = f"/MediaBox[0 0 612 792]/Resources<</Font<</F 3 0 R>>>>/Contents {len(objects) + 2} 0 R"
        objects += [f"<</Type/Page/Parent 2 0 R{rest}>>", f"<</Length {len(stream)}>>stream\n{stream}\nendstream"]
    body, table = "%PDF-1.4\n", "0000000000 65535 f \n"
    for number, each in enumerate(objects, 1):
        body, table = f"{body}{number} 0 obj{each}endobj\n", f"{table}{len(body):010} 00000 n \n"
    size = len(objects) + 1
    return f"{body}xref\n0 {size}\n{table}trailer<</Size {size}/Root 1 0 R>>\nstartxref\n{len(body)}\n%%EOF\n".encode()
