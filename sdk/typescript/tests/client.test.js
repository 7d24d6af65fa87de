// The SDK against the real command. The black-box suite runs this in a home of its own.

import assert from "node:assert/strict";
import { execSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { resolve } from "node:path";
import process from "node:process";
import { test } from "node:test";

import { Client, isError } from "exeunt";

const AGENT = ["python-acp", resolve(import.meta.dirname, "../../../tests/tasks/agent.py")];
const fails = (call, code) => assert.rejects(call, (error) => isError(error, code) || assert.fail(error));

test("fan out, with a question, a failure and a killed server", async () => {
  execSync("git init -q repo; git -C repo -c user.name=a -c user.email=a@example.com commit -qm. --allow-empty");
  const x = new Client({ cwd: "repo" });
  await x.groups.set("agents", 2);
  const jobs = { asks: "permit edit; write made text; say done", waits: `gate ${resolve("go")}; say done` };
  const tasks = [];
  for (const [name, prompt] of Object.entries(jobs)) {
    tasks.push(await x.tasks.spawn(prompt, { command: AGENT, acp: true, approve: "prompt", name, worktree: name, group: "agents" }));
  }
  const script = `until [ -e ${resolve("go")} ]; do sleep .02; done; exit 3`;
  tasks.push(await x.tasks.spawn(undefined, { command: ["sh", "-c", script], name: "fails" }));

  const [needy] = await x.waitNeedsMe();
  assert.deepEqual([needy.name, needy.needs_me.reason], ["asks", "question"]);
  await x.tasks.answer(needy, "allow");
  const finished = {};
  for await (const task of x.asCompleted(tasks)) {
    finished[task.name] = task;
    if (task.name === "asks") {
      process.kill(x.serverPid, "SIGKILL");
      writeFileSync("go", "");
    }
  }
  assert.deepEqual(["asks", "waits", "fails"].map((name) => finished[name].state), ["succeeded", "succeeded", "failed"]);
  assert.match(await finished.asks.diff(), /\+text/);
  assert.equal(finished.waits.result, "done");
  await x.close();
});

test("a stream goes on with no gap and no repeat whenever the server dies", async () => {
  const x = new Client();
  const worker = await x.run(["sh", "-c", "for n in $(seq 200); do echo $n; sleep .005; done; exit 7"], { pipe: true });
  let [text, count] = ["", 0];
  for await (const piece of x.logs(worker, { follow: true })) {
    text += piece.text;
    if (count++ % 20 === 0 && x.serverPid) process.kill(x.serverPid, "SIGKILL");
  }
  assert.equal(text, Array.from({ length: 200 }, (_, at) => `${at + 1}\n`).join(""));
  assert.equal((await x.wait(worker)).exit.code, 7);
  // It is not closed, and must not keep this program from ending.
});

test("a command in flight is unconfirmed, and a cancel affects no worker", async () => {
  const x = new Client();
  const worker = await x.run(["sh", "-c", "trap 'echo asked' TERM; echo ready; while :; do sleep .02; done"], { pipe: true });
  await x.wait(worker, { text: "ready" });
  const cancel = new globalThis.AbortController();
  const wait = x.wait(worker, { abort: cancel.signal });
  assert.equal((await x.status(worker)).verdict, "live");
  cancel.abort();
  await assert.rejects(wait, { name: "AbortError" });

  const stop = fails(x.stop(worker, { grace: 600 }), "unconfirmed");
  await x.wait(worker, { text: "asked" });
  process.kill(x.serverPid, "SIGKILL");
  await stop;
  await x.signal(worker, "KILL");
  assert.equal((await x.wait(worker)).exit.name, "SIGKILL");
  await x.close();
});

test("each error has its code", async () => {
  const x = new Client();
  await fails(x.run(["no-such-program"]), "not_found");
  await fails(x.send("w", "x".repeat(17 << 20)), "over_limit");
  await fails(x.send("w", "\ud800"), "usage");
  assert.equal((await x.status("nobody")).reason, "no_record");
  await x.close();
  await fails(x.ls(), "link");
  await fails(new Client({ program: "no-such-program" }).ls(), "not_installed");
});
