"""The gate on Pydantic AI: deferred tools, with the conversation in a file."""

import asyncio
import sys
from pathlib import Path

from benchmarks.peers import robot  # isort: split

from pydantic_ai import Agent, DeferredToolRequests, DeferredToolResults, UsageLimits
from pydantic_ai.conversation import Conversation, ConversationTypeAdapter
from pydantic_ai.models.openai import OpenAIChatModel

LOOP, STATE = asyncio.new_event_loop(), Path("state.json")
AGENT = Agent(OpenAIChatModel(robot.MODEL), instructions=robot.INSTRUCTIONS, output_type=[str, DeferredToolRequests])
AGENT.tool_plain(requires_approval=True)(robot.move)


async def advance(approving: bool) -> None:
    chat = ConversationTypeAdapter.validate_json(STATE.read_bytes()) if STATE.exists() else Conversation()
    prompt, answer = robot.NEXT, None
    if approving:
        pending = chat.deferred_tool_requests or sys.exit("nothing pending")
        prompt, answer = "", DeferredToolResults(approvals={pending.approvals[0].tool_call_id: True})
    limits = UsageLimits(request_limit=None)
    async with AGENT.iter(prompt or None, conversation=chat, deferred_tool_results=answer, usage_limits=limits) as run:
        async for node in run:
            if approving and Agent.is_model_request_node(node):  # stop after the tool, as Mirror Bot does
                messages = [*run.all_messages(), node.request]
                chat = Conversation(messages=messages, usage=run.usage, conversation_id=chat.conversation_id)
                break
        else:
            chat = run.result.conversation
    STATE.write_bytes(ConversationTypeAdapter.dump_json(chat))


robot.command_line(lambda: LOOP.run_until_complete(advance(False)), lambda: LOOP.run_until_complete(advance(True)))
