"""Ask the model for the next item. No lock is held on the state while it thinks."""

from contextlib import ExitStack
from functools import partial
from threading import Event

from mirrorbot.data.text import clip
from mirrorbot.gate import checks, context, status
from mirrorbot.gate.checks import Draft
from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model import narrow_schema, prompt, replies, transcript, turns
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.model_calls import ModelCalls
from mirrorbot.model.transcript import Transcript
from mirrorbot.plugin import commands
from mirrorbot.store.records import Item

LONGEST_LOGGED_REPLY = 200


def propose(home: Home, cancel: Event | None) -> Json:
    home.require_limits_in_force()
    with ExitStack() as while_asking:
        with context.deciding(home) as s:
            if s.pending:
                raise s.pending.already_pending()
            proposal = _Proposal(s, cancel)
            while_asking.enter_context(s.store.asking(s.agent.name))
        return proposal.make()


def request(home: Home) -> Json:
    """Return the body that `propose` would send."""
    s = Context(home)
    checks.require_sound_settings(s)
    is_fresh = checks.has_transcript(s) and _starts_afresh(s)
    if is_fresh and not (s.current_task and s.current_task.text):
        checks.begin_unnamed_task(s)  # nothing is committed
    return prompt.proposal_body(s, Transcript() if is_fresh else _transcript(s, may_save=False))


def calls_for_text(home: Home, cancel: Event | None) -> ModelCalls:
    home.require_limits_in_force()
    s = Context(home)
    s.wants_text = True
    return _model_calls(s, cancel)


def _model_calls(s: Context, cancel: Event | None) -> ModelCalls:
    """Find now all that would waste a paid call."""
    calls = ModelCalls(s, partial(s.home.warn_once, topic="cut prompt"), cancel)
    checks.require_sound_settings(s)
    s.store.check_writable(s.agent)
    return calls


class _Proposal:
    def __init__(self, s: Context, cancel: Event | None) -> None:
        self._s, self._calls, s.asker = s, _model_calls(s, cancel), self._ask
        self._replies: list[str] = []
        self._premises = _premises(s)

    def make(self) -> Json:
        s, command = self._s, Json()
        try:
            self._settle_the_task()
            messages = prompt.messages(s, _transcript(s, may_save=True))
            command = replies.one_object(s.ask(messages, "propose", commands.response_schema(s.table)))
            return self._save(checks.draft_of_reply(s, command))
        except (Refused, GateClosed) as error:
            self._record_refusal(command, error)
            raise

    def _settle_the_task(self) -> None:
        """Another MIRROR_GOAL starts the transcript again, and with no task it is a new conversation altogether."""
        s, task = self._s, self._s.current_task
        is_fresh = _starts_afresh(s)
        if not checks.has_transcript(s) or not (is_fresh or (task and task.subject is None)):
            return
        with context.locked(s.home, patient=True), s.on_latest_state():
            self._require_same_premises(None)
            if task and (task.text or not is_fresh):
                s.on_commit(lambda tx: tx.update_task(task.id, subject=s.subject_for(task.text)))
                if is_fresh:
                    s.on_commit(lambda tx: tx.abridge(task, []))
            else:
                checks.begin_unnamed_task(s)
            s.commit()
            self._premises = _premises(s)

    def _ask(self, messages: list[Json], tag: str, schema: Json | None) -> str:
        self._calls.check_limits(tag)
        body = prompt.body(self._s, messages, tag, schema)
        reply = self._calls.send(body, tag)
        self._replies.append(str(reply.message.get("content") or ""))
        self._require_same_premises(None)
        was_wrapped = schema and "anyOf" in schema
        return narrow_schema.unwrap(reply.text(), body) if was_wrapped else reply.text()

    def _save(self, draft: Draft) -> Json:
        s = self._s
        with context.locked(s.home, patient=True):
            item = checks.item_of(s, draft, s.home.via)
            with s.on_latest_state():
                self._require_same_premises(item)
            return status.report(s.home, checks.make_pending(s, item))

    def _require_same_premises(self, item: Item | None) -> None:
        """If one of these has changed, the reply answers a question that is no longer asked."""
        s = self._s
        # In a team the robot may be moved at any time, which matters only to a reply that moves it too.
        pose_matters = not s.has_team or (item and s.world.may_move(item))
        for name, value in _premises(s).items():
            if value != self._premises[name] and (name != "the pose" or pose_matters):
                raise GateClosed(f"{name} changed while the model was asked, so its reply is dropped")

    def _record_refusal(self, command: Json, error: MirrorError) -> None:
        """Log it and tell the model why, but save nothing that the hooks have changed."""
        s, said = self._s, self._replies
        data: Json = {}
        if isinstance(error, Refused) and not isinstance(error, BudgetSpent):
            label = "The model's reply was refused" if said else "The model was not asked"
            data.update(kind="refusal", label=label, text=error.cause, remedy=error.remedy)
        if said and isinstance(error, Refused):
            reply = clip(strictjson.compact(command) if command else said[0], turns.LONGEST_QUOTE)
            data.update(reply=reply, is_command=bool(command), reason=str(error))
        with context.locked(s.home, patient=True), s.on_latest_state():
            quoted = {"reply": clip(said[-1], LONGEST_LOGGED_REPLY)} if said else {}
            checks.record_refusal(s, command, error, data, **quoted)
            s.commit()


def _premises(s: Context) -> Json:
    task = s.current_task
    return {
        "the run": s.agent.run,
        "the pose": s.saved_place,
        "the task": task and (task.id, task.status),
        "the pending item": s.agent.last_proposed,
    }


def _starts_afresh(s: Context) -> bool:
    task = s.current_task
    return not task or (not task.parent and task.subject not in (None, s.subject_for(task.text)))


def _transcript(s: Context, may_save: bool) -> Transcript | None:
    """Once it has been abridged, that form is saved, so that the start of later requests stays the same."""
    task, limit = s.current_task, transcript.limit_in(s.settings)
    if not (checks.has_transcript(s) and task):
        return None
    found, through = turns.transcript_of(s.history, task.id)
    if found.fit(limit) and may_save:
        with s.store.transaction() as tx:
            tx.abridge(task, found.turns, through, found.is_abridged)
    found.turns = [turn for turn in found.turns if s.robot or not turn.get("is_robots")]
    # A `view` hook that redacts must see an output whole, or a secret could slip through in two halves.
    cut = [output for output in found.outputs if len(output["text"]) < output["length"]]
    items = {id: s.history.item(id, whole_outputs=True) for id in {output["id"] for output in cut}}
    for output in cut:
        item = items[output["id"]]
        output["whole"] = item.results[output["call"] - 1].output if item and item.results else ""
    return found
