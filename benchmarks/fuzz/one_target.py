"""Fuzz one of tests/fuzz_targets.py. The arguments are its name, an empty folder for its inputs, and libFuzzer's."""

import importlib
import random
import sys
from contextlib import suppress
from pathlib import Path

import atheris

ROOT = Path(__file__).parents[2]


def main() -> None:
    sys.path.insert(0, str(ROOT / "tests"))
    with atheris.instrument_imports(include=["mirrorbot"]):
        targets, errors = map(importlib.import_module, ("fuzz_targets", "mirrorbot.lib.errors"))
    (parse, seeds), corpus = targets.targets()[sys.argv.pop(1)], Path(sys.argv[1])
    for number, seed in enumerate(seeds):
        (corpus / str(number)).write_bytes(seed)

    def test(data: bytes) -> None:
        with suppress(errors.Refused, errors.BadInput, errors.Failed):
            parse(data, corpus.parent)

    def mutate(data: bytes, longest: int, seed: int) -> bytes:
        changed = targets.with_another_value(data, random.Random(seed)) if seed % 2 else atheris.Mutate(data, longest)
        return bytes(changed[:longest])

    atheris.Setup(sys.argv, test, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
