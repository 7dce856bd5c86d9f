"""A picture of the page for the model, with every password covered."""

import base64
from contextlib import suppress

from .browser import Browser
from .elements import Element
from .pipe import Rejected
from .retrying import NotDone


def take(browser: Browser) -> bytes:
    """Return a screenshot. It covers password fields, even after "show password", and text that repeats a password."""
    frames = browser.tabs.frames()
    documents = [Element.document(browser.pipe, frame) for frame in frames]
    revealing = [node for node in browser.nodes(frames) if node.number and browser.gives_a_password_away(node)]
    try:
        covered = [Element.numbered(browser.pipe, node.frame, node.number).ask("cover") for node in revealing]
        if not all([*covered, *(document.ask("coverPasswords") for document in documents)]):
            raise NotDone("a password on this page cannot be covered, so no picture is taken")
        taken = browser.pipe.call("Page.captureScreenshot", browser.tabs.current.session)
    except Rejected as error:
        raise NotDone(f"the page changed while its picture was taken: {error}") from None
    finally:
        for document in documents:
            with suppress(Rejected):
                document.ask("uncover")
    return base64.b64decode(taken["data"])
