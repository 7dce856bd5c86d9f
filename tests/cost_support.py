"""For tests of the cost optimizer: a wordy prompt that classifies reviews, and a server that bills by length."""

import json

from fake_model import Http, completion
from support import Case

import cost

WORDY = (
    "You are a seasoned analyst with years of experience. Take a deep breath and be thorough. "
    "Answer positive or negative. Sarcasm counts as negative. Thank you very much for your hard work."
)
SHORT = "Answer positive or negative. Sarcasm counts as negative."
MODELS = [
    {"id": "grok-4.7", "prompt_text_token_price": 20000, "completion_text_token_price": 60000},
    {
        "id": "grok-4.3",
        "aliases": ["grok-fast"],
        "prompt_text_token_price": 12500,
        "completion_text_token_price": 25000,
    },
    {"id": "grok-imagine-image"},
]


def chat(system, user="{{input}}"):
    return [{"role": "system", "content": system}, {"role": "user", "content": user}]


def system_of(body):
    return body["messages"][0]["content"]


def text_of(body):
    return body["messages"][-1]["content"]


def lines_of(text):
    return [json.loads(line) for line in text.splitlines()]


def reviews(count):
    """Return distinct inputs. Every fourth is sarcastic, so it needs the prompt's rule about sarcasm."""
    return [f"{('great', 'awful', 'great, sure', 'awful')[number % 4]} item{number}" for number in range(count)]


def billed(body, answer, **keywords):
    """Return a reply that is billed one prompt token for every four characters of the request's messages."""
    prompt = len(json.dumps(body["messages"])) // 4
    usage = {"prompt_tokens": prompt, "completion_tokens": 2, "total_tokens": prompt + 2}
    model = {"grok-fast": "grok-4.3"}.get(body["model"], body["model"])
    return completion(answer, usage, model=model, **keywords)


def classify(body):
    """Answer as a model that follows only the rules that are still in the system prompt."""
    system, text = system_of(body), text_of(body)
    if "Answer positive or negative." not in system:
        return "negative" if "Always" in system else "Hello!"
    return "negative" if "awful" in text or ("sure" in text and "Sarcasm" in system) else "positive"


def is_optimizer(body):
    return "cost optimizer" in str(system_of(body))


class CostCase(Case):
    """The fake model gives the optimizer `self.idea` as its suggestion, and any other request `self.answer(body)`."""

    layers = "api_cost"

    def setUp(self):
        super().setUp()
        self.model.listings["/v1/models"] = Http(200, {"data": MODELS})
        self.idea, self.answer = {"messages": chat(SHORT)}, classify
        self.model.default = self.respond
        self.request = {"temperature": 0, "model": "grok-4.7", "messages": chat(WORDY), "x-mine": [1]}
        self.path = self.write("ask.json", json.dumps(self.request))

    def respond(self, body):
        answer = self.idea if is_optimizer(body) else self.answer(body)
        return answer if isinstance(answer, Http) else billed(body, answer)

    def cost(self, *arguments, **env):
        """Run cost.py. The result's `err` has only the error lines, and `self.progress` has all of stderr."""
        ran = self.run_main(cost.main, arguments, env)
        self.progress = ran.err
        kept = [line for line in ran.err.splitlines(True) if line.startswith(("error:", "refused:", "Traceback"))]
        return ran._replace(err="".join(kept))

    def pending(self, *arguments, **env):
        """Propose, and return the pending item."""
        ran = self.cost("propose", *arguments, "--json", **env)
        self.assertEqual(ran.code, 0, ran.err)
        return ran.json["pending"]

    def approved(self, *arguments, **env):
        """Propose and approve, and return the text of the file that is written."""
        item = self.pending(*arguments, **env)
        self.assertEqual(self.cost("approve", item["id"]).code, 0)
        with open(item["output"], encoding="utf-8") as file:
            return file.read()

    def inputs(self, count=40):
        """Write a file of reviews, and return the arguments that name it."""
        return "--inputs", self.write("inputs.txt", "\n".join(reviews(count)))

    def briefings(self):
        """Return the text that the optimizer was sent in each of its calls."""
        return [text_of(each.body) for each in self.model.requests if is_optimizer(each.body)]
