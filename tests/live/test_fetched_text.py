"""`web.fetch`'s text and encodings, against Chromium."""

import random
import re

from fake_model import Http
from page_support import PageCase

from mirrorbot.lib.fetch import charsets, html_tree
from mirrorbot.lib.fetch.page import fetch

SAMPLE = "é€“ßñЖжΩשعกłğėếあ日本①中文體한똠"
INLINE = ("span", "b", "i", "code", "em", "small", "abbr", "font", "time", "mark", "my-tag")
NOT_FREELY_NESTED = {"title", "xmp", "table", "tr", "caption", "dialog", "details", "form"}


class AgainstChromium(PageCase):
    def setUp(self):
        super().setUp()
        self.tab, self.url = self.browser.new_page(), self.model.url + "/page"
        self.addCleanup(self.tab.close)

    def both(self, body, kind="text/html"):
        """Serve the body as a page. Return the text that we read from it, and the text that Chromium reads."""
        self.model.listings["/v1/page"] = Http(200, body, [("Content-Type", kind)])
        self.tab.goto(self.url)
        return fetch(self.url, f"127.0.0.1:{self.model.server_port}").text, self.tab.inner_text("body")

    def test_each_encoding_by_header_and_by_meta(self):
        labels = """utf-8 latin1 us-ascii iso-8859-2 iso-8859-5 iso-8859-7 iso-8859-9 iso-8859-15 windows-1250
            windows-1251 windows-1255 windows-1256 windows-1257 tis-620 ibm866 koi8-r koi8-u macintosh x-mac-cyrillic
            gb2312 gb18030 big5 euc-jp iso-2022-jp shift_jis windows-31j euc-kr ks_c_5601-1987"""
        for label in labels.split():
            letters = {"euc-jp": "あ日本Ж", "iso-2022-jp": "あ日本Ж", "big5": "中文體"}.get(label, SAMPLE)
            data = f"<p>a{letters}".encode(charsets._codec_of(label), "ignore")
            with self.subTest(label):
                self.assertFalse(data.isascii() and b"\x1b" not in data)
                self.assertEqual(*self.both(data, f"text/html; charset={label}"))
                self.assertEqual(*self.both(f"<meta charset={label}>".encode() + data))

    def test_words_are_joined_and_split_as_chromium_does(self):
        chance, tags = random.Random(25), [*INLINE * 3, *sorted(html_tree.BLOCKS - NOT_FREELY_NESTED)]

        def markup(depth):
            if not depth or chance.random() < 0.3:
                return chance.choice(["a", "b", " c", "d\n", "&amp;e", "<br>", "<!-- f -->", "<script>g</script>"])
            tag = chance.choice(tags)
            return f"<{tag}>{''.join(markup(depth - 1) for _ in range(3))}</{tag}>"

        for _ in range(150):
            page = "<!doctype html><body>" + "".join(markup(2) for _ in range(3))
            ours, theirs = (re.findall("[a-g&]+", text) for text in self.both(page.encode()))
            self.assertEqual(ours, theirs, page)
