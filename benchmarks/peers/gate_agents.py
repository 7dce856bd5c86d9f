"""The gate on the OpenAI Agents SDK: the run's state in a file, with its SQLite session."""

import asyncio
import sys
from pathlib import Path

from benchmarks.peers import robot  # isort: split

from agents import Agent, OpenAIChatCompletionsModel, Runner, RunState, SQLiteSession, function_tool
from openai import AsyncOpenAI

LOOP, SESSION, PENDING = asyncio.new_event_loop(), SQLiteSession("robot", "state.db"), Path("state.json")
AGENT = Agent(
    "robot",
    instructions=robot.INSTRUCTIONS,
    tools=[function_tool(robot.move, needs_approval=True)],
    model=OpenAIChatCompletionsModel(robot.MODEL, AsyncOpenAI()),
    tool_use_behavior="stop_on_first_tool",
)


def propose() -> None:
    result = LOOP.run_until_complete(Runner.run(AGENT, robot.NEXT, session=SESSION))
    PENDING.write_text(result.to_state().to_string())


def approve() -> None:
    saved = PENDING.read_text() if PENDING.exists() else sys.exit("nothing pending")
    state = LOOP.run_until_complete(RunState.from_string(AGENT, saved))
    state.approve(state.get_interruptions()[0])
    LOOP.run_until_complete(Runner.run(AGENT, state, session=SESSION))
    PENDING.unlink(missing_ok=True)


robot.command_line(propose, approve)
