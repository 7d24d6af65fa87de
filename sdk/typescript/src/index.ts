// Runs commands and agents that outlive their client, and says truthfully how each ended. Start at `Client`.

import { Link, type Options, type Ref } from "./link.js";
import { Methods } from "./methods.js";
import type { Command } from "./server.js";
import type { Task } from "./task.js";

export { ExeuntError, isError } from "./error.js";
export type { Command, Options, Ref, Task };
export type * from "./types.js";

/** A client of `exeunt api`. Closing it affects no worker and no task, and an idle one keeps no program from ending. */
export class Client extends Methods {
  constructor(command: Command = {}) {
    super(new Link(command));
  }

  /** That of `exeunt api`, if one runs now. */
  get serverPid(): number | undefined {
    return this.link.serverPid;
  }

  /** Gives each task as it finishes. */
  async *asCompleted(tasks: Iterable<Ref>, options: Options = {}): AsyncGenerator<Task, void> {
    const left = new AbortController();
    const signal = AbortSignal.any([left.signal, ...(options.abort ? [options.abort] : [])]);
    const finished: Promise<Task>[] = [];
    let wake = (): void => {};
    const waits = Array.from(tasks, (task) => {
      // A signal of its own for each wait, since Node warns of many listeners on one.
      const wait = this.tasks.wait(task, { abort: AbortSignal.any([signal]) });
      const settle = (): void => {
        finished.push(wait);
        wake();
      };
      return wait.then(settle, settle);
    });
    try {
      for (let next = 0; next < waits.length; next++) {
        let wait;
        while ((wait = finished[next]) === undefined) await new Promise<void>((resolve) => (wake = resolve));
        yield await wait;
      }
    } finally {
      left.abort();
    }
  }

  close(): Promise<void> {
    return this.link.close();
  }

  [Symbol.asyncDispose](): Promise<void> {
    return this.close();
  }
}
