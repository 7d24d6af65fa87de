"""Plays back what a real agent sent, from `NAME.json` in the working directory.

The file `scenes` there has a line for each prompt, which names the scenes that answer it. Other
words of the first line, such as `+logged-out`, name variants that replace parts of the recording.
Each request is added to `requests`, and each tool that runs to `ran`.
"""

import json
import os
import pathlib
import sys

LINES = [line.split() for line in pathlib.Path("scenes").read_text().splitlines()]
RECORDING = json.loads(pathlib.Path(f"{sys.argv[1]}.json").read_text())
for variant in (word for word in LINES[0] if word.startswith("+")):
    RECORDING.update(RECORDING[variant])
state = {"mode": RECORDING.get("mode"), "session": None, "authenticated": False}


def append(name, text):
    with open(name, "a") as file:
        print(text, file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def asks():
    if "asks with" in RECORDING:
        return json.loads(os.environ.get(RECORDING["asks with"], "{}")).get("bash") == "ask"
    return state["mode"] == RECORDING.get("asks in")


def is_allowed(request):
    if not asks():
        return True
    send(id="ask", method="session/request_permission", params={"sessionId": state["session"], **request})
    while "result" not in (answer := json.loads(sys.stdin.readline())):
        append("requests", json.dumps(answer))
    chosen = answer["result"]["outcome"].get("optionId")
    return any(it["optionId"] == chosen and it["kind"] == "allow_once" for it in request["options"])


def play(steps, request):
    for step in steps:
        if isinstance(step, str):
            play(RECORDING[step], request)
        elif "say" in step:
            content = {"type": "text", "text": step["say"]}
            kind = f"{step.get('as', 'agent')}_message_chunk"
            play([{"sessionUpdate": kind, "content": content, "messageId": step.get("id")}], request)
        elif "sessionUpdate" in step:
            send(method="session/update", params={"sessionId": state["session"], "update": step})
        elif "print" in step:
            os.write(1, step["print"].encode("latin-1"))
        elif "ask" in step:
            allowed = is_allowed(step["ask"])
            if allowed:
                append("ran", step["ask"]["toolCall"]["title"])
            play(step["allowed" if allowed else "denied"], request)
        else:
            send(id=request["id"], **step)


def steps_for(method, params):
    if method == "session/prompt":
        sent = pathlib.Path("requests").read_text().count('"session/prompt"')
        return [word for word in LINES[min(sent, len(LINES)) - 1] if not word.startswith("+")]
    if method in RECORDING.get("needs a login for", []) and not state["authenticated"]:
        return [{"error": {"code": -32000, "message": "Authentication required"}}]
    if method == "session/set_config_option":
        state["mode"] = params["value"]
        option = RECORDING["session/new"][0]["result"]["configOptions"][0]
        return [{"result": {"configOptions": [option | {"currentValue": params["value"]}]}}]
    state["mode"] = params.get("modeId", state["mode"])
    state["authenticated"] |= method == "authenticate"
    state["session"] = params.get("sessionId", "s")
    return RECORDING.get(method, [{"result": {}}])


play(RECORDING.get("at start", []), None)
while line := sys.stdin.readline():
    request = json.loads(line)
    append("requests", json.dumps(request))
    if "id" in request:
        play(steps_for(request["method"], request["params"]), request)
