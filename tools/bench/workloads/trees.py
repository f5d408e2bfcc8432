"""Builds trees, dictionaries and strings."""

import json
from typing import Any


def make(depth: int) -> dict[str, Any]:
    if not depth:
        return {}
    return {"left": make(depth - 1), "right": make(depth - 1), "name": f"node {depth}"}


def count(tree: dict[str, Any]) -> int:
    return 1 + count(tree["left"]) + count(tree["right"]) if tree else 1


kept = make(16)
total = 0
for _ in range(60):
    total += count(make(12)) + count(json.loads(json.dumps(make(9))))
    total += len(" ".join(sorted(str(number * 7919 % 10007) for number in range(5000))).split())
print(total + count(kept))
