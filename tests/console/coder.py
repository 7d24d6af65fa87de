#!/usr/bin/env python3
"""The agent in the README's picture. It speaks the Agent Client Protocol, and follows a script."""

import json
import sys


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def update(kind, **fields):
    send(method="session/update", params={"sessionId": "s", "update": {"sessionUpdate": kind, **fields}})


def say(text):
    update("agent_message_chunk", content={"type": "text", "text": text})


def tool(title, status, output=""):
    update("tool_call", toolCallId=title, title=title, status="in_progress")
    content = [{"type": "content", "content": {"type": "text", "text": output}}]
    update("tool_call_update", toolCallId=title, status=status, content=content)


def fix():
    tool("Read tests/checkout.rs", "completed")
    tool("Run cargo test checkout", "failed", "pays_once: expected 1 charge, found 2")
    say("The retry races the first charge, because its idempotency key is made inside the loop.")
    tool("Edit src/payment.rs", "completed")
    options = [{"optionId": kind, "name": kind, "kind": kind} for kind in ("allow_once", "reject_once")]
    call = {"toolCallId": "push", "title": "Run git push origin fix-checkout"}
    request = {"sessionId": "s", "toolCall": call, "options": options}
    send(id="ask", method="session/request_permission", params=request)
    sys.stdin.readline()


ANSWERS = {
    "initialize": {"protocolVersion": 1},
    "session/new": {"sessionId": "s"},
    "session/prompt": {"stopReason": "end_turn"},
}

while line := sys.stdin.readline():
    request = json.loads(line)
    if request.get("method") == "session/prompt":
        fix() if request["params"]["prompt"][0]["text"].startswith("Fix") else say("Done.")
    if request.get("method") in ANSWERS:
        send(id=request["id"], result=ANSWERS[request["method"]])
