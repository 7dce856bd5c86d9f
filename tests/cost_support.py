"""A scripted world for the cost optimizer: a wordy classifier, and a server that bills by length."""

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


def reviews(count):
    return [f"{('great', 'awful', 'great, sure', 'awful')[number % 4]} item{number}" for number in range(count)]


def billed(body, answer, **keywords):
    """A reply whose usage follows from the request."""
    prompt = len(json.dumps(body["messages"])) // 4
    usage = {"prompt_tokens": prompt, "completion_tokens": 2, "total_tokens": prompt + 2}
    model = {"grok-fast": "grok-4.3"}.get(body["model"], body["model"])
    return completion(answer, usage, model=model, **keywords)


def classify(body):
    system, text = body["messages"][0]["content"], body["messages"][-1]["content"]
    if "Answer positive or negative." not in system:
        return "negative" if "Always" in system else "Hello!"
    return "negative" if "awful" in text or ("sure" in text and "Sarcasm" in system) else "positive"


def is_optimizer(body):
    return "cost optimizer" in str(body["messages"][0]["content"])


class CostCase(Case):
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
        ran = self.run_main(cost.main, arguments, env)
        self.progress = ran.err
        kept = [line for line in ran.err.splitlines(True) if line.startswith(("error:", "refused:", "Traceback"))]
        return ran._replace(err="".join(kept))

    def pending(self, *arguments, **env):
        ran = self.cost("propose", *arguments, "--json", **env)
        self.assertEqual(ran.code, 0, ran.err)
        return ran.json["pending"]

    def approved(self, *arguments, **env):
        """The text of the file that approving writes."""
        item = self.pending(*arguments, **env)
        self.assertEqual(self.cost("approve", item["id"]).code, 0)
        with open(item["output"], encoding="utf-8") as file:
            return file.read()

    def inputs(self, count=40):
        return "--inputs", self.write("inputs.txt", "\n".join(reviews(count)))

    def briefings(self):
        return [each.body["messages"][-1]["content"] for each in self.model.requests if is_optimizer(each.body)]
