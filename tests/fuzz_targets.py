"""Our parsers, each as a function of bytes that may raise only its own refusal, with inputs to start from.

test_fuzz.py runs a few seeded mutations of each, and benchmarks/fuzz runs them under a coverage-guided fuzzer.
"""

import random
import re
from contextlib import suppress
from functools import partial

import fake_providers
import sample_documents

from mirrorbot.lib import documents, errors, git_ignore, providers, table_files
from mirrorbot.model import api_errors, streaming
from mirrorbot.model.replies import Reply
from mirrorbot.model.wire import anthropic, chat, responses

VALUE = re.compile(rb'"(?:[^"\\]|\\.)*"|-?\d+|true|false|null|\{[^{}]*\}|\[[^][]*\]|<[^<>]*>')
ODD_VALUES = b'null true -1 0 1.5 1e999 99999999999999999999 "" "0" "-1" "\\ud800" [] {} [[]] [null] [{}] "A0"'.split()

WORD = """<w:p><w:pPr><w:pStyle w:val="a"/><w:numPr><w:ilvl w:val="1"/><w:numId w:val="1"/></w:numPr></w:pPr>
<w:r><w:rPr><w:strike/><w:vertAlign w:val="superscript"/></w:rPr><w:t>a</w:t><w:sym w:font="Symbol" w:char="F061"/>
<w:footnoteReference w:id="1"/></w:r><w:ins><w:r><w:t>b</w:t></w:r></w:ins></w:p>
<w:tbl><w:tr><w:trPr><w:gridBefore w:val="1"/></w:trPr><w:tc><w:tcPr><w:gridSpan w:val="2"/></w:tcPr><w:p/></w:tc></w:tr>
</w:tbl>\0<w:style w:styleId="a"><w:basedOn w:val="b"/><w:rPr><w:vanish w:val="0"/></w:rPr></w:style>\0
<w:abstractNum w:abstractNumId="1"><w:lvl w:ilvl="1"><w:start w:val="3"/><w:numFmt w:val="lowerRoman"/>
<w:lvlText w:val="%1.%2)"/></w:lvl></w:abstractNum><w:num w:numId="1"><w:abstractNumId w:val="1"/>
<w:lvlOverride w:ilvl="1"><w:startOverride w:val="2"/></w:lvlOverride></w:num>\0
<w:footnote w:id="1"><w:p><w:r><w:t>c</w:t></w:r></w:p></w:footnote>"""  # noqa: E501
SHEET = """<c r="A1" t="s"><v>0</v></c><c r="B1" t="inlineStr"><is><t>b_x000A_</t></is></c></row>
<row r="2" hidden="1"><c r="A2" s="1"><f>1+1</f><v>45000.5</v></c><c t="b"><v>1</v></c></row>
<mergeCell ref="A2:A3"/><mergeCell ref="B3:A2"/>
<col min="1" max="2" hidden="0"/><row><c r="B3" t="d"><v>2026-12-31</v></c>\0<t>a</t>\0"""


def stream(codec_class, data, folder):
    codec = codec_class(providers.OPENAI, None)
    events = streaming.Stream(codec, None)
    for line in data.splitlines(keepends=True):
        events.add(line)
    api_errors.complaint_in(response := events.response())
    reply = Reply.of(codec.decode(response))
    reply.require_a_good_end()
    return reply.calls, reply.answer("")


def table(name, data, folder):
    (path := folder / name).write_bytes(data)
    read = table_files.read(str(path), ["a"])
    with table_files.blamed_on(name):
        return read.values(read.columns[:2])


def document(data, folder):
    try:
        return documents.text_of(data, None) if documents.kind_of(data) == documents.OFFICE else ""
    except errors.UnreadableFile as error:
        raise errors.Refused(str(error)) from None


def _parts(data, count):
    return [*data.decode(errors="replace").split("\0"), *[""] * count][:count]


def word_file(data, folder):
    body, styles, numbering, footnotes = _parts(data, 4)
    return document(sample_documents.docx(body, styles=styles, numbering=numbering, footnotes=footnotes), folder)


def workbook(data, folder):
    cells, text, number_format = _parts(data, 3)
    book = sample_documents.workbook({'name="s"': [cells]}, [text], [number_format])
    with suppress(errors.BadInput):
        table("t.xlsx", book, folder)
    return document(book, folder)


def ignore_rules(data, folder):
    rules, _, path = data.partition(b"\0")
    (folder / ".gitignore").write_bytes(rules)
    names = re.findall(r"[^/\0]{1,200}", path.decode(errors="surrogateescape"))[:20]
    return git_ignore.Rules.of(str(folder), str(folder), lambda _: None).excludes_file(
        "/".join(names).replace("..", "_")
    )


def _streams(make_events, *variants):
    says = fake_providers.calls(("file_read", {"path": "a"}), text="Hello")
    return [fake_providers.as_bytes(make_events(says, ["1"], "seal", random.Random(1), *each)) for each in variants]


def targets():
    """Map each target's name to its function and its seed inputs."""
    chats = _streams(fake_providers.chat_events, *([name] for name in ("openai", "openrouter", "gemini", "groq")))
    tables = [b'Title\r\n\r\na;b\r\n1;"x\n""y"\r\nTotal;2\r\n', b"sep=|\na|b\n1|2", "a\tb\n1\t2".encode("utf-16")]
    tables += [b'[{"a": 1.50, "b": [null]}, {"a": "x"}]', b'["a", "b"]\n[1, 2]\n']
    formats = ("yyyy-mm-dd hh:mm", "[h]:mm:ss", "#,##0.00;[Red](0.0%);&quot;x&quot;0000;@", "0.0E+00")
    (messages,) = _streams(fake_providers.messages_events, [])
    with_a_number = re.sub(rb'"type": ?"text",', b'"type": "text", "partial_json": 1,', messages)
    return {
        "chat": (partial(stream, chat.Chat), chats),
        "responses": (partial(stream, responses.Responses), _streams(fake_providers.responses_events, [])),
        "messages": (partial(stream, anthropic.Messages), [messages, with_a_number]),
        "tables": (partial(table, "t.txt"), tables),
        "docx": (word_file, [WORD.encode()]),
        "xlsx": (workbook, [(SHEET + each).encode() for each in formats]),
        "zip": (document, [sample_documents.docx(sample_documents.paragraph("a"))]),
        "ignore": (ignore_rules, [b"/a/**/b*\n!*.[[:digit:]a-c]\nc?/\n\\#d\\ \n[!]]\0a/x/b.c"]),
    }


def with_another_value(data, chance):
    """Swap one JSON value, XML attribute or tag. Changing bytes at random would nearly always break the syntax."""
    if not (values := list(VALUE.finditer(data))):
        return data + chance.choice(ODD_VALUES)
    at = chance.choice(values)
    inner = chance.choice([at, *VALUE.finditer(data, at.start() + 1, at.end() - 1)])
    other = chance.choice(ODD_VALUES) if chance.random() < 0.6 else chance.choice(values)[0]
    return data[: inner.start()] + other + data[inner.end() :]
