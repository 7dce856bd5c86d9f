"""The MCP server behind every proxy. Its tool notes each run in a file; a text that starts with slow takes 2 s.

A second argument names a file with the tools to list instead.
"""

import json
import sys
import time

RULES = json.loads('{"type": "object", "properties": {"text": {"type": "string"}}}')
tools = [{"name": "send", "inputSchema": RULES}]
for path in sys.argv[2:]:
    with open(path) as listed:
        tools = json.load(listed)

for line in sys.stdin:
    request = json.loads(line)
    if request["method"] == "tools/call":
        with open(sys.argv[1], "a") as runs:
            print(text := request["params"]["arguments"]["text"], file=runs)
        time.sleep(2 * text.startswith("slow"))
    about = {"name": "demo", "version": "1"}
    result = {
        "initialize": {"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": about},
        "tools/list": {"tools": tools},
        "tools/call": {"content": [{"type": "text", "text": "sent"}]},
    }.get(request["method"])
    if "id" in request:
        answer = {"result": result} if result else {"error": {"code": -32601, "message": "no such method"}}
        print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **answer}), flush=True)
