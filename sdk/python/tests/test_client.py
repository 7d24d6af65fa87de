"""The SDK against the real command. The black-box suite runs each class in a home of its own."""

import asyncio
import os
import signal
import subprocess
import threading
import time
import unittest
from pathlib import Path

import exeunt

AGENT = ["python-acp", str(Path(__file__).parents[3] / "tests/tasks/agent.py")]


def gate(name):
    return f"until [ -e {os.path.abspath(name)} ]; do sleep .02; done"


def until(holds):
    deadline = time.monotonic() + 80
    while not holds():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Scenario(unittest.TestCase):
    def test_fan_out_with_a_question_a_failure_and_a_killed_server(self):
        subprocess.run("git init -q repo; git -C repo -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty", shell=True, check=True)
        with exeunt.Client(cwd="repo") as x:
            x.groups.set("agents", 2)
            jobs = {"asks": "permit edit; write made text; say done", "waits": f"gate {os.path.abspath('go')}; say done"}
            tasks = [x.tasks.spawn(p, command=AGENT, acp=True, approve="prompt", name=n, worktree=n, group="agents") for n, p in jobs.items()]
            tasks.append(x.tasks.spawn(command=["sh", "-c", f"{gate('go')}; exit 3"], name="fails"))

            [needy] = x.wait_needs_me()
            self.assertEqual((needy.name, needy.needs_me.reason), ("asks", "question"))
            x.tasks.answer(needy, "allow")
            finished = {}
            for task in x.as_completed(tasks):
                finished[task.name] = task
                if task.name == "asks":
                    os.kill(x.server_pid, signal.SIGKILL)
                    Path("go").touch()
            self.assertEqual({name: it.state for name, it in finished.items()}, {"asks": "succeeded", "waits": "succeeded", "fails": "failed"})
            self.assertIn("+text", finished["asks"].diff())
            self.assertEqual((finished["waits"].result, "+text" in finished["waits"].diff()), ("done", False))
            self.assertIn("3", finished["fails"].error)


class Streams(unittest.TestCase):
    def test_they_go_on_with_no_gap_and_no_repeat_whenever_the_server_dies(self):
        with exeunt.Client() as x:
            worker = x.run(["sh", "-c", "for n in $(seq 200); do echo $n; sleep .005; done; exit 7"], pipe=True)
            text = ""
            for count, piece in enumerate(x.logs(worker, follow=True)):
                text += piece.text
                if count % 20 == 0 and x.server_pid:
                    os.kill(x.server_pid, signal.SIGKILL)
            self.assertEqual(text, "".join(f"{n}\n" for n in range(1, 201)))
            self.assertEqual(x.wait(worker).exit.code, 7)

            events, seen = x.events(follow=True), []
            for event in events:
                seen.append(event.type)
                if len(seen) == 2:
                    os.kill(x.server_pid, signal.SIGKILL)
                    subprocess.run(["exeunt", "rm", worker.id], check=True, capture_output=True)
                if event.type == "removed":
                    break
            self.assertEqual(seen, ["started", "exited", "removed"])


class Errors(unittest.TestCase):
    def test_each_has_the_class_of_its_code(self):
        with exeunt.Client() as x:
            with self.assertRaises(exeunt.errors.NotFound) as raised:
                x.run(["no-such-program"])
            self.assertEqual((raised.exception.code, raised.exception.facts.errno_name), ("not_found", "ENOENT"))
            self.assertRaises(exeunt.errors.Usage, x.status, "no such name")
            self.assertRaises(exeunt.errors.OverLimit, x.send, "w", "x" * (17 << 20))
            nobody = x.status("nobody")
            self.assertEqual((nobody.verdict, nobody.reason, nobody.exit), ("unverifiable", "no_record", None))
        self.assertRaises(exeunt.errors.Link, x.ls)
        with exeunt.Client(program="no-such-program") as x:
            self.assertRaises(exeunt.errors.NotInstalled, x.ls)
        Path("bad").mkdir(0o700)
        Path("bad/config.toml").write_text("nonsense")
        with exeunt.Client(env={"EXEUNT_HOME": os.path.abspath("bad")}) as x:
            self.assertRaises(exeunt.errors.BadSettings, x.ls)


class Asyncio(unittest.IsolatedAsyncioTestCase):
    async def test_a_command_in_flight_is_unconfirmed_and_not_sent_again(self):
        async with exeunt.AsyncClient() as x:
            worker = await x.run(["sh", "-c", "trap 'echo asked' TERM; echo ready; while :; do sleep .02; done"], pipe=True)
            await x.wait(worker, text="ready")
            stop = asyncio.ensure_future(x.stop(worker, grace=600))
            await x.wait(worker, text="asked")
            os.kill(x.server_pid, signal.SIGKILL)
            with self.assertRaises(exeunt.errors.Unconfirmed):
                await stop
            await x.signal(worker, "KILL")
            self.assertEqual((await x.wait(worker)).exit.name, "SIGKILL")

    async def test_a_thousand_waits_take_no_thread_each_and_a_cancel_no_worker(self):
        async with exeunt.AsyncClient() as x:
            worker = await x.run(["sh", "-c", f"{gate('many')}; exit 4"], labels={"items": "a"})
            waits = [asyncio.ensure_future(x.wait(worker)) for _ in range(1001)]
            descriptors = Path(f"/proc/{x.server_pid}/fd")
            await asyncio.to_thread(until, lambda: len(list(descriptors.iterdir())) > 1000)
            self.assertLess(threading.active_count() + len(list(Path(f"/proc/{x.server_pid}/task").iterdir())), 100)
            waits.pop().cancel()
            self.assertEqual((await x.status(worker)).labels, {"items": "a"})
            Path("many").touch()
            self.assertEqual({it.exit.code for it in await asyncio.gather(*waits)}, {4})
