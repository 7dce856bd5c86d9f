"""Splitting a stream of bytes into lines of a limited length."""

import os
import random

from support import Case

from mirrorbot.lib import line_reader


class Splitting(Case):
    def test_lines_do_not_depend_on_how_the_bytes_arrive(self):
        chance = random.Random(1)
        for _ in range(int(os.environ.get("FUZZ_ROUNDS", 150))):
            data = bytes(chance.choices(b"aaab\n", k=40)) + b"\n"
            cuts = sorted(chance.sample(range(1, 41), 6))
            chunks = iter([*(data[start:end] for start, end in zip([0, *cuts], [*cuts, 41], strict=True)), b""])
            expected = [line if len(line) <= 5 else None for line in data.split(b"\n")[:-1]]
            self.assertEqual(list(line_reader.split(chunks.__next__, 5)), expected)
