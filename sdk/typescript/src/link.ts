// Calls to whichever server runs now. A wait or a stream goes on with the next one.

import { setTimeout as sleep } from "node:timers/promises";

import { ExeuntError } from "./error.js";
import { type Command, type Message, Server } from "./server.js";

/** The most items of a stream that are on their way to us, or unread. */
const WINDOW = 32;
const RESTART_PAUSE_MS = 50;
const CLOSED = { code: "link", message: "the client was closed" } as const;
/** The parameters that may be given as a {@link Ref}. */
const REFS = ["worker", "task", "dispatch", "continues", "name", "needs"];

/** A name, an id, or an earlier result that has one. */
export type Ref = string | { readonly id: string | null };

export interface Options {
  /** Cancels the call. That affects no worker, and a call that changes something still runs to its end. */
  abort?: AbortSignal;
}

type Kind = "command" | "query" | "wait" | "stream";
type Params = Options & Record<string, unknown>;

export class Link {
  #server?: Server;
  #starting?: Promise<Server>;
  #isClosed = false;

  constructor(private readonly command: Command) {}

  get serverPid(): number | undefined {
    return this.#server?.pid;
  }

  async call<T>(method: string, kind: Kind, params: Params): Promise<T> {
    for await (const result of this.stream<T>(method, kind, params)) return result;
    throw new ExeuntError({ code: "internal", message: `${method} gave no result` });
  }

  /** Gives a stream's items, or any other call's result. */
  async *stream<T>(method: string, kind: Kind, { abort, ...params }: Params): AsyncGenerator<T, void> {
    for (const name of REFS) params[name] = idOf(params[name]);
    const deadline = typeof params.timeout === "number" ? performance.now() + 1000 * params.timeout : undefined;
    if (kind === "stream") params.window = WINDOW;
    for (;;) {
      const server = await this.#connect();
      abort?.throwIfAborted();
      const inbox: (Message | undefined)[] = [];
      let wake = (): void => {};
      const onAbort = (): void => wake();
      const id = server.request(method, params, (message) => {
        inbox.push(message);
        wake();
      });
      let message: Message | undefined;
      try {
        abort?.addEventListener("abort", onAbort);
        for (;;) {
          if (inbox.length === 0 && !abort?.aborted) await new Promise<void>((resolve) => (wake = resolve));
          abort?.throwIfAborted();
          message = inbox.shift();
          if (!message?.params) break;
          Object.assign(params, message.params.resume);
          if ("item" in message.params) {
            yield message.params.item as T;
            server.notify("more", { id, items: 1 });
          }
        }
      } finally {
        abort?.removeEventListener("abort", onAbort);
        server.forget(id);
        if (!message || message.params) server.notify("cancel", { id });
      }
      if (message?.error) throw new ExeuntError(message.error.data ?? CLOSED);
      if (message) {
        if (kind !== "stream") yield message.result as T;
        return;
      }
      if (kind !== "wait" && kind !== "stream") {
        throw new ExeuntError({ code: "unconfirmed", message: `\`exeunt api\` ended during ${method}, which may or may not have been carried out` });
      }
      await sleep(RESTART_PAUSE_MS);
      if (deadline !== undefined) params.timeout = Math.max(0, deadline - performance.now()) / 1000;
    }
  }

  async close(): Promise<void> {
    this.#isClosed = true;
    await Promise.allSettled([this.#starting]);
    await this.#server?.close();
  }

  async #connect(): Promise<Server> {
    if (this.#isClosed) throw new ExeuntError(CLOSED);
    if (this.#server && !this.#server.hasEnded) return this.#server;
    this.#starting ??= Server.start(this.command)
      .then((server) => (this.#server = server))
      .finally(() => (this.#starting = undefined));
    return this.#starting;
  }
}

function idOf(ref: unknown): unknown {
  if (Array.isArray(ref)) return ref.map(idOf);
  return typeof ref === "object" && ref !== null && "id" in ref ? ref.id : ref;
}
