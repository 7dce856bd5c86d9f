"""After a search that found nothing: where the tokens go, and whether packing could help."""

import statistics

from ..options import Options
from ..proving import caching
from ..proving.caching import Sent
from ..proving.evaluator import Evaluator
from ..reading import packs
from ..reading.workload import Case
from mirrorbot import Json
from mirrorbot.model import usage
from mirrorbot.model.replies import Reply

SUGGESTED_SIZE = 10
WORTH_SUGGESTING = 0.25


def sentences(evaluator: Evaluator, examples: list[tuple[Case, Reply]], options: Options, recipe: Json) -> list[str]:
    usages = [reply.usage for _, reply in examples]
    if not usages or not all(each["prompt"] and each["output"] is not None for each in usages):
        return []
    prompt, answer = (statistics.fmean(each[key] for each in usages) for key in ("prompt", "output"))
    varying = sum(usage.estimate(list(case.values.values())) for case, _ in examples)
    fixed = prompt * (1 - varying / max(sum(usage.estimate(case.body["messages"]) for case, _ in examples), varying, 1))
    requests = [evaluator.request(case, {}) for case, _ in examples]
    cached = statistics.fmean(caching.predicted_tokens(list(map(Sent, requests, usages))))
    rate = evaluator.catalog.cached_rate(usages[0]["model"], any(each["cached"] for each in usages))
    said = [
        f"A call takes {prompt:.0f} prompt tokens and {answer:.0f} of output; {fixed / prompt:.0%} of the prompt is "
        f"the same text every time, and {f'{cached:.0f} tokens' if cached and rate < 1 else 'none'} of it can be cached"
    ]
    price, spared = evaluator.catalog.price(usages[0]["model"]), min(cached, fixed) * (1 - rate)
    weight = price.output / price.input if price and price.input else 1
    around = usage.estimate(packs.messages(recipe, "")) - usage.estimate(recipe["messages"])
    saved = (fixed - spared) * (1 - 1 / SUGGESTED_SIZE) - around / SUGGESTED_SIZE - weight * packs.TOKENS_A_NUMBER
    share = saved / (prompt - spared + weight * answer)
    if (
        share >= WORTH_SUGGESTING
        and not options.pack
        and not packs.why_not(evaluator.settings.locate(options.file), recipe)
    ):
        said.append(
            f"`--pack {SUGGESTED_SIZE}` could save about {share:.0%} if the answers hold, but inputs then share a call"
        )
    return said
