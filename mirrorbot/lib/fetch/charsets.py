"""A page's bytes as text, in the encoding that the page names. Nothing is guessed from the bytes themselves."""

import codecs
import re
from contextlib import suppress
from html.parser import HTMLParser

BYTES_SEARCHED = 64 * 1024  # for a <meta>; browsers also accept one that comes later than the standard allows
_MARKS = ((codecs.BOM_UTF8, "utf-8-sig"), (codecs.BOM_UTF16_LE, "utf-16"), (codecs.BOM_UTF16_BE, "utf-16"))
# The labels of the WHATWG Encoding Standard, without punctuation, each with the codec that is closest to a browser's.
# On the web, many labels mean a superset of what they say: latin1 is Windows-1252.
_LABELS = (
    ("utf-8", "utf8 unicode11utf8 unicode20utf8 xunicode20utf8"),
    ("utf-16-le", "utf16 utf16le ucs2 unicode unicodefeff csunicode iso10646ucs2"),
    ("utf-16-be", "utf16be unicodefffe"),
    ("cp1252", "ascii usascii ansix341968 iso88591 iso885911987 latin1 l1 cp819 ibm819 csisolatin1 isoir100"),
    ("cp1252", "xuserdefined"),
    ("cp1254", "iso88599 iso885991989 latin5 l5 csisolatin5 isoir148"),
    *((f"cp{page}", f"cp{page} xcp{page} windows{page}") for page in range(1250, 1259)),
    ("cp866", "866 cp866 ibm866 csibm866"),
    ("cp874", "windows874 dos874 iso885911 tis620"),
    ("iso8859-2", "iso88592 iso885921987 latin2 l2 csisolatin2 isoir101"),
    ("iso8859-3", "iso88593 iso885931988 latin3 l3 csisolatin3 isoir109"),
    ("iso8859-4", "iso88594 iso885941988 latin4 l4 csisolatin4 isoir110"),
    ("iso8859-5", "iso88595 iso885951988 cyrillic csisolatincyrillic isoir144"),
    ("iso8859-6", "iso88596 iso88596e iso88596i iso885961987 arabic asmo708 ecma114 isoir127"),
    ("iso8859-6", "csiso88596e csiso88596i csisolatinarabic"),
    ("iso8859-7", "iso88597 iso885971987 greek greek8 ecma118 elot928 csisolatingreek isoir126 suneugreek"),
    ("iso8859-8", "iso88598 iso88598e iso88598i iso885981988 hebrew visual logical isoir138"),
    ("iso8859-8", "csiso88598e csiso88598i csisolatinhebrew"),
    ("iso8859-10", "iso885910 latin6 l6 csisolatin6 isoir157"),
    ("iso8859-13", "iso885913"),
    ("iso8859-14", "iso885914"),
    ("iso8859-15", "iso885915 l9 csisolatin9"),
    ("iso8859-16", "iso885916"),
    ("koi8-r", "koi8r koi8 koi cskoi8r"),
    ("koi8-u", "koi8u koi8ru"),
    ("mac-roman", "macintosh mac xmacroman csmacintosh"),
    ("mac-cyrillic", "xmaccyrillic xmacukrainian"),
    ("gb18030", "gb18030 gbk xgbk gb2312 gb231280 chinese csgb2312 csiso58gb231280 isoir58"),
    ("big5hkscs", "big5 big5hkscs cnbig5 csbig5 xxbig5"),
    ("euc_jp", "eucjp xeucjp cseucpkdfmtjapanese"),
    ("iso2022-jp-ext", "iso2022jp csiso2022jp"),
    ("cp932", "shiftjis sjis xsjis ms932 mskanji windows31j csshiftjis"),
    ("cp949", "euckr cseuckr korean ksc5601 ksc56011987 ksc56011989 csksc56011987 isoir149 windows949"),
)
_AS_ON_THE_WEB = "mirrorbot.web"


def _as_on_the_web(error: UnicodeError) -> tuple[str, int]:
    """A codec error handler that decodes the characters which browsers know and Python's codecs do not."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    if error.encoding == "gb18030" and pair[0] == 0x80:
        return "\u20ac", error.start + 1
    if error.encoding == "euc_jp" and len(pair) == 2 and all(0xA1 <= byte < 0xFF for byte in pair):
        # NEC's and IBM's additions, which have the same numbers in Windows' Shift_JIS.
        lead, trail = divmod((pair[0] - 0xA1) * 94 + pair[1] - 0xA1, 188)
        shifted = bytes([lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)])
        return shifted.decode("cp932", "replace")[0], error.start + 2
    return "\ufffd", error.end


codecs.register_error(_AS_ON_THE_WEB, _as_on_the_web)


def decode(body: bytes, label: str | None, kind: str) -> str:
    """Decode a page, given the charset (`label`) and media type (`kind`) of its Content-Type.

    A byte order mark wins over the label, which wins over an encoding that the page itself declares.
    """
    marked = next((codec for mark, codec in _MARKS if body.startswith(mark)), None)
    codec = marked or _codec_of(label or "") or _named_within(body[:BYTES_SEARCHED], kind)
    text = body.decode(codec or "utf-8", _AS_ON_THE_WEB)
    if "\ufffd" in text:
        cause = f"are not {codec}" if codec else "are not UTF-8, and the page names no known encoding"
        return f"[some bytes {cause}; \ufffd stands for them]\n{text}"
    return text


def _codec_of(label: str) -> str | None:
    plain = re.sub(r"[^a-z0-9]", "", label.lower())
    return next((codec for codec, labels in _LABELS if plain in labels.split()), None)


def _named_within(head: bytes, kind: str) -> str | None:
    text, metas = head.decode("latin-1"), _Metas()
    if "html" in kind:
        with suppress(AssertionError):  # what the parser raises at some malformed declarations
            metas.feed(text)
    declared = re.findall(r"""^<\?xml[^>]*encoding\s*=\s*["']([^"']*)""", text) if kind.endswith("ml") else []
    codec = next(filter(None, map(_codec_of, [*metas.labels, *declared])), None)
    return "utf-8" if codec and codec.startswith("utf-16") else codec  # a label that reads as ASCII is not UTF-16


class _Metas(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.labels: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        values = {name: value or "" for name, value in attrs}
        if tag == "meta" and "charset" in values:
            self.labels.append(values["charset"])
        elif tag == "meta" and values.get("http-equiv", "").lower() == "content-type":
            self.labels += re.findall(r"""(?i)charset\s*=\s*["']?([^\s"';]+)""", values.get("content", ""))
