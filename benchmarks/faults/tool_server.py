"""An MCP server whose one tool leaves a receipt, and which dies when the world's `fault` file says so."""

import json
import os
import sys

world = sys.argv[1]
tool = {"name": "note", "inputSchema": {"type": "object", "properties": {"text": {"type": "string"}}}}
for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        with open(os.path.join(world, "fault")) as file:
            fault = file.read()
        if fault != "die before":
            with open(os.path.join(world, "receipts"), "a") as receipts:
                receipts.write(f"{request['params']['arguments']['text']} note\n")
        if fault.startswith("die"):
            sys.exit(1)
    if "id" in request:
        result = {"supportedVersions": ["2026-07-28"], "tools": [tool], "content": []}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}), flush=True)
