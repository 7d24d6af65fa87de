// One process of `exeunt api`, and the calls that it has in hand.

import { type ChildProcessByStdio, spawn } from "node:child_process";
import { existsSync } from "node:fs";
import type { Socket } from "node:net";
import type { Readable, Writable } from "node:stream";
import { fileURLToPath } from "node:url";

import { ExeuntError } from "./error.js";
import type { ErrorFacts } from "./types.js";

const MAX_REQUEST = 16 << 20;
/** Where the package carries the command, if it does. */
const CARRIED = fileURLToPath(new URL("../bin/exeunt", import.meta.url));

/** How the server is started. Its workers inherit its directory and its variables. */
export interface Command {
  /** The exeunt command. By default it is the package's own, or else the one on the PATH. */
  program?: string;
  cwd?: string;
  /** Variables to add to ours. */
  env?: Record<string, string>;
}

export interface Message {
  jsonrpc: string;
  id?: number;
  result?: unknown;
  error?: { message: string; data?: ErrorFacts };
  params?: { id: number; item?: unknown; resume: object };
}

/** Is given a call's progress and then its response, or `undefined` if the server has ended first. */
type Listener = (message: Message | undefined) => void;

export class Server {
  hasEnded = false;
  readonly #process: ChildProcessByStdio<Writable, Readable, null>;
  readonly #calls = new Map<number, Listener>();
  readonly #ended: Promise<void>;
  #lastId = 0;
  #refusal?: ErrorFacts;

  private constructor({ program, cwd, env }: Command) {
    program ??= existsSync(CARRIED) ? CARRIED : "exeunt";
    // In a session of its own, a Ctrl-C that is meant for this program does not end it.
    this.#process = spawn(program, ["api", "--json"], { cwd, env: { ...process.env, ...env }, stdio: ["pipe", "pipe", "inherit"], detached: true });
    this.#process.on("error", (why) => (this.#refusal = { code: "not_installed", message: `cannot start \`exeunt api\`: ${why.message}` }));
    // A write to a dead server fails, and its calls hear of the death below.
    this.#process.stdin.on("error", () => {});
    let partial = "";
    this.#process.stdout.setEncoding("utf8").on("data", (text: string) => {
      const lines = text.split("\n");
      lines[0] = partial + lines[0];
      partial = lines.pop() ?? "";
      for (const line of lines) this.#receive(JSON.parse(line) as Message | { error: ErrorFacts });
    });
    this.#ended = new Promise((resolve) =>
      this.#process.on("close", (code, signal) => {
        this.hasEnded = true;
        this.#refusal ??= { code: "link", message: `\`exeunt api\` ended with ${signal ?? `status ${code}`}` };
        this.#calls.forEach((listener) => listener(undefined));
        resolve();
      }),
    );
  }

  /** Returns once it has answered, so that a call which fails here was never sent. */
  static async start(command: Command): Promise<Server> {
    const server = new Server(command);
    await new Promise((resolve) => server.request("cancel", { id: 0 }, resolve));
    if (server.#refusal) throw new ExeuntError(server.#refusal);
    server.forget(server.#lastId);
    return server;
  }

  get pid(): number | undefined {
    return this.hasEnded ? undefined : this.#process.pid;
  }

  request(method: string, params: object, listener: Listener): number {
    const id = ++this.#lastId;
    this.#write({ id, method, params });
    this.#calls.set(id, listener);
    this.#keepProgramAlive(true);
    if (this.hasEnded) listener(undefined);
    return id;
  }

  notify(method: string, params: object): void {
    if (this.#process.stdin.writable) this.#write({ method, params });
  }

  forget(id: number): void {
    this.#calls.delete(id);
    this.#keepProgramAlive(this.#calls.size > 0 || this.#process.stdin.writableEnded);
  }

  /** It cancels the waits, and finishes the calls that change something. */
  close(): Promise<void> {
    this.#process.stdin.end();
    this.#keepProgramAlive(true);
    return this.#ended;
  }

  #keepProgramAlive(keeps: boolean): void {
    for (const handle of [this.#process, this.#process.stdout as Socket]) handle[keeps ? "ref" : "unref"]();
  }

  // The server could not say which request it had refused, so these are refused here.
  #write(message: object): void {
    const line = JSON.stringify({ jsonrpc: "2.0", ...message }, (key, value: unknown) => {
      if (!key.isWellFormed() || (typeof value === "string" && !value.isWellFormed())) {
        throw new ExeuntError({ code: "usage", message: "a string has half of a surrogate pair" });
      }
      return value;
    });
    if (Buffer.byteLength(line) > MAX_REQUEST) {
      throw new ExeuntError({ code: "over_limit", message: `a request holds at most ${MAX_REQUEST >> 20} MiB` });
    }
    this.#process.stdin.write(`${line}\n`);
  }

  #receive(message: Message | { error: ErrorFacts }): void {
    if ("jsonrpc" in message) this.#calls.get(message.params?.id ?? message.id ?? 0)?.(message);
    else this.#refusal = message.error;
  }
}
