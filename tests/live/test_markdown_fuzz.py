"""The page's Markdown on seeded mutations, under Node.js, with the checks of the coverage-guided fuzzer."""

import json
import random
import subprocess

from live_support import Case

from benchmarks.fuzz.__main__ import MARKDOWN, as_one_script

PIECES = (
    *"*_`~[]()<>|#-\\!\n ",
    "```",
    "\n> ",
    "\n  - ",
    "\n- [x] ",
    " __",
    "__ ",
    "](javascript:a)",
    "![a](http://a/b)",
    "<img src=a>",
    "*" * 99,
)
RUN_EACH = "JSON.parse(fs.readFileSync(0)).forEach(require(process.argv[1]).fuzz)"


class Markdown(Case):
    def test_it_neither_throws_nor_makes_what_loads_or_runs(self):
        chance, samples = random.Random(1), []
        for _ in range(3000):
            text = list(MARKDOWN)
            for _ in range(chance.randint(1, 30)):
                text[chance.randrange(len(text))] = chance.choice(PIECES)
            samples.append("".join(text))
        command = ["node", "-e", RUN_EACH, as_one_script(self.folder)]
        ran = subprocess.run(command, input=json.dumps(samples), capture_output=True, text=True, timeout=60)
        self.assertEqual(ran.returncode, 0, ran.stderr)
