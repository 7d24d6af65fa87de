"""An agent on the official Python SDK, which shares no code with the client under test.

A prompt is steps separated by ";", each a method `do_NAME` below with its arguments. The agent
keeps its sessions in its working directory, and adds a line to `calls` there for each request.

Arguments name what it can do: resume, load, fork, system. With "login" it needs AGENT_KEY for a session,
with "stubborn" it heeds neither a cancel nor the end of its input, with "forgetful" it drops the
options that it is given, and with "slow-fork" it forks only once there is a file `copy`.
"""

import asyncio
import json
import os
import pathlib
import sys
import time
import uuid

import acp
from acp import schema

TRAITS = set(sys.argv[1:])
CHOICES = {
    "llm": ("model", ["small", "large"]),
    "depth": ("thought_level", ["low", "high"]),
    "tone": (None, ["dry", "warm"]),
}


def called(what):
    with open("calls", "a") as calls:
        print(os.getpid(), what, file=calls)


def stored(session):
    return pathlib.Path(f"session-{session}.json")


class Agent:
    def on_connect(self, client):
        self.client = client
        self.settings = {name: values[0] for name, (_, values) in CHOICES.items()}
        self.settings |= {"fast": False, "mode": "build", "system": None}

    async def initialize(self, protocol_version, **_):
        sessions = {name: {} for name in ("resume", "fork") if name in TRAITS}
        if "system" in TRAITS:
            sessions["systemPrompt"] = {}
        return schema.InitializeResponse(
            protocol_version=protocol_version,
            agent_capabilities={"loadSession": "load" in TRAITS, "sessionCapabilities": sessions},
            auth_methods=[schema.AuthMethodAgent(id="key", name="Key", description="Run `agent login`")],
        )

    def options(self):
        selects = [
            schema.SessionConfigOptionSelect(
                type="select",
                id=name,
                name=name,
                category=category,
                current_value=self.settings[name],
                options=[{"value": value, "name": value.title()} for value in values],
            )
            for name, (category, values) in CHOICES.items()
        ]
        fast = schema.SessionConfigOptionBoolean(
            type="boolean", id="fast", name="fast", current_value=self.settings["fast"]
        )
        return [*selects, fast]

    def opened(self, how, session, system_prompt):
        called(how)
        if not stored(session).exists():
            raise acp.RequestError.resource_not_found(session)
        self.settings["system"] = system_prompt and system_prompt.content[0].text
        modes = [{"id": mode, "name": mode} for mode in ("build", "plan")]
        modes = {"currentModeId": "build", "availableModes": modes}
        return {"modes": modes, "config_options": self.options()}

    async def new_session(self, system_prompt=None, **_):
        if "login" in TRAITS and "AGENT_KEY" not in os.environ:
            raise acp.RequestError.auth_required()
        session = uuid.uuid4().hex
        stored(session).write_text("[]")
        return schema.NewSessionResponse(session_id=session, **self.opened("new", session, system_prompt))

    async def resume_session(self, session_id, system_prompt=None, **_):
        return schema.ResumeSessionResponse(**self.opened("resume", session_id, system_prompt))

    async def load_session(self, session_id, system_prompt=None, **_):
        opened = self.opened("load", session_id, system_prompt)
        self.session = session_id
        await self.do_say("replayed")
        return schema.LoadSessionResponse(**opened)

    async def fork_session(self, session_id, system_prompt=None, **_):
        if "slow-fork" in TRAITS:
            self.cancelled = False
            await self.do_gate("copy")
        opened, copy = self.opened("fork", session_id, system_prompt), uuid.uuid4().hex
        stored(copy).write_text(stored(session_id).read_text())
        return schema.ForkSessionResponse(session_id=copy, **opened)

    async def set_session_mode(self, mode_id, **_):
        self.settings["mode"] = mode_id
        return schema.SetSessionModeResponse()

    async def set_config_option(self, config_id, value, **_):
        if "forgetful" not in TRAITS:
            self.settings[config_id] = value
        return schema.SetSessionConfigOptionResponse(config_options=self.options())

    async def cancel(self, **_):
        called("cancel")
        self.cancelled = "stubborn" not in TRAITS

    async def prompt(self, session_id, prompt, **_):
        text = prompt[0].text
        called(f"prompt {text}")
        self.session, self.cancelled, self.response = session_id, False, {"stop_reason": "end_turn"}
        self.history = json.loads(stored(session_id).read_text())
        for step in text.split(";"):
            name, *arguments = step.split()
            await getattr(self, f"do_{name}")(*arguments)
            if self.cancelled:
                return schema.PromptResponse(stop_reason="cancelled")
        stored(session_id).write_text(json.dumps([*self.history, text]))
        return schema.PromptResponse(**self.response)

    async def update(self, kind, /, **fields):
        update = {"sessionId": self.session, "update": {"sessionUpdate": kind, **fields}}
        update = schema.SessionNotification.model_validate(update).update
        await self.client.session_update(session_id=self.session, update=update)

    async def do_say(self, *words):
        await self.update("agent_message_chunk", content={"type": "text", "text": " ".join(words)})

    async def do_think(self, *words):
        await self.update("agent_thought_chunk", content={"type": "text", "text": " ".join(words)})

    async def do_flood(self, mebibytes):
        for _ in range(int(mebibytes) * 8):
            await self.do_say("é" * 65536)

    async def do_history(self):
        await self.do_say(json.dumps(self.history))

    async def do_settings(self):
        await self.do_say(json.dumps(self.settings))

    async def do_env(self, name):
        await self.do_say(os.environ.get(name, "unset"))

    async def do_begin(self, tool):
        await self.update("tool_call", toolCallId=tool, title=tool, kind="execute", status="in_progress")

    async def do_tool(self, tool):
        await self.do_begin(tool)
        output = [{"type": "content", "content": {"type": "text", "text": f"{tool} ran"}}]
        await self.update("tool_call_update", toolCallId=tool, status="completed", content=output)

    async def do_permit(self, tool):
        kinds = ["allow_always", "reject_always", "reject_once", "allow_once"]
        answer = await self.client.request_permission(
            session_id=self.session,
            tool_call=schema.ToolCallUpdate(tool_call_id=tool, title=tool),
            options=[schema.PermissionOption(option_id=kind, name=kind, kind=kind) for kind in kinds],
        )
        outcome = getattr(answer.outcome, "option_id", "cancelled")
        called(f"permission {outcome}")
        await self.do_say(outcome)

    async def do_write(self, name, *words):
        pathlib.Path(name).write_text(" ".join(words) + "\n")

    async def do_context(self, used, cost):
        cost = {"amount": float(cost), "currency": "USD"}
        await self.update("usage_update", used=int(used), size=100_000, cost=cost)

    async def do_tokens(self, read, written):
        read, written = int(read), int(written)
        self.response["usage"] = {"inputTokens": read, "outputTokens": written, "totalTokens": read + written}

    async def do_stop(self, reason):
        self.response["stop_reason"] = reason

    async def do_gate(self, name):
        called(f"gate {name}")
        while not (self.cancelled or os.path.exists(name)):
            await asyncio.sleep(0.02)

    async def do_alone(self):
        """Says whether every agent that ever ran here before has ended."""
        pids = {line.split()[0] for line in open("calls")} - {str(os.getpid())}
        await self.do_say("crowded" if any(os.path.exists(f"/proc/{pid}/cwd") for pid in pids) else "alone")

    async def do_novelty(self):
        update = {"sessionId": self.session, "update": {"sessionUpdate": "from_the_future"}}
        os.write(1, json.dumps({"jsonrpc": "2.0", "method": "session/update", "params": update}).encode() + b"\n")
        try:
            await self.client.read_text_file(session_id=self.session, path="/calls")
        except acp.RequestError as error:
            await self.do_say(str(error.code))

    async def do_crash(self):
        print("out of ideas", file=sys.stderr, flush=True)
        os._exit(3)


asyncio.run(acp.run_agent(Agent(), use_unstable_protocol=True))
while "stubborn" in TRAITS:
    time.sleep(1)
