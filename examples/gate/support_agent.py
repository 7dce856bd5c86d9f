"""An agent of the OpenAI Agents SDK whose one dangerous tool waits for a person.

pip install openai-agents
python3 support_agent.py "Refund 5 dollars of order A1."    # and, in another terminal: mirror-bot inbox --watch
"""

import sys

from agents import Agent, Runner, function_tool

from mirrorbot import Bot


def refund(order: str, cents: int) -> str:
    """Refund part of an order."""
    return f"refunded {cents} cents of {order}"


with Bot() as bot:
    # The SDK would hide an error's text from the model, and a denial's reason is worth reading.
    tool = function_tool(bot.gate(refund), failure_error_function=lambda context, error: str(error))
    print(Runner.run_sync(Agent(name="Support", tools=[tool]), sys.argv[1]).final_output)
