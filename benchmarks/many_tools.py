"""The request, and the time to make it, as the number of tools grows. As many allowed names again are misspelt."""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness import ROOT, clean_environment, print_table
from mirrorbot import Bot

RUNS = 9


def measure(count: int) -> list[float]:
    rules = {"properties": {f"argument_{n}": {"type": "string", "description": "Some words. " * 8} for n in range(5)}}
    tools = [{"name": f"tool_{n}", "description": "It does this. " * 20, "inputSchema": rules} for n in range(count)]
    with tempfile.TemporaryDirectory() as home:
        Path(home, "tools.json").write_text(json.dumps(tools))
        arguments = ["-S", str(ROOT / "benchmarks/proxies/server.py"), "runs", "tools.json"]
        allow = [f"{stem}_{n}" for stem in ("tool", "tol") for n in range(count)]
        entry = {"command": sys.executable, "args": arguments, "allow": allow}
        Path(home, "mcp.json").write_text(json.dumps({"mcpServers": {"s": entry}}))
        env, times = clean_environment(XDG_CONFIG_HOME=home, MIRROR_GOAL="Go."), []
        for _ in range(RUNS):
            with Bot(home, env=env, warn=lambda text: None) as bot:
                bot.call("tools", trust=True)
                began = time.perf_counter()
                request = bot.request()
                times.append(time.perf_counter() - began)
    return [statistics.median(times) * 1000, len(request["messages"][0]["content"]), len(json.dumps(request))]


def main() -> None:
    rows = [[count, *(f"{figure:.0f}" for figure in measure(count))] for count in (50, 500, 2000)]
    print_table(["Tools", "ms, with the server's start", "Prompt, characters", "Request, characters"], rows)


if __name__ == "__main__":
    main()
