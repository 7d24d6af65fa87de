import type { Link, Options } from "./link.js";
import type { DiffReport, TaskReport } from "./types.js";

/** A task as it was when a call gave it, with the calls that most often follow. */
export interface Task extends TaskReport {
  /** Gives it once it has finished, or with `timed_out`. */
  wait(options?: Options & { timeout?: number }): Promise<Task>;
  /** Its worktree against its base. */
  diff(options?: Options & { stat?: boolean }): Promise<string>;
}

export function asTask(link: Link, report: TaskReport): Task {
  const methods: Omit<Task, keyof TaskReport> = {
    wait: async (options) => asTask(link, await link.call("task.wait", "wait", { ...options, task: report.id })),
    diff: async (options) => (await link.call<DiffReport>("diff", "query", { ...options, name: report.id })).text,
  };
  return Object.assign(Object.create(methods) as typeof methods, report);
}
