// Every tool of `exeunt mcp`, through the official TypeScript client.

import assert from "node:assert/strict";
import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { resolve } from "node:path";
import process from "node:process";
import { test } from "node:test";
import { setTimeout as sleep } from "node:timers/promises";

import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";

async function connect() {
  const transport = new StdioClientTransport({ command: "exeunt", args: ["mcp"], env: process.env });
  const client = new Client({ name: "test", version: "1" });
  await client.connect(transport);
  const call = async (name, args = {}) => {
    const result = await client.callTool({ name, arguments: args });
    assert.ok(!result.isError, JSON.stringify(result));
    return result.structuredContent;
  };
  return { client, call, pid: transport.pid };
}

test("every tool, with the server killed in the middle of a call", async () => {
  const agent = resolve(import.meta.dirname, "../../../tests/tasks/agent.py");
  mkdirSync(process.env.EXEUNT_HOME, { mode: 0o700 });
  writeFileSync(`${process.env.EXEUNT_HOME}/config.toml`, `[agents.fake]\nacp = ["python-acp", "${agent}", "resume"]\n`);
  const job = { command: ["sh", "-c", "echo >> ran; until [ -e go ]; do sleep .02; done; echo done; exit 7"], key: "k" };
  const first = await connect();
  const cut = assert.rejects(first.call("run", job), /closed/i);
  while (!existsSync("ran")) await sleep(20);
  process.kill(first.pid, "SIGKILL");
  await cut;

  writeFileSync("go", "");
  const { client, call } = await connect();
  assert.equal((await client.listTools()).tools.length, 10);
  const ran = await call("run", job);
  assert.deepEqual([ran.exit.code, ran.output, readFileSync("ran", "utf8")], [7, "done\n", "\n"]);
  assert.equal((await call("read", { worker: ran.id, offset: 2 })).output, "ne\n");

  const repl = await call("run", { command: ["sh", "-c", "while read a; do echo $((a * 7)); done"], pty: true, wait_seconds: 0 });
  assert.equal((await call("send", { worker: repl.id, text: "6", until: "^42$" })).output, "6\n42\n");
  assert.equal((await call("list")).rows.length, 2);
  assert.equal((await call("stop", { worker: repl.id })).verdict, "exited");
  assert.equal((await call("wait", { workers: [repl.id] })).timed_out, false);

  const task = await call("task_start", { agent: "fake", prompt: "permit edit; say done" });
  await call("task_answer", { task: task.id, question: task.questions[0].id, decision: "allow" });
  assert.match((await call("task_result", { task: task.id })).result, /done$/);
  assert.equal((await call("task_send", { task: task.id, text: "say again" })).result, "again");
  await client.close();
});
