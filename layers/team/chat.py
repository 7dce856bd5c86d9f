"""A plain conversation with an agent. It is a task of its own, so it never waits for the agent's work."""

import itertools
import sys
import time
from collections.abc import Callable
from threading import Event

from . import prompt
from mirrorbot import BadInput, Bot, Interrupted, Json, MirrorError
from mirrorbot.model import transcript
from mirrorbot.plugin.context import Context
from mirrorbot.store import ids
from mirrorbot.store.records import Kind, Task
from mirrorbot.ui import terminal
from mirrorbot.ui.line_editor import LineEditor

LONGEST_TEXT = 20_000
TAG = "chat"


def forget(s: Context) -> None:
    with s.store.asking(s.agent.name, TAG), s.store.transaction() as tx:
        tx.update_agent(s.agent.name, chat=None)


def reply_to(bot: Bot, text: str, on_text: Callable[[str], None], cancel: Event | None = None) -> str:
    if not 0 < len(text := bot.settings.keys.scrub(text.strip())) <= LONGEST_TEXT:
        raise BadInput(f"the text must have 1 to {LONGEST_TEXT:,} characters, not {len(text):,}")
    calls = bot.plain_calls(cancel)
    s = calls.context
    with s.store.asking(s.agent.name, TAG):
        calls.check_limits(TAG)
        chat = _add_message(s, "chat", "You", text)
        messages = [{"role": "system", "content": prompt.for_a_chat(s)}, *_messages(s, chat)]
        reply = calls.send(calls.request(messages, s.settings.model), TAG, on_text)
        if reply.is_cut_off and reply.message.get("content"):
            s.warn("the reply was cut off at its token limit; raise MIRROR_MAX_TOKENS")
            reply = reply._replace(finish_reason="stop")
        answer = reply.answer(str(messages[1:]))
        _add_message(s, "reply", s.agent.name, answer)
    return answer


def _add_message(s: Context, kind: str, label: str, text: str) -> str:
    """Return the ID of the chat, which is begun if there is none."""
    with s.store.transaction() as tx:
        agent = tx.agent(s.agent.name) or tx.add_agent(s.agent)
        chat = agent.chat or ids.new()
        if not agent.chat:
            tx.save_task(Task(chat, agent.name, None, time.time()))
            tx.update_agent(agent.name, chat=chat)
        tx.add_event(Kind.CHAT, agent.name, {"kind": kind, "label": label, "text": text}, task=chat)
    return chat


def _messages(s: Context, chat: str) -> list[Json]:
    """Return the chat's messages, leaving out earlier ones that got no reply.

    Past MIRROR_CONTEXT the oldest half is dropped in one go, so that the server's prompt cache is seldom invalidated.
    """
    limit, messages = transcript.limit_in(s.settings), list[Json]()
    said = [event.data for event in s.history.events(Kind.CHAT, task=chat)]
    for message, after in itertools.zip_longest(said, said[1:]):
        if message["kind"] == "reply":
            messages.append({"role": "assistant", "content": message["text"]})
        elif after is None or after["kind"] == "reply":
            messages.append({"role": "user", "content": message["text"]})
            is_too_long = _size(messages) > limit
            while is_too_long and len(messages) > 1 and _size(messages) > limit // 2:
                del messages[:2]
    return messages


def _size(messages: list[Json]) -> int:
    return sum(len(message["content"]) for message in messages)


def on_the_terminal(bot: Bot, text: str) -> None:
    try:
        reply_to(bot, text, terminal.write_piece)
    except KeyboardInterrupt:
        raise Interrupted("interrupted; the call may still be billed") from None
    finally:
        print(flush=True)


def converse(bot: Bot) -> None:
    if not sys.stdin.isatty():
        raise BadInput('chat needs a terminal, or else its text, as in: chat "Hello"')
    terminal.write(sys.stdout, f"chatting with {bot.agent}; Ctrl-D ends it", terminal.DIM)
    editor = LineEditor()
    while True:
        try:
            editor.remember(text := editor.read("> "))
        except (EOFError, KeyboardInterrupt):
            return print()
        try:
            if text.strip():
                on_the_terminal(bot, text)
        except MirrorError as error:
            terminal.error(error.line)
