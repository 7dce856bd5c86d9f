"""A plain conversation with an agent. It has a home of its own, so it never waits for the agent's work."""

import os
import sys
from collections.abc import Callable
from threading import Event
from typing import Any

from . import briefing
from mirrorbot import Json
from mirrorbot.gate import journal
from mirrorbot.gate.home import Home
from mirrorbot.gate.parts import Parts
from mirrorbot.gate.plain_calls import PlainCalls
from mirrorbot.lib.errors import BadInput, Interrupted, MirrorError
from mirrorbot.model.client import Reply
from mirrorbot.store import agents, files
from mirrorbot.ui import terminal

LONGEST_TEXT = 20_000
FILE = "chat.json"


class _Calls(PlainCalls):
    tag = "chat"

    def ask_aloud(self, messages: list[Json], on_text: Callable[[str], None]) -> Reply:
        request = self.request(messages, self.settings.model)
        with self._paying_for(request, self.tag):
            reply = self.client.chat_aloud(request, on_text)
            self.count([reply.usage])
        return reply


class Chat:
    def __init__(self, agent: Parts) -> None:
        name = agent.settings.agent
        self._agent, self._parts = agent, agent.of_agent(name, agents.path(agent.settings.team_home, name, "chat"))
        self._path = os.path.join(self._parts.settings.home, FILE)

    def forget(self) -> None:
        with self._parts.store.asking():
            files.save_record(self._path, {"messages": []})

    def reply_to(self, text: str, on_text: Callable[[str], None], cancel: Event | None = None) -> str:
        if not 0 < len(text := self._agent.settings.keys.scrub(text.strip())) <= LONGEST_TEXT:
            raise BadInput(f"the text must have 1 to {LONGEST_TEXT:,} characters, not {len(text):,}")
        Home(self._parts).require_limits_in_force()
        with self._parts.store.asking():
            with Home(self._parts).writing(_Calls) as s:
                s.begin(cancel)
            s.require_leave()
            messages = self._fitted([*self._so_far(), {"role": "user", "content": text}])
            system = {"role": "system", "content": briefing.for_a_chat(s.settings, self._agent.store.outline())}
            self._show("chat", "You, in chat", text)
            reply = s.ask_aloud([system, *messages], on_text)
            if reply.is_cut_off and reply.message.get("content"):
                s.warn("the reply was cut off at its token limit; raise MIRROR_MAX_TOKENS")
                reply = reply._replace(finish_reason="stop")
            answer = reply.answer(str(messages))
            files.save_record(self._path, {"messages": [*messages, {"role": "assistant", "content": answer}]})
            self._show("reply", s.settings.agent, answer)
        return answer

    def _so_far(self) -> list[Json]:
        messages = (files.load_record(self._path) or {"messages": []}).get("messages")
        if not (isinstance(messages, list) and all(isinstance(each, dict) and "content" in each for each in messages)):
            raise files.damaged(self._path, "its messages are impossible")
        return messages

    def _fitted(self, messages: list[Json]) -> list[Json]:
        """Past MIRROR_CONTEXT the oldest half goes at once, so that a server's cache lasts for many turns."""
        limit = journal.context_limit(self._parts.settings)
        if _size(messages) > limit:
            while len(messages) > 1 and _size(messages) > limit // 2:
                del messages[:2]
        return messages

    def _show(self, kind: str, label: str, text: str) -> None:
        self._agent.store.history.add_note({"kind": kind, "label": label, "text": text})


def _size(messages: list[Json]) -> int:
    return sum(len(message["content"]) for message in messages)


def on_the_terminal(chat: Chat, text: str) -> None:
    try:
        chat.reply_to(text, terminal.write_piece)
    except KeyboardInterrupt:
        raise Interrupted("interrupted; the call may still be billed") from None
    finally:
        print(flush=True)


def converse(chat: Chat, bot: Any) -> None:
    if not sys.stdin.isatty():
        raise BadInput('chat needs a terminal, or else its text, as in: chat "Hello"')
    terminal.write(sys.stdout, f"chatting with {bot.agent}; Ctrl-D ends it", terminal.DIM)
    while True:
        try:
            text = input("> ")
        except (EOFError, KeyboardInterrupt):
            return print()
        try:
            if text.strip():
                on_the_terminal(chat, text)
        except MirrorError as error:
            terminal.error(error.line)
