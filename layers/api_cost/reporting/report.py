"""What the person reads before deciding."""

import difflib
import math
import shlex
from collections.abc import Iterator

from ..proving import costs
from ..proving.costs import money
from ..proving.evaluator import Evaluator
from ..reading import packs, template
from ..reading.forms import Chat
from ..reading.template import INPUT
from ..reading.workload import Workload
from mirrorbot import Json
from mirrorbot.data.text import brief, clip, counted, escape, show
from mirrorbot.model import prompt
from mirrorbot.toplevel import COST_COMMAND

_EXPORTS = (
    ("model", "MIRROR_MODEL"),
    ("max_tokens", "MIRROR_MAX_TOKENS"),
    ("max_completion_tokens", "MIRROR_MAX_TOKENS"),
    ("reasoning_effort", "MIRROR_REASONING"),
)
_UNPACKING = f"Send it, then `{COST_COMMAND} unpack RESULTS` gives each custom_id its own result."


def describe(evaluator: Evaluator, work: Workload, changes: Json, found: Json, files: Json) -> Json:
    """Return the parts of a pending item that the person reads."""
    found = {**found, "search": search_cost(evaluator), "fitting": work.fitting, "passed_through": work.passed_through}
    found["pays_back_after"] = _payback(found)
    by_flags = {key: value for key, value in evaluator.overrides.items() if value != work.body.get(key)}
    pack = work.recipe.get("pack")
    diff = _diff(work.body, {**by_flags, **(_packing_changes(work) if pack else changes)})
    verdict = [*_judgement(found), *_notes(found, changes), *_translation(evaluator.form)]
    claim = ", ".join([f"{found['saving']['share']:.0%} cheaper", *_strength(found, pack, evaluator.ignores_order)])
    afterword = [_UNPACKING] if pack else []
    if not pack and prompt.is_ours(evaluator.body["messages"]):
        afterword = _exports({**evaluator.body, **changes}, changes)
    return {
        "text": claim + _coverage(work),
        "claim": claim,
        "sampling": {key: evaluator.body.get(key) for key in ("temperature", "top_p")},
        "report": _report(work, diff, found, verdict, files),
        "diff": diff,
        "evidence": found,
        "afterword": afterword,
    }


def carried_over(earlier: Json, work: Workload, files: Json) -> Json:
    """Like `describe`, for an approved change that is applied to another batch."""
    source = earlier.get("carried_from") or {"id": earlier["id"], "file": earlier["file"]}
    found = {**earlier["evidence"], "fitting": work.fitting, "passed_through": work.passed_through}
    body, pack = {**work.cases[0].body, **work.body}, work.recipe.get("pack")
    changes = {key: value for key, value in earlier["changes"].items() if value != body.get(key)}
    diff = _diff(body, {**changes, **(_packing_changes(work) if pack else {})})
    requests = [case.changed(earlier["changes"]) for case in work.cases]
    other = [key for key, value in earlier["sampling"].items() if any(each.get(key) != value for each in requests)]
    origin = f"This was measured on {escape(source['file'])}, for {source['id']}. Nothing was checked on this file."
    verdict = [origin, *_judgement(found), _fit(found)]
    warning = f"; WARNING: that was at another {' and '.join(other)}" if other else ""
    return {
        **{key: earlier[key] for key in ("claim", "sampling", "afterword")},
        "text": f"as approved in {source['id']}: {earlier['claim']}{_coverage(work)}{warning}",
        "report": _report(work, diff, found, verdict, files),
        "diff": diff,
        "evidence": found,
        "carried_from": source,
    }


def _report(work: Workload, diff: list[str], found: Json, verdict: list[str], files: Json) -> str:
    paragraphs = [
        diff,
        _table(found, "per input" if work.recipe.get("pack") else "per call"),
        [line for pair in found["pairs"] for line in _pair(pair)],
        [*_caveats(work), *verdict],
        list(writing(files)),
    ]
    return "\n\n".join("\n".join(lines) for lines in paragraphs)


def _strength(found: Json, pack: Json | None, ignores_order: bool) -> Iterator[str]:
    if pack:
        yield f"{pack['size']} inputs a call"
    if not (agreement := found["agreement"]):
        yield "one sample"
        return
    yield f"checked on {agreement['raw']['of']} unseen inputs"
    if not agreement["rules_out_bad"] and agreement["bad_share"] < 1:
        yield "too few to be sure"
    if agreement["free_text"]:
        yield "equivalence of free text unproven"
    if ignores_order:
        yield "lists in any order"


def _coverage(work: Workload) -> str:
    return f", for {work.fitting} of {work.fitting + work.passed_through} lines" if work.passed_through else ""


def _fit(found: Json) -> str:
    return f"{found['fitting']} lines fit; {found['passed_through']} pass through unchanged."


def _packing_changes(work: Workload) -> Json:
    packed = packs.request(work.recipe, work.cases[: work.recipe["pack"]["size"]], {})
    own = work.cases[0].body
    changed = {key: packed.get(key) for key in {**own, **packed} if packed.get(key) != own.get(key)}
    return {**changed, "messages": packs.messages(work.recipe, '{"1": ..., "2": ..., ...}')}


def _caveats(work: Workload) -> Iterator[str]:
    if "pack" in work.recipe:
        yield "Inputs share a call, so one can sway or show up in another's answer. Do not mix different people's data."
    for text in work.recipe.get("values", {}).values():
        yield f"Each input stood for the whole last message, {brief(text)}. To keep some of it, put {INPUT} in it."


def writing(files: Json) -> Iterator[str]:
    def named(path: str) -> str:
        return escape(path) + (", replacing the file that is there" if path in files["replaced"] else "")

    yield f"Approving writes {named(files['output'])}."
    for model, path in files["set_apart"].items():
        yield f"The unchanged lines for {escape(model)} go to {named(path)}, since a batch may hold only one model."


def _translation(form: type[Chat]) -> list[str]:
    return [] if form is Chat else [f"Both arms were measured on the chat route; the output is in {form.NAME} form."]


def search_cost(evaluator: Evaluator) -> Json:
    usages = [*(reply.usage for reply in evaluator.meter.used.values()), *evaluator.meter.failed]
    return {
        "calls": len(usages),
        "tokens": costs.total([usage["total"] for usage in usages]),
        "usd": costs.total([costs.dollars(evaluator.catalog, usage) for usage in usages]),
        "billed": costs.total([usage["usd"] for usage in usages]),
    }


def search_line(search: Json) -> str:
    priced = "" if search["usd"] is None else f", {money(search['usd'])} uncached"
    billed = "" if search["billed"] is None else f", {money(search['billed'])} billed"
    return f"the search took {search['calls']} calls and {_count(search['tokens'])} tokens{priced}{billed}"


def _payback(found: Json) -> int | None:
    search = found["search"]
    spent = (search["billed"] or search["usd"]) if found["basis"] == "usd" else search["tokens"]
    return None if spent is None else math.ceil(spent / (found["before"]["steady"] - found["after"]["steady"]))


def _diff(body: Json, changes: Json) -> list[str]:
    lines = []
    for key in sorted(changes.keys() - {"messages"}):
        if key in body:
            lines.append(f"- {key}: {show(body[key])}")
        if changes[key] is not None:
            lines.append(f"+ {key}: {show(changes[key])}")
    if "messages" in changes:
        old, new = (list(_message_lines(each["messages"])) for each in (body, changes))
        compared = list(difflib.unified_diff(old, new, n=2, lineterm=""))[3:]
        lines += ["  ..." if line.startswith("@@") else f"{line[0]} {line[1:]}" for line in compared]
    return lines


def _message_lines(messages: template.Messages) -> Iterator[str]:
    for message in messages:
        yield f"[{escape(message['role'])}]"
        for key, text in template.texts(message):
            if key in ("content", "text"):  # a sentence a line, so that the diff points at what changed
                yield from map(escape, text.replace(". ", ".\n").split("\n"))
            else:
                yield f"{escape(key)}: {clip(escape(text), 100)}"


def _table(found: Json, heading: str) -> list[str]:
    rows = [[heading, "model", "prompt", "output", "reasoning", "cached", "uncached cost", "billed"]]
    rows[0] += ["steady cost"] if _has_a_cache(found) else []
    for label in ("before", "after"):
        arm = found[label]
        counts = [_count(arm[key]) for key in ("prompt", "output", "reasoning", "cached")]
        amounts = [costs.in_words(arm["cost"], found["basis"]), money(arm["billed"])]
        amounts += [costs.in_words(arm["steady"], found["basis"])] if _has_a_cache(found) else []
        rows.append([label, escape(", ".join(arm["models"])), *counts, *amounts])
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]


def _has_a_cache(found: Json) -> bool:
    return any(not math.isclose(found[arm]["steady"], found[arm]["cost"]) for arm in ("before", "after"))


def _pair(pair: Json) -> Iterator[str]:
    if pair["input"]:
        yield f"input:     {escape(pair['input'])}"
    yield f"original:  {escape(pair['original'])}"
    flag = "" if pair["original"] == pair["candidate"] else "   <- the answers differ"
    yield f"candidate: {escape(pair['candidate'])}{flag}"


def _judgement(found: Json) -> Iterator[str]:
    saving, agreement = found["saving"], found["agreement"]
    if agreement is None:
        yield f"Saving: {saving['share']:.0%}."
        yield "One sample is weak evidence: a prompt that only repeats this answer would pass. Check with --inputs."
        return
    yield f"Saving: {_with_interval(saving)}."
    for key, label in (("raw", "Raw agreement"), ("adjusted", "Noise-adjusted agreement")):
        yield f"{label}: {agreement[key]['hits']} of {agreement[key]['of']}, {_with_interval(agreement[key])}."
    if packs_sent := agreement.get("packs"):
        yield f"That is {counted(packs_sent, 'packed call')}, in which a rare fault of a whole call can hide."
    if agreement["rules_out_bad"] and not agreement["free_text"]:
        yield (
            f"Shown: it agrees on more than {agreement['bad_share']:.0%} of inputs like these. "
            "Rarer faults are not ruled out."
        )
    elif not agreement["rules_out_bad"] and agreement["bad_share"] < 1:
        yield (
            f"Not shown, with so few inputs: that it agrees on more than {agreement['bad_share']:.0%} of others. "
            f"One that did not could do this well {agreement['chance_if_bad']:.0%} of the time."
        )
    if agreement["set_aside"]:
        yield f"Set aside: {agreement['set_aside']} inputs, on which the original failed or contradicted itself."
    if agreement["free_text"]:
        yield (
            f"{agreement['free_text']} answers hold free text, which counts as agreeing if it is complete: "
            "equivalence is unproven, so read the pairs."
        )


def _notes(found: Json, changes: Json) -> Iterator[str]:
    if count := (found["agreement"] or {}).get("order_only"):
        yield f"In {count} of the misses only a list's order differs; --unordered accepts that."
    if _has_a_cache(found):
        before, after = (_count(found[arm]["steady_cached"]) for arm in ("before", "after"))
        yield f"The saving is in steady cost, with the cache warm: {before} tokens a call cached before, {after} after."
    if found["basis"] == "usd":
        yield f"Dollars are {'' if _has_a_cache(found) else 'at uncached rates, '}from {found['prices']}."
    else:
        yield "Prices are missing, so tokens are compared; MIRROR_COST_PRICES gives dollars."
    if "model" in changes and found["before"]["models"] == found["after"]["models"]:
        yield "The same model answered under both names, so the change of model saves nothing."
    if found["fitting"]:
        yield _fit(found)
    payback = found["pays_back_after"]
    line = search_line(found["search"])
    yield f"{line[0].upper()}{line[1:]}; that pays back after {payback or 'an unknown number of'} calls."


def _exports(body: Json, changes: Json) -> list[str]:
    lines = [f"export {name}={shlex.quote(str(body[key]))}" for key, name in _EXPORTS if body.get(key) is not None]
    if "reasoning_effort" in changes and changes["reasoning_effort"] is None:
        lines.append("unset MIRROR_REASONING")
    if "messages" in changes:
        lines.append("# The messages changed too, and these lines do not deliver that part of the saving.")
    return lines


def _with_interval(estimate: Json) -> str:
    return f"{estimate['share']:.0%} (95% interval {estimate['low']:.0%} to {estimate['high']:.0%})"


def _count(amount: float | None) -> str:
    return "unknown" if amount is None else f"{amount:.0f}"
