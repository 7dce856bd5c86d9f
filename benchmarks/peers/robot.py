"""What the three peers' gates share. Import it first: it turns their telemetry off."""

import os
import signal
import sys
from collections.abc import Callable
from typing import Literal

os.environ.update(
    LANGSMITH_TRACING="false",
    LANGCHAIN_TRACING_V2="false",
    OTEL_SDK_DISABLED="true",
    OPENAI_AGENTS_DISABLE_TRACING="1",
    PYDANTIC_AI_NO_VERSION_CHECK="1",
    PYDANTIC_AI_NO_BANNER="1",
    DO_NOT_TRACK="1",
    OPENAI_API_KEY="scripted",
)
if not os.environ.get("OPENAI_BASE_URL", "").startswith("http://127.0.0.1:"):
    sys.exit("OPENAI_BASE_URL must be the benchmark's loopback server")

MODEL = "scripted"
INSTRUCTIONS = "You drive a robot. Visit every cell. Call move exactly once per turn."
NEXT = "Next command."


def move(cmd: Literal["forward", "left", "right", "stop"], n: Literal[1, 2, 3] = 1) -> str:
    """Run one robot command."""
    with open("effects.txt", "a") as effects:
        effects.write(f"{cmd} {n}\n")
    if os.environ.get("CRASH_AFTER_EFFECT"):
        os.kill(os.getpid(), signal.SIGKILL)
    return "ok"


def command_line(propose: Callable[[], None], approve: Callable[[], None]) -> None:
    """`propose`, `approve`, or `steps`, which does both for each line that it reads."""
    if sys.argv[1] != "steps":
        {"propose": propose, "approve": approve}[sys.argv[1]]()
        return
    for _ in sys.stdin:
        propose()
        approve()
        print("stepped", flush=True)
