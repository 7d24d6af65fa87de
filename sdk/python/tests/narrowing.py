"""For the type checker alone. Under --strict, an `ignore` with no error to ignore is an error."""

import exeunt


def code_of(x: exeunt.Client) -> int | None:
    x.run("make test")  # type: ignore[arg-type]
    worker = x.wait(x.run(["make", "test"]))
    print(worker.exit)  # type: ignore[union-attr]
    if worker.verdict == "exited" and worker.exit.kind == "code":
        return worker.exit.code
    return None
