"""The gate on LangChain: its human-in-the-loop middleware, with the SQLite checkpointer."""

import sqlite3
import sys

from benchmarks.peers import robot  # isort: split

from langchain.agents import create_agent
from langchain.agents.middleware import HumanInTheLoopMiddleware
from langchain.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.types import Command

DATABASE = sqlite3.connect("state.db", check_same_thread=False)
THREAD = {"configurable": {"thread_id": "robot"}}
AGENT = create_agent(
    ChatOpenAI(model=robot.MODEL, use_responses_api=False),
    [tool(return_direct=True)(robot.move)],
    system_prompt=robot.INSTRUCTIONS,
    middleware=[HumanInTheLoopMiddleware({"move": True}, interrupt_mode="per_call")],
    checkpointer=SqliteSaver(DATABASE),
)


def propose() -> None:
    AGENT.invoke({"messages": [{"role": "user", "content": robot.NEXT}]}, THREAD, version="v2", durability="sync")


def approve() -> None:
    pending = AGENT.get_state(THREAD).interrupts or sys.exit("nothing pending")
    AGENT.invoke(Command(resume={pending[0].id: {"type": "approve"}}), THREAD, version="v2", durability="sync")


robot.command_line(propose, approve)
