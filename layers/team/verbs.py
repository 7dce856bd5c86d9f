"""The verbs `agents`, `memory`, `tasks` and `chat`."""

import sys
from collections.abc import Callable
from threading import Event

from . import agents, chat, memory, panels, tasks
from mirrorbot import BadInput, Bot, GateClosed, Json, Refused, Report, Verb
from mirrorbot.data.text import brief, clip, escape
from mirrorbot.lib.settings import MAIN
from mirrorbot.plugin.context import Context
from mirrorbot.store import ids
from mirrorbot.ui import key_loop, task_list, terminal


def declared() -> list[Verb]:
    switch = {"action": "store_true"}
    of_agents: dict[str, Json] = {
        "action": _one_of("list", "create", "remove"),
        "name": {"nargs": "?", "metavar": "NAME"},
        "--about": {"metavar": "TEXT", "help": "create: what it is for, which is all that the others see of it"},
        "--yes": {**switch, "help": "remove: do not ask"},
    }
    of_memory: dict[str, Json] = {
        "action": _one_of("list", "add", "edit", "forget"),
        "words": {
            "nargs": "*",
            "metavar": "WHAT",
            "help": "add: the text; edit: a number, then the text; forget: a number",
        },
    }
    of_tasks: dict[str, Json] = {
        "action": _one_of("list", "stop", "resume"),
        "id": {"nargs": "?", "metavar": "ID", "help": "the task's, or its agent's name"},
    }
    of_chat: dict[str, Json] = {
        "text": {"nargs": "?", "metavar": "TEXT", "help": "without it, the conversation goes on in this terminal"},
        "--new": {**switch, "help": "forget the conversation so far"},
    }
    return [
        Verb("agents", "list, create or remove agents", of_agents, agents_, controls=panels.of_agents),
        Verb("tasks", "list every task, take one up again, or stop one", of_tasks, tasks_, controls=panels.of_tasks),
        Verb("memory", "show or edit what an agent remembers", of_memory, memory_, controls=panels.of_memory),
        Verb("chat", "talk with an agent, with no commands", of_chat, chat_, controls=panels.of_chat),
    ]


def _one_of(*actions: str) -> Json:
    return {"nargs": "?", "default": actions[0], "choices": actions}


def agents_(
    bot: Bot, action: str = "list", name: str | None = None, about: str | None = None, yes: bool = False
) -> Report:
    if (action == "list") != (name is None) or action not in ("list", "create", "remove"):
        raise BadInput("say `agents`, `agents create NAME` or `agents remove NAME`")
    if about is not None and action != "create":
        raise BadInput("--about goes with `agents create NAME`")
    if name is not None and action == "create":
        bot.read(lambda s: agents.create(s, name, about or ""))
        return Report(f"created {name}", {"next_step": f'task "TEXT" --agent {name}   (or: chat --agent {name})'})
    if name is not None:
        return _remove(bot, name, yes)
    named = bot.read(lambda s: agents.named(s.history))
    listed = [{"name": agent.name, "about": agent.about} for agent in named.values()]
    lines = [escape(f"{each['name']}: {clip(each['about'], 200)}".removesuffix(": ")) for each in listed]
    return Report(
        "\n".join(lines) or "no agents yet", {"agents": listed, "next_step": "" if listed else "agents create NAME"}
    )


def _remove(bot: Bot, name: str, is_sure: bool) -> Report:
    if name == MAIN:
        raise BadInput(f"{MAIN} is this home itself, and stays")
    agent, history = bot.as_agent(name).read(lambda s: (s.agent, s.history))
    loss = f"removing {name} loses {'; '.join(agents.what_would_be_lost(history, agent))}"
    if not is_sure and not (bot.via == "cli" and sys.stdin.isatty()):
        raise BadInput(f"{loss}. If you mean it, add --yes")
    if not is_sure:
        terminal.write(sys.stderr, f"{loss}.\nRemove it? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise GateClosed(f"{name} stays")
    bot.read(lambda s: agents.remove(s, agent))
    return Report(f"removed {name}", {"next_step": ""})


def tasks_(bot: Bot, action: str = "list", id: str | None = None) -> Report:
    if (action == "list") != (id is None) or action not in ("list", "stop", "resume"):
        raise BadInput("say `tasks`, `tasks stop ID` or `tasks resume ID`")
    if id is None:
        return bot.read(lambda s: task_list.listing(s, {row.id: row.state for row in tasks.tree(s.history)}))
    store, has_team = bot.read(lambda s: (s.store, s.has_team))
    if action == "stop":
        return tasks.stop(store, id)
    if not (has_team and tasks.is_team_task(store.history, id)):
        return task_list.resume(bot, id)
    report = tasks.resume(store, id)
    is_the_persons_own = bot.read(lambda s: ids.names(id, s.task_id) and not (s.current_task and s.current_task.parent))
    return task_list.resume(bot, id) if is_the_persons_own and key_loop.is_interactive(bot) else report


def memory_(bot: Bot, action: str = "list", words: list[str] | None = None, text: str = "", old: str = "") -> Report:
    """List or change the notes. The page passes `text`, and picks a note by its `old` text, since numbers shift."""

    def change(s: Context) -> None:
        memory.require_a_memory(s)
        notes, rest = memory.notes_in(s.state), list(words or ())
        place = len(notes)
        if action != "add":
            if old and old not in notes:
                raise GateClosed("that note has been changed or forgotten meanwhile")
            place = notes.index(old or memory.numbered(notes, _number(rest.pop(0) if rest else "")))
            del notes[place]
        if action != "forget":
            memory.require_room(notes, note := memory.tidied(text or " ".join(rest)))
            notes.insert(place, note)
        elif rest:
            raise BadInput("`memory forget` takes one number")
        memory.save(s, notes)
        s.log("memory", by="person", action=action, number=place + 1)

    if action not in ("list", "add", "edit", "forget") or (action == "list" and words):
        raise BadInput("say `memory`, `memory add TEXT`, `memory edit NUMBER TEXT` or `memory forget NUMBER`")
    if action != "list":
        if action == "add" and not bot.read(memory.is_in_use):
            raise BadInput("a home has a memory once it has an agent; make one with `agents create NAME`")
        try:
            bot.update(change)
        except Refused as error:
            raise BadInput(str(error)) from None
    notes = bot.read(lambda s: memory.notes_in(s.state))
    lines = [f"{number}. {escape(note)}" for number, note in enumerate(notes, 1)]
    return Report("\n".join(lines) or f"{bot.agent} remembers nothing", {"memory": notes, "next_step": ""})


def _number(text: str) -> int:
    if not (text.isascii() and text.isdecimal() and len(text) < 10):
        raise BadInput(f"give a note's number, as `memory` lists them, not {brief(text)}")
    return int(text)


def chat_(
    bot: Bot,
    text: str | None = None,
    new: bool = False,
    on_text: Callable[[str], None] | None = None,
    cancel: Event | None = None,
) -> Report:
    keys = {"next_step": ""}
    if new:
        bot.read(chat.forget)
    if text is None and new and not sys.stdin.isatty():
        return Report("the conversation is forgotten", keys)
    if bot.via != "cli" or not terminal.has_stdout():
        reply = chat.reply_to(bot, text or "", on_text or (lambda piece: None), cancel)
        return Report(reply, {**keys, "reply": reply})
    if text is None:
        chat.converse(bot)
    else:
        chat.on_the_terminal(bot, text)
    return Report("", keys)
