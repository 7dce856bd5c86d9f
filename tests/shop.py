"""A layer of the user's own commands, for tests of batches, results and the transcript."""

import os

from support import Case, batch

SHOP = """
    import os, time
    from mirrorbot import command

    @command
    def note(text: str) -> str:
        "Leave a receipt."
        folder = os.environ["MIRROR_HOME"]
        with open(f"{folder}/receipts", "a") as receipts:
            receipts.write(text + "\\n")
        while text == "slow" and not os.path.exists(f"{folder}/go"):
            time.sleep(0.005)
        if text in ("fails", "breaks"):
            raise Failed("out of paper") if text == "fails" else KeyError("bug")
        return f"noted {text}"

    @command(effect="reads")
    def read(length: int, letters: str = "x") -> str:
        return (letters * (length // len(letters) + 1))[:length]
"""


def note(text):
    return {"cmd": "note", "text": text}


def notes(*texts):
    return batch(*map(note, texts))


def read(length, **more):
    return {"cmd": "read", "length": length, **more}


class ShopCase(Case):
    layers = "token_budget,steer,batch"

    def setUp(self):
        super().setUp()
        self.add_layer(SHOP, "shop")
        os.environ["MIRROR_ROBOT"] = "off"
        self.ok("task", "Keep the books.")

    def receipts(self):
        """Return the words of every `note` that has started to run."""
        path = self.home / "receipts"
        return path.read_text().split() if path.exists() else []

    def outcomes(self):
        return [call["outcome"] for call in self.status()["last"]["calls"]]
