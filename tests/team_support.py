"""A home with two agents, and a model that answers each task from a script of its own."""

import os
import threading

from fake_model import Http
from support import Case, batch, talk


def delegate(task, agent=None):
    return {"cmd": "delegate", "task": task, **({"agent": agent} if agent else {})}


def done(text="finished"):
    return talk("done", text)


def task_of(body):
    return next(each["content"] for each in body["messages"] if "Task: " in each["content"]).rpartition("Task: ")[2]


def held_command():
    """Return a command named `slow`, an Event that it sets when it starts, and an Event that lets it finish."""
    started, released = threading.Event(), threading.Event()

    def slow() -> str:
        "Takes a while."
        started.set()
        return str(released.wait(20))

    return slow, started, released


class TeamCase(Case):
    """`self.scripts` maps the text of a task to the model's replies for it, in order."""

    layers = "token_budget,steer,web,batch,workspace,each,team"

    def setUp(self):
        super().setUp()
        os.environ["MIRROR_ROBOT"] = "off"
        self.scripts = {}
        self.model.default = self.from_the_script
        self.make_the_team()

    def make_the_team(self):
        self.ok("agents", "create", "ann", "--about", "Plans the work.")
        self.ok("agents", "create", "bo", "--about", "Writes well.")

    def from_the_script(self, body):
        script = self.scripts.get(task_of(body)) or [Http(400, {"error": f"no reply for {task_of(body)}"})]
        reply = script.pop(0)
        return reply(body) if callable(reply) else reply

    def asked(self):
        """Return the task of each model call so far."""
        return [task_of(request.body) for request in self.model.requests]

    def proposes(self, agent, command):
        self.model.will_say(command)
        return self.ok("propose", "--agent", agent, "--json").json["pending"]["id"]

    def does(self, agent, command):
        return self.ok("approve", self.proposes(agent, command), "--json").json

    def refusal(self, agent, command):
        self.model.will_say(command)
        ran = self.cli("propose", "--agent", agent)
        self.assertEqual(ran.code, 3, ran)
        return ran.err

    def hand_out(self, *delegations, parent="main"):
        """Give the parent the task "the job", and approve its batch of these delegations."""
        self.ok("task", "the job", "--agent", parent)
        return self.does(parent, batch(*delegations))

    def sent_to(self, agent):
        """Return the text of all the messages in the agent's next request."""
        return "\n".join(message["content"] for message in self.bot(agent=agent).request()["messages"])

    def tasks(self):
        return [(each["depth"], each["agent"], each["state"]) for each in self.ok("tasks", "--json").json["tasks"]]

    def inbox(self):
        return self.ok("inbox", "--json").json["inbox"]
