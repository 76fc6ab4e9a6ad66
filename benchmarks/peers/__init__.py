"""The other libraries' sides of the benchmarks. Each runs in its own virtual environment.

A `run_*` module takes a workload's rlcli config as JSON and trains with the same settings, with no
evaluation and no logging. Its last line of output holds the library's own counts of steps and updates.
"""

import json
import sys
from collections.abc import Callable
from typing import Any

Config = dict[str, Any]


def serve(train: Callable[[Config], tuple[int, int]]) -> None:
    steps, updates = train(json.loads(sys.argv[1]))
    print(json.dumps({"steps": int(steps), "updates": int(updates)}))
