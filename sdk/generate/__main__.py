"""Run it in sdk/ as `python3 -m generate`. With --check it writes nothing, and fails if a file is stale."""

import json
import sys
from pathlib import Path

from . import python, typescript
from .model import Api

SDK = Path(__file__).resolve().parent.parent


def main() -> int:
    api = Api(json.loads((SDK.parent / "docs/openrpc.json").read_text(encoding="utf-8")))
    files = {**python.files(api), **typescript.files(api)}
    stale = [name for name, text in files.items() if not (SDK / name).exists() or (SDK / name).read_bytes() != text.encode()]
    if "--check" in sys.argv and stale:
        print(f"stale: {', '.join(stale)}; run `python3 -m generate` in sdk/", file=sys.stderr)
        return 1
    for name in stale:
        (SDK / name).write_bytes(files[name].encode())
    return 0


sys.exit(main())
