"""Ask the model for the next item. The state is not locked while the model answers."""

from collections.abc import Callable, Collection
from contextlib import ExitStack
from functools import partial
from threading import Event

from mirrorbot.data.text import clip
from mirrorbot.gate import checks, locking, status
from mirrorbot.gate.checks import Candidate
from mirrorbot.gate.context import Context
from mirrorbot.gate.home import Home
from mirrorbot.gate.operation import Write
from mirrorbot.lib import strictjson
from mirrorbot.lib.errors import GateClosed, MirrorError, Refused
from mirrorbot.lib.types import Json
from mirrorbot.model import narrow_schema, prompt, replies, transcript, turns
from mirrorbot.model.api_errors import NO_IMAGES, OVERFLOW, STALE_REASONING, ApiError
from mirrorbot.model.budget import BudgetSpent
from mirrorbot.model.endpoint import Endpoint
from mirrorbot.model.model_calls import ModelCalls
from mirrorbot.model.native import Tools
from mirrorbot.model.prompt import TAG, Prompt
from mirrorbot.model.replies import Reply
from mirrorbot.model.transcript import Transcript
from mirrorbot.model.wire import chat
from mirrorbot.model.wire.codec import Conversation, text_of
from mirrorbot.plugin.commands import CallRefused
from mirrorbot.store.records import Item, Kind
from mirrorbot.store.transaction import Transaction

LONGEST_LOGGED_REPLY = 200


def propose(home: Home, cancel: Event | None, on_text: Callable[[str], None] | None) -> Json:
    with ExitStack() as while_asking:
        with locking.deciding(home) as s:
            if s.pending:
                raise s.pending.already_pending()
            if s.current_task and s.current_task.budget:
                home.require_budget_layer()
            if s.keep_flags():
                s.commit()
            proposal = _Proposal(s, cancel, on_text)
            while_asking.enter_context(s.store.asking(s.agent.name))
        return proposal.make()


def request(home: Home) -> Json:
    """Return the body that `propose` would send, in the chat form."""
    s = Context(home)
    checks.require_valid_settings(s)
    is_fresh = checks.has_transcript(s) and _starts_afresh(s)
    if is_fresh and not (s.current_task and s.current_task.text):
        checks.begin_unnamed_task(s)  # nothing is committed
    so_far = Transcript() if is_fresh else _transcript(s, may_save=False)
    body = prompt.proposal_body(s, prompt.build(s, so_far, _refused_images(s)))
    return {**body, "messages": chat.with_plain_results(body["messages"])}


def calls_for_text(home: Home, cancel: Event | None) -> ModelCalls:
    home.require_limits_in_force()
    s = Context(home)
    s.wants_text, s.settings = True, home.settings  # without the flags of the task
    return _model_calls(s, cancel)


def _model_calls(s: Context, cancel: Event | None) -> ModelCalls:
    """Set up model calls, and raise now for any problem that would waste a paid one."""
    calls = ModelCalls(s, partial(s.home.warn_once, topic="cut prompt"), cancel)
    checks.require_valid_settings(s)
    s.store.check_writable(s.agent)
    return calls


class _Proposal:
    def __init__(self, s: Context, cancel: Event | None, on_text: Callable[[str], None] | None) -> None:
        self._s, self._on_text = s, on_text
        self._calls = _model_calls(s, cancel)
        s.asker = self._ask_for_a_layer
        self._assumptions = _assumptions(s)
        self._replies: list[str] = []
        self._follows = 0
        """The ID of the last event that the request included."""
        self._native: Json | None = None
        """A reply to a request with tools, as the transcript keeps it."""

    def make(self) -> Json:
        command, why = Json(), ""
        try:
            self._prepare_task()
            asked, body, reply = self._ask_with_fallbacks()
            if asked.tools:
                words = reply.words(str(asked.messages))
                self._native = self._as_kept(reply, words, asked.tools)
                command, why = asked.tools.command_of(reply.calls, words), words if reply.calls else ""
            else:
                command = replies.one_object(narrow_schema.unwrap(reply.text(), body))
            return self._save(checks.with_why(checks.candidate_of_reply(self._s, command), why))
        except (Refused, GateClosed) as error:
            self._record_refusal(command, error)
            raise

    def _prepare_task(self) -> None:
        """Give the transcript a task. A new MIRROR_GOAL restarts the transcript, or replaces a task with no text."""
        s, task = self._s, self._s.current_task
        is_fresh = _starts_afresh(s)
        if not checks.has_transcript(s) or not (is_fresh or (task and task.subject is None)):
            return
        with s.home.locked(patient=True), s.on_latest_state():
            self._require_unchanged()
            if task and (task.text or not is_fresh):
                s.on_commit(lambda tx: tx.update_task(task.id, subject=s.subject_for(task.text)))
                if is_fresh:
                    s.on_commit(lambda tx: tx.abridge(task, []))
            else:
                checks.begin_unnamed_task(s)
            s.commit()
            self._assumptions = _assumptions(s)

    def _ask_with_fallbacks(self) -> tuple[Prompt, Json, Reply]:
        """Ask the model. Retry once for each thing that the API rejects: the length, images, or earlier reasoning."""
        s, untried = self._s, {OVERFLOW, NO_IMAGES, STALE_REASONING}
        so_far, refused_images = _transcript(s, may_save=True), _refused_images(s)
        cuts_messages = False
        while True:
            asked = prompt.build(s, so_far, refused_images, cuts_messages)
            try:
                return asked, *self._ask(asked, so_far, refused_images)
            except ApiError as error:
                can_abridge = OVERFLOW in untried and so_far and so_far.has_steps
                can_cut = not cuts_messages and asked.said > prompt.SHORTENED_MESSAGES
                is_mostly_said = 2 * asked.said > len(str(asked.messages))
                if error.kind == OVERFLOW and can_cut and (is_mostly_said or not can_abridge):
                    s.warn("your message was too long for the model, so it gets only the start and the end")
                    cuts_messages = True  # or it would stay in the queue, and every later call would fail too
                    continue
                if error.kind == OVERFLOW and so_far and can_abridge:
                    s.warn("the conversation was too long for the model, so it is abridged; see MIRROR_CONTEXT")
                    so_far = _transcript(s, may_save=True, limit=so_far.limit_after_an_overflow())
                elif error.kind == NO_IMAGES and NO_IMAGES in untried and asked.writer.images:
                    s.warn(f"{s.settings.model} has refused an image, so it is told that it cannot see it")
                    refused_images = [*refused_images, *asked.writer.images]
                elif error.kind == STALE_REASONING and STALE_REASONING in untried and so_far and so_far.has_steps:
                    so_far.forget_reasoning()
                    so_far.has_stale_reasoning = True
                else:
                    raise
                untried.remove(error.kind)

    def _ask(self, asked: Prompt, so_far: Transcript | None, refused_images: Collection[str]) -> tuple[Json, Reply]:
        s, task = self._s, self._s.current_task
        self._calls.check_limits(TAG)
        body = prompt.proposal_body(s, asked)
        conversation = save_sent = None
        if so_far and task:
            self._follows = so_far.through
            conversation = Conversation(self._calls.client.conversation_id, asked.writer.replies)
            sent: Json = {"follows": so_far.through, "turn": asked.new_turn}
            if refused_images:
                sent["refused_images"] = {Endpoint(s.settings).model_source: refused_images}
            if so_far.has_stale_reasoning:
                sent["forgets_reasoning"] = True
            save_sent = partial(Transaction.add_sent, task=task, data=sent, state=asked.state)
        for remark in dict.fromkeys(asked.writer.remarks):
            s.warn(remark)
        reply = self._calls.send(body, TAG, self._on_text if asked.tools else None, conversation, save_sent)
        if reply.finish_reason == "model_context_window_exceeded":
            raise ApiError("the reply did not fit into the model's context; lower MIRROR_CONTEXT", OVERFLOW)
        self._note_reply(reply)
        return body, reply

    def _ask_for_a_layer(self, messages: list[Json], tag: str, schema: Json | None) -> str:
        self._calls.check_limits(tag)
        body = prompt.body(self._s, messages, tag, schema)
        self._note_reply(reply := self._calls.send(body, tag))
        return narrow_schema.unwrap(reply.text(), body) if schema and "anyOf" in schema else reply.text()

    def _note_reply(self, reply: Reply) -> None:
        self._replies.append(text_of(reply.message.get("content")))
        self._require_unchanged()

    def _as_kept(self, reply: Reply, words: str, tools: Tools) -> Json:
        calls = [tools.as_written(call) for call in reply.calls]
        received: Json = {
            "source": Endpoint(self._s.settings).model_source,
            "ids": [call["id"] for call in reply.calls],
        }
        # Unreadable arguments would be sent back inside the opaque parts, where no hook can see them.
        if reply.opaque and not any(call.get("is_unreadable") for call in calls):
            received.update(opaque=reply.opaque, size=len(strictjson.compact(reply.opaque)))
        return {"text": words, "calls": calls, "received": received}

    def _save(self, candidate: Candidate) -> Json:
        s = self._s
        with s.home.locked(patient=True):
            item = checks.item_of(s, candidate, s.home.via)
            with s.on_latest_state():
                self._require_unchanged(item)
            return status.report(s.home, checks.make_pending(s, item, self._reply_writer(item)))

    def _reply_writer(self, item: Item) -> Write | None:
        data, received = {"follows": self._follows}, self._native and self._native["received"]
        if not (item.task and checks.has_transcript(self._s)):
            return None
        return lambda tx: tx.add_event(Kind.RECEIVED, item.agent, data, task=item.task, item=item.id, bulk=received)

    def _require_unchanged(self, item: Item | None = None) -> None:
        """Raise if the run, the pose, the task or the pending item has changed, which makes the reply out of date."""
        s = self._s
        # In a team the robot may be moved at any time, which matters only to a reply that moves it too.
        pose_matters = not s.has_team or (item and s.world.may_move(item))
        for name, value in _assumptions(s).items():
            if value != self._assumptions[name] and (name != "the pose" or pose_matters):
                raise GateClosed(f"{name} changed while the model was asked, so its reply is dropped")

    def _record_refusal(self, command: Json, error: MirrorError) -> None:
        """Log a refusal and tell the model why, but save nothing that the hooks have changed."""
        s, said = self._s, self._replies
        data, native = Json(), None
        if isinstance(error, Refused) and not isinstance(error, BudgetSpent):
            label = "The model's reply was refused" if said else "The model was not asked"
            data.update(kind="refusal", label=label, text=error.cause, remedy=error.remedy)
        if said and isinstance(error, Refused):
            reply = clip(strictjson.compact(command) if command else said[0], turns.LONGEST_QUOTE)
            reason = error.cause if error.remedy.action else str(error)  # such advice is for the person
            data.update(reply=reply, is_command=bool(command), reason=reason, follows=self._follows)
            if self._native and self._native["calls"]:  # each of them needs a result
                native = {**self._native, "culprit": error.number if isinstance(error, CallRefused) else 1}
        with s.home.locked(patient=True), s.on_latest_state():
            quoted = {"reply": clip(said[-1], LONGEST_LOGGED_REPLY)} if said else {}
            checks.record_refusal(s, command, error, data, native, **quoted)
            s.commit()


def _assumptions(s: Context) -> Json:
    task = s.current_task
    return {
        "the run": s.agent.run,
        "the pose": s.saved_place,
        "the task": task and (task.id, task.status),
        "the pending item": s.agent.last_proposed,
    }


def _starts_afresh(s: Context) -> bool:
    """Return whether there is no task yet, or MIRROR_GOAL has changed since its transcript began."""
    task = s.current_task
    return not task or (not task.parent and task.subject not in (None, s.subject_for(task.text)))


def _refused_images(s: Context) -> list[str]:
    """Return the images that this model has rejected. Sending them again would only cost another request."""
    source, sent = Endpoint(s.settings).model_source, s.history.events(Kind.SENT, task=s.task_id, last=1)
    return [path for event in sent for path in event.data.get("refused_images", {}).get(source, ())]


def _transcript(s: Context, may_save: bool, limit: int | None = None) -> Transcript | None:
    """Load the transcript and abridge it to fit. That form is saved, so that later requests start the same way."""
    task = s.current_task
    if not (checks.has_transcript(s) and task):
        return None
    found = turns.transcript_of(s.history, task.id, prompt.fingerprint(s))
    if found.fit(limit or transcript.limit_in(s.settings, s.has_work)) and may_save:
        with s.store.transaction() as tx:
            tx.abridge(task, found.turns, found.through, found.is_abridged)
    found.turns = [turn for turn in found.turns if s.robot or not turn.get("is_robots")]
    # A `view` hook that redacts must see an output whole, or a secret could slip through in two halves.
    cut = [output for output in found.outputs if len(output["text"]) < output["length"]]
    items = {id: s.history.item(id, whole_outputs=True) for id in {output["id"] for output in cut}}
    for output in cut:
        item = items[output["id"]]
        output["whole"] = item.results[output["call"] - 1].output if item and item.results else ""
    return found
