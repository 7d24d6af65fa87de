"""Every tool of `exeunt mcp`, through the official Python client."""

import asyncio
import os
import signal
import subprocess
import unittest
from pathlib import Path

import mcp

AGENT = str(Path(__file__).parents[3] / "tests/tasks/agent.py")


def client(mode, *options, cwd="."):
    command = ["-c", 'echo $$ > "$HOME/server"; exec exeunt mcp "$@"', "sh", *options]
    return mcp.Client(mcp.StdioServerParameters(command="sh", args=command, env=dict(os.environ), cwd=cwd), mode=mode)


class Tools(unittest.IsolatedAsyncioTestCase):
    async def test_under_the_current_revision(self):
        await self.drive("auto", "new")

    async def test_under_an_older_one(self):
        await self.drive("legacy", "old")

    async def call(self, session, tool, **arguments):
        result = await session.call_tool(tool, arguments)
        self.assertFalse(result.is_error, result)
        return result.structured_content

    async def drive(self, mode, name):
        state = Path(os.environ["EXEUNT_HOME"])
        state.mkdir(0o700, exist_ok=True)
        (state / "config.toml").write_text(f'[agents.fake]\nacp = ["python-acp", "{AGENT}", "resume"]\n')
        subprocess.run(f"git init -q {name}; git -C {name} -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty", shell=True, check=True)
        job = {"command": ["sh", "-c", "echo >> ran; until [ -e go ]; do sleep .02; done; seq 5000; exit 7"], "key": name, "cwd": name}

        async with client(mode) as session:
            self.assertEqual(session.protocol_version >= "2026-07-28", mode == "auto")
            call = asyncio.ensure_future(session.call_tool("run", job))
            while not Path(name, "ran").exists():
                await asyncio.sleep(0.02)
            os.kill(int(Path("server").read_text()), signal.SIGKILL)
            with self.assertRaises(mcp.MCPError):
                await call

        Path(name, "go").touch()
        async with client(mode) as session:
            tools = {it.name: it for it in (await session.list_tools()).tools}
            self.assertEqual({name for name, it in tools.items() if it.annotations.read_only_hint}, {"read", "wait", "list", "task_result"})
            self.assertEqual(len(tools), 10)

            ran = await self.call(session, "run", **job)
            self.assertEqual((ran["exit"]["code"], Path(name, "ran").read_text()), (7, "\n"))
            self.assertLessEqual(len(ran["output"]), 8192)
            earlier = await self.call(session, "read", worker=ran["id"], offset=0, max_bytes=ran["omitted"]["end"])
            self.assertEqual(earlier["output"] + ran["output"], "".join(f"{n}\n" for n in range(1, 5001)))

            repl = await self.call(session, "run", command=["sh", "-c", "while read a; do echo $((a * 7)); done"], pty=True, wait_seconds=0)
            sent = await self.call(session, "send", worker=repl["id"], text="6", until="^42$")
            self.assertEqual((sent["outcome"], sent["output"]), ("matched", "6\n42\n"))
            self.assertEqual((await self.call(session, "read", worker=repl["id"], screen=True))["screen"], "6\n42\n")
            self.assertTrue((await self.call(session, "wait", workers=[repl["id"]], wait_seconds=0.1))["timed_out"])
            self.assertIn(repl["id"], [row["id"] for row in (await self.call(session, "list"))["rows"]])
            self.assertEqual((await self.call(session, "stop", worker=repl["id"]))["verdict"], "exited")

            task = await self.call(session, "task_start", agent="fake", prompt="permit edit; write made text; say done", cwd=name, worktree="w")
            self.assertFalse((await self.call(session, "wait", tasks=[task["id"]]))["timed_out"])
            await self.call(session, "task_answer", task=task["id"], question=task["questions"][0]["id"], decision="allow")
            done = await self.call(session, "task_result", task=task["id"])
            self.assertEqual(done["state"], "succeeded")
            self.assertTrue(done["result"].endswith("done") and "made" in done["diff_stat"], done)
            self.assertEqual((await self.call(session, "task_send", task=task["id"], text="say again"))["result"], "again")
