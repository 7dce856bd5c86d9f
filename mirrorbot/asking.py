"""The context of `propose`, which holds no lock on the state while the model thinks."""

from collections.abc import Iterator
from contextlib import contextmanager

from mirrorbot import Json, hooks, narrow_schema, prompt, state, strictjson
from mirrorbot.api_errors import ApiError
from mirrorbot.client import Client
from mirrorbot.context import Context, Parts
from mirrorbot.errors import GateClosed
from mirrorbot.text import clip

# If one of these changes meanwhile, the reply answers a question that is no longer asked.
_PREMISES = (
    ("run", "the run"),
    ("position", "the pose"),
    ("heading", "the pose"),
    ("task", "the task"),
    ("last_id", "the pending item"),
)
LOGGED_REPLY_CHARACTERS = 200


class Asking(Context):
    def __init__(self, parts: Parts, saved: Json) -> None:
        super().__init__(parts, saved)
        self._last_reply: str | None = None

    def begin(self) -> None:
        """Under the lock: find what would waste a paid call, and note what the model is asked about."""
        self._client = Client(self.settings, self.warn)
        self.settings.seconds("MIRROR_TTL")
        self._store.check_writable()
        self._asked_about = self._base = strictjson.copy(self.state)

    def ask(self, messages: list[Json], tag: str, schema: Json | None = None) -> str:
        self.call("before_ask", tag)
        request = prompt.body(self, messages, tag, schema)
        try:
            reply = self._client.chat(request)
        except ApiError as error:
            if error.usage:
                self._count(error.usage, tag)
            raise
        self._last_reply = clip(str(reply.message.get("content") or ""), LOGGED_REPLY_CHARACTERS)
        self._count(reply.usage, tag)
        self._require_same_premises()
        was_wrapped = schema and "anyOf" in schema
        return narrow_schema.unwrap(reply.text(), request) if was_wrapped else reply.text()

    def _count(self, usage: Json, tag: str) -> None:
        with self._on_latest_state():
            objections = hooks.notify_all(self, "usage", usage, tag)
            if self._lines or self.state != self._base:
                self.commit()
        if objections:
            raise objections[0]

    @contextmanager
    def concluding(self) -> Iterator[None]:
        """Take the lock again to save a proposal, unless it has gone stale."""
        with self._store.writing(patient=True) as latest:
            ours, self.state = self.state, latest
            self.call("fresh")
            self._put_on_top(self._base, ours)
            self._require_same_premises()
            yield

    def log_refusal(self, name: str, reason: str) -> None:
        """Save one line, and nothing that the hooks changed."""
        with self._on_latest_state():
            reply = {} if self._last_reply is None else {"reply": self._last_reply}
            self.log(name, event="refused", reason=reason, **reply)
            self.commit()

    @contextmanager
    def _on_latest_state(self) -> Iterator[None]:
        """Set unsaved changes aside, work on the state as it is now, then put them back on top."""
        base, ours, lines = self._base, self.state, self._lines
        with self._store.writing(patient=True) as self.state:
            self._lines = []
            self.call("fresh")
            self._base = strictjson.copy(self.state)
            yield
        self._lines = lines
        self._put_on_top(base, ours)

    def _put_on_top(self, base: Json, ours: Json) -> None:
        self._base = strictjson.copy(self.state)
        self.state = state.merge(base, ours, self.state)

    def _require_same_premises(self) -> None:
        for key, premise in _PREMISES:
            if self._base.get(key) != self._asked_about.get(key):
                raise GateClosed(f"{premise} changed while the model was asked, so its reply is dropped")
