"""Reading the tokens and the cost that a server reports."""

from support import Case

from mirrorbot.model import usage


class Usage(Case):
    def counted(self, prompt, completion, total, reasoning=None, **rest):
        reported = {"prompt_tokens": prompt, "completion_tokens": completion, "total_tokens": total, **rest}
        return usage.normalise({"usage": {**reported, "completion_tokens_details": {"reasoning_tokens": reasoning}}})

    def test_reasoning_is_counted_once_under_either_convention(self):
        for completion_tokens, total in ((8, 608), (408, 608), (8, None), (8, 208)):
            counted = self.counted(200, completion_tokens, total, reasoning=400)
            self.assertEqual(
                (counted["completion"], counted["output"], counted["total"]), (completion_tokens, 408, 608)
            )

    def test_dollars(self):
        self.assertEqual(self.counted(2497, 7, 2657, 153, cost_in_usd_ticks=57_364_000)["usd"], 0.0057364)
        self.assertEqual(self.counted(1, 1, 2, cost=0.25)["usd"], 0.25)

    def test_missing_or_invalid_counts_are_none_and_never_zero(self):
        for counted in (usage.normalise({}), self.counted(0, 0, 0), self.counted("9", -1, float("nan"), cost=True)):
            self.assertEqual(set(counted.values()), {None})
