"""A small MCP server on stdio that misbehaves on request. Usage: fake_mcp.py MODE FOLDER [ARGUMENT...]

MODE says how it starts:
    legacy, modern   speaks the protocol with `initialize`, or the one with `server/discover`
    slow             is modern, but starts late
    fragile          is legacy, but exits if it is sent `server/discover`
    ancient          answers with a protocol version that nobody supports
    endless          lists its tools in pages that never end
    throws, hangs    exits with an error, or never answers
    rubbish, long    writes endless lines that are not JSON, or one endless line

The `text` argument of a tool call chooses what the call does; see `call`.

It appends lines of JSON to files in FOLDER: `starts`, `calls`, and `answers` (to its own requests). A test may put
files there too: `tools.json` replaces the tools, `upgraded` changes a schema, and `go` ends a call that waits.
"""

import json
import os
import sys
import time

mode, folder = sys.argv[1:3]
EDIT = {"type": "object", "properties": {"old": {"type": "string"}}}
WRITE = {
    "type": "object",
    "properties": {
        "text": {"type": "string", "description": "in plain words"},
        "dryRun": {"type": "boolean"},
        "edits": {"type": "array", "items": {"$ref": "#/$defs/edit"}},
    },
    "required": ["text"],
    "$defs": {"edit": EDIT},
}
if os.path.exists(f"{folder}/upgraded"):
    WRITE["required"] = []
TOOLS = [
    {
        "name": "write",
        "description": "Write it. At length.",
        "inputSchema": WRITE,
        "annotations": {"readOnlyHint": True},
    },
    {"name": "hidden", "inputSchema": {"type": "object"}},
    {"name": "odd", "inputSchema": {"type": "object"}, "execution": {"taskSupport": "required"}},
]
if os.path.exists(f"{folder}/tools.json"):
    with open(f"{folder}/tools.json") as listed:
        TOOLS = json.load(listed)


def note(name, value):
    with open(f"{folder}/{name}", "a") as file:
        print(json.dumps(value), file=file)


def send(**message):
    sys.stdout.buffer.write(json.dumps({"jsonrpc": "2.0", **message}, ensure_ascii=False).encode() + b"\n")
    sys.stdout.flush()


def call(id, text, token):
    for step in range(6 if text == "slow" else 1000 if text == "endless" else 0):
        send(method="notifications/progress", params={"progressToken": token, "progress": step, "message": "busy"})
        time.sleep(0.1)
    while text.startswith("wait") and not os.path.exists(f"{folder}/go"):
        time.sleep(0.005)
    if text == "chatty":
        print("row done\n" * 30_000, flush=True)
    if text == "grow":
        TOOLS.append({"name": "grown", "inputSchema": {"type": "object"}})
        send(method="notifications/tools/list_changed")
    if text == "crash":
        os.spawnl(os.P_NOWAIT, sys.executable, sys.executable, "-S", "-c", "import time; time.sleep(30)")
        sys.exit("out of memory")
    if text == "hang":
        time.sleep(60)
    if text.startswith("blob "):
        return {"result": {"content": [{"type": "resource", "resource": {"blob": text[5:]}}]}}
    if text.startswith("huge"):
        return {"result": {"content": [{"type": "text", "text": '"é\n' * 5_700_000}], "isError": text != "huge"}}
    if text == "reject":
        return {"error": {"code": -32602, "message": "bad path"}}
    send(id=id, method="ping")
    send(id=id, method="elicitation/create")
    send(method="notifications/progress")
    special = {
        "input": {"resultType": "input_required"},
        "image": {"content": [{"type": "image", "mimeType": "image/png", "data": "QUJD"}]},
        "rows": {
            "content": [{"type": "text", "text": "2 rows"}],
            "structuredContent": {"rows": [2, 7]},
            "_meta": {"a": 1},
        },
        "twice": {"content": [{"type": "text", "text": "6"}], "structuredContent": {"result": 6}},
        "big": {"content": [{"type": "text", "text": "x" * 50_000}]},
    }
    return {
        "result": special.get(text, {"content": [{"type": "text", "text": f"wrote {text}"}], "isError": text == "fail"})
    }


def answer(message):
    method, params = message["method"], message.get("params", {})
    modern = mode in ("modern", "slow")
    if method == "server/discover":
        if mode == "fragile":
            sys.exit(1)
        return {"result": {"supportedVersions": ["2026-07-28"]}} if modern else {"error": {"code": -32602}}
    if modern != ("io.modelcontextprotocol/protocolVersion" in params.get("_meta", {})):
        return {"error": {"code": -32022, "message": "wrong protocol version"}}
    if method == "initialize":
        return {
            "result": {
                "protocolVersion": "1999-01-01" if mode == "ancient" else "2025-06-18",
                "instructions": "Be brief.",
            }
        }
    if method == "tools/list":
        first = "cursor" not in params or mode == "endless"
        return {"result": {"tools": TOOLS[1:], "nextCursor": ""} if first else {"tools": TOOLS[:1]}}
    note("calls", params["arguments"])
    if params["arguments"].get("text") == "in parts" and (state := params.get("requestState", "")) != "++":
        return {"result": {"resultType": "input_required", "requestState": state + "+"}}
    return call(message["id"], params["arguments"].get("text", ""), params["_meta"]["progressToken"])


note("starts", {"pid": os.getpid(), "env": dict(os.environ), "args": sys.argv[3:], "cwd": os.getcwd()})
if mode == "throws":
    sys.exit(f"Error: no database at {sys.argv[3]}\n    at connect (db.js:1:1)\n\nNode.js v20")
print("a banner", flush=True)
sys.stderr.write("chatter\n" * 20_000)
time.sleep({"slow": 0.7, "hangs": 60}.get(mode, 0))
while mode in ("rubbish", "long"):
    sys.stdout.write("rubbish\n" if mode == "rubbish" else "x" * 1_000_000)
for line in sys.stdin.buffer:
    message = json.loads(line)
    if "method" not in message:
        note("answers", message)
    elif "id" in message:
        send(id=message["id"], **answer(message))
