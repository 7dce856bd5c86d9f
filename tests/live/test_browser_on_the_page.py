"""The browser's work, as a person sees it on the page."""

from browser_support import SCREENSHOT, BrowserCase, click_nth, fill
from page_support import PageCase, approve, expect, say, waiting
from support import batch, talk


class BrowserCalls(BrowserCase, PageCase):
    def test_a_screenshot_shows_among_the_results_but_only_after_signing_in(self):
        form = self.page("<body style=background:#cde><h1>Parts</h1><label>Name <input></label>")
        fills = [fill("Name", text) for text in "abcdef"]
        self.model.will_say(batch(form, *fills, SCREENSHOT, talk("done")))
        self.serve()
        page = self.open()
        say(page, "Show me the form")
        approve(page, f'type "a" into textbox "Name" on {self.site.url}')
        picture = page.get_by_alt_text("Picture from: take a screenshot")
        expect(picture).to_have_js_property("naturalWidth", 1280)
        self.inspect(page, "screenshot")
        self.assertEqual(self.request(picture.get_attribute("src"), token=None).status, 401)
        for file in ("transcript-a.json", "../state.json", ""):
            self.assertEqual(self.request(f"/api/ui/picture?file={file}").status, 404)

    def test_a_click_on_one_of_several_says_which(self):
        rows = "".join(f"<tr><td>{name}<td><button>Delete</button>" for name in ("Milk", "Eggs"))
        things = "".join(f"<li>{name} <button>Open</button>" for name in ("Cart", "Bill"))
        page_with_both = self.page(f"<table><tr><th>Name<th>Do{rows}</table><ul>{things}</ul>")
        clicks = (click_nth(name, 2) for name in ("Delete", "Open"))
        self.model.will_say(page_with_both, batch(*clicks))
        self.serve()
        page = self.open()
        say(page, "No eggs")
        approve(page, "open http")
        hints = ['(last seen in the row "Eggs" | button "Delete" nth=2)', '(last seen after the text "Bill")']
        expect(waiting(page).locator(".title")).to_contain_text(hints)
