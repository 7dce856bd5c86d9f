"""A working folder, and a model that answers each item in a way that shows what it was sent."""

import os

from support import Case, posix_only

TO_FILES = ("--each", "in/*.md", "--dst", "out/${SRC_NAME}.txt")


def text_of(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else content[-1]["text"]


def shouted(body):
    """Answer in capitals with the first line of the first file, or with the whole prompt if it has no file."""
    text = text_of(body)
    return (text.split("\n")[1] if text.startswith("<file") else text).upper()


@posix_only
class EachCase(Case):
    layers = "token_budget,steer,batch,workspace,each"

    def setUp(self):
        super().setUp()
        self.work = self.folder / "work"
        self.work.mkdir()
        self.addCleanup(os.chdir, os.getcwd())
        os.chdir(self.work)
        self.model.default = shouted

    def put(self, name, content):
        return self.write(f"work/{name}", content)

    def put_reports(self, *names):
        for name in names:
            self.put(f"in/{name}.md", f"about {name}\n")

    def prompt(self, *arguments, **env):
        return self.cli("prompt", *arguments, **env)

    def sent(self):
        """Return the text of each request, sorted, since the calls run in parallel."""
        return sorted(text_of(request.body) for request in self.model.requests)

    def pending_writes(self):
        return [(call["command"]["path"], call["command"]["text"]) for call in self.status()["pending"]["calls"]]

    def assert_refused(self, arguments, *words, **env):
        """Assert that `prompt` rejects these arguments before it calls the model."""
        self.assert_fails(self.prompt(*arguments, **env), 2, *words)
        self.assertEqual(self.model.requests, [])
