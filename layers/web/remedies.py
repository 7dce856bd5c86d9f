"""The page's own words for the remedies that name a command line."""

from mirrorbot.lib.errors import Remedy, as_mirror_error, with_remedy

# By the remedy's action. The words are empty where the page already makes clear what to do.
_WORDS = (
    ("look", ""),
    ("resolve", ""),
    ("answer", ""),
    ("deny", "press Deny instead"),
    ("task", "write one in the box"),
    ("deliver", "they go with the next call of the model"),
    ("budget", "restart the server with a larger one, or press \u201cNew run\u201d"),
    ("reset", "\u201cNew run\u201d starts again"),
    ("resume", "press Resume, under \u201cDelegated work\u201d"),
    ("stop", "press \u201cStop, and review\u201d first"),
    ("discard", "\u201cDiscard the draft\u201d removes it"),
    ("apply", "once nothing waits, More has \u201cReview what programs have left\u201d"),
    ("confirm-stop", "cut its power if it still moves, then press \u201cIt stands still\u201d"),
)


def words_for(remedy: Remedy) -> str:
    if remedy.action == "trust":
        return f"{remedy.words} in a terminal"
    return dict(_WORDS).get(remedy.action, remedy.words)


def worded(error: BaseException) -> str:
    known = as_mirror_error(error)
    return with_remedy(known.cause, words_for(known.remedy))
