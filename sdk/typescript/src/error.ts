import type { ErrorCode, ErrorFacts } from "./types.js";

/** A call has failed. */
export class ExeuntError<Code extends ErrorCode = ErrorCode> extends Error {
  override readonly name = "ExeuntError";
  readonly code: Code;

  constructor(readonly facts: ErrorFacts & { code: Code }) {
    super(facts.message);
    this.code = facts.code;
  }
}

/** Whether it is an error with that code. */
export function isError<Code extends ErrorCode>(error: unknown, code: Code): error is ExeuntError<Code> {
  return error instanceof ExeuntError && error.code === code;
}
