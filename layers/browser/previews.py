"""The previews of the browser's calls: each in words, with the only origin on which it may run."""

from . import keys, nth_hints, setup
from mirrorbot import Json
from mirrorbot.data.text import escape, show
from mirrorbot.lib.errors import BadInput, Refused
from mirrorbot.lib.keys import SECRET
from mirrorbot.lib.settings import Settings
from mirrorbot.lib.web_address import WebAddress, origin_of
from mirrorbot.plugin.commands import ACTS, READS, Preview
from mirrorbot.plugin.context import Context

# In a call's item: the origin that was shown, and which page that was read from: a `browser.open` of the same item,
# or one that was open already.
ORIGIN, PAGE = "mirror.origin", "mirror.page"
_NEXT_PAGE = "mirror.next_page"  # for browser.tab: what the calls after it have as their PAGE
LONGEST_TEXT_IN_A_TITLE = 60
_MOUSE = (("hover", "point at"), ("double", "double-click"))
_ONLY_LOOKING = ("open", "read", "back", "screenshot", "scroll", "tabs", "tab")
_WITH_A_FILE = ("browser.upload", "browser.download")


def effect_of(command: Json) -> str:
    return READS if command["cmd"].removeprefix("browser.") in _ONLY_LOOKING else ACTS


def in_words(target: Json) -> str:
    """Return the target as the outline writes it."""
    return f"{escape(target['role'])} {show(target['name'])}" + (f" nth={target['nth']}" if "nth" in target else "")


def target_of(command: Json) -> str:
    """Describe a call's target. A recording may give no role or no name, and with no name the selector is shown."""
    target = command["target"]
    if "selectors" not in command:
        return in_words(target)
    if target["name"] or not command["selectors"]:
        return f"{escape(target['role'])} {show(target['name'])}".strip()
    return f"{escape(target['role']) or 'the element'} at {show(' >> '.join(command['selectors'][0]))}"


def text_of(settings: Settings, command: Json) -> str:
    """Return the text to type. A secret is read only now, and only by the process that approves."""
    if "secret" not in command:
        return str(command["text"])
    if command["secret"] not in settings.secrets:
        raise BadInput(f"{SECRET}{escape(command['secret'])} is not set; set it where you approve, then approve again")
    return settings.secrets[command["secret"]]


def preview(s: Context, command: Json) -> Preview:
    if command["cmd"] == "browser.open":
        address = WebAddress.of(command["url"])
        s.item[ORIGIN] = address.origin
        s.item[PAGE] = _switch_page(s, "open")
        return Preview(f"open {address}{' in a new tab' if command.get('new_tab') else ''}", effect=READS)
    s.item[PAGE], origin = s.scratch.get("latest") or _open_already(s, command)
    s.item[ORIGIN] = WebAddress.of(command["origin"]).origin if "origin" in command else origin
    if command["cmd"] == "browser.tab":
        _note_the_tab(s, command)
    what, body = _what_it_does(s, command)
    hint = "nth" in command.get("target", ()) and nth_hints.hint_for(s, in_words(command["target"]))
    title = f"{what} on {s.item[ORIGIN]}{_answer(command)}"
    return Preview(f"{title} ({hint})" if hint else title, body, effect=effect_of(command))


def recheck(s: Context, command: Json) -> str | None:
    """Return why the call can no longer run as it was shown, or None."""
    if command["cmd"] in _WITH_A_FILE:
        files = s.call("transfers")
        if reason := files.recheck() if files else "there is no workspace here":
            return str(reason)
    if s.in_batch and not s.is_rehearsal:  # from here on, the origin is checked on the real page
        return None
    if "rechecked" not in s.scratch:
        setup.read(s.settings)
    if "secret" in command:
        text_of(s.settings, command)
    if command["cmd"] == "browser.open":
        s.scratch["rechecked"] = s.item[PAGE]
    browser = s.memo.get("browser")
    if s.item[PAGE] == s.scratch.get("rechecked", browser and browser.page):
        if _NEXT_PAGE in s.item:
            s.scratch["rechecked"] = s.item[_NEXT_PAGE]
        return None
    if s.item[PAGE].startswith("tab "):
        return "the browser.tab before it is skipped"
    if s.item[PAGE].startswith("open "):
        return "the browser.open before it is skipped"
    if browser:
        return "a popup has opened or closed since it was proposed, or the browser has"
    return "its page is open only in the process that proposed it, if at all"


def _note_the_tab(s: Context, command: Json) -> None:
    """Show the later calls with that tab's origin. A tab that is not open yet is assumed to have the current origin."""
    browser = s.memo.get("browser") if s.lasting else None
    if "origin" not in command and browser and (tab := browser.tabs.numbered(command["number"])):
        s.item[ORIGIN] = origin_of(browser.tabs.addresses[tab.id]) or s.item[ORIGIN]
    s.item[_NEXT_PAGE] = _switch_page(s, "tab")


def _switch_page(s: Context, how: str) -> str:
    """Name the page that this call goes to, and make it and this call's origin the default of the later calls."""
    s.scratch["opens"] = s.scratch.get("opens", 0) + 1
    page = f"{how} {s.scratch['opens']}"
    s.scratch["latest"] = page, s.item[ORIGIN]
    return page


def _open_already(s: Context, command: Json) -> tuple[str, str]:
    """Return the ID and the origin of the page that is open. Raises Refused if there is none."""
    browser = s.memo.get("browser")
    if s.lasting and browser and browser.origin:
        return browser.page, browser.origin
    if s.lasting:
        raise Refused(f"no page is open, so browser.open must come before {command['cmd']}")
    raise Refused(
        f"the browser closes after each item, so browser.open must come before {command['cmd']}, in one batch"
    )


def _what_it_does(s: Context, command: Json) -> tuple[str, str]:
    """Return the start of the preview's title, and its body."""
    target = target_of(command) if "target" in command else ""
    match command["cmd"].removeprefix("browser."):
        case "click":
            ticking = {True: "tick", False: "untick"}[command["checked"]] if "checked" in command else "click"
            return f"{dict(_MOUSE).get(command.get('mouse', ''), ticking)} {target}", ""
        case "type" if "secret" in command:
            return f"type the secret {SECRET}{command['secret']} into {target}", ""
        case "type" if command["target"]["role"] == "checkbox":
            return f"set {target} to {show(command['text'])}", ""
        case "type" if len(command["text"]) > LONGEST_TEXT_IN_A_TITLE or "\n" in command["text"]:
            return f"type this into {target}", command["text"]
        case "type":
            return f"type {show(command['text'])} into {target}", ""
        case "select":
            return f"choose {show(command['option'])} in {target}", ""
        case "press":
            keys.parse(command["key"])
            return f"press {command['key']}", ""
        case "read":
            return f"wait for {target} and read the page" if target else "read the page", ""
        case "back":
            return "go back from the page", ""
        case "screenshot":
            return "take a screenshot for the model", ""
        case "scroll" if target and "direction" not in command:
            return f"scroll to {target}", ""
        case "scroll":
            direction = command.get("direction", "down").replace("top", "to the top").replace("bottom", "to the bottom")
            return f"scroll {direction} over {target}" if target else f"scroll {direction}", ""
        case "tabs":
            return "list the tabs, from the page", ""
        case "tab":
            return f"go to tab {command['number']}", ""
        case "upload":
            return f"upload {s.call('transfers').preview_sending(command['path'])} with {target}", ""
        case "download":
            path = s.call("transfers").preview_receiving(command["path"])
            return (
                f"download {path} by a click on {target}",
                "Undo can remove the file, but cannot take back the click.",
            )
    if not setup.has_a_screen(s.settings):
        raise Refused("browser.handoff needs a screen for its window, and DISPLAY is not set here")
    return "hand you the browser", command["text"]


def _answer(command: Json) -> str:
    if "reply" in command:
        return f", and answer its question with {show(command['reply'])}"
    return ", and say OK to its question" if command.get("accept") else ""
