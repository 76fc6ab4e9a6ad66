"""Format 1: the header, the loop and the environments."""

from typing import Any

import numpy as np

from rlcli.config import secrets
from rlcli.state import State

_NOT_STOPPED: State = {"reason": None, "pace": [], "next_share": 0.0, "best": None, "since_best": 0}


def migrate(header: dict[str, Any], state: State) -> None:
    """It acted greedily, knew nothing of its task's files, and kept only its environments' episodes."""
    config = header["config"]
    config["env"] = secrets.hidden(config["env"])
    config["eval"] |= {"actions": "auto", "env": None}
    config["start_from"] = None
    config["stop"] = dict.fromkeys(("seconds", "return", "patience", "pace"))
    header |= {"actions": "greedy", "horizon": config["steps"], "longest_episode": 0, "task_files": {}}
    for evaluation in (header.get("evaluation"), state.get("progress", {}).get("scores")):
        if evaluation:
            cap = None if config["env"]["max_episode_steps"] else config["eval"]["max_steps"]
            evaluation |= {"actions": "greedy", "cap": cap}
    if "learning" in state:
        longest = max((length for _, length in state["progress"]["recent"]), default=0)
        state["progress"] |= {"longest": longest, "owes_evaluation": False}
        state["learning"].setdefault("warming_up", False)
        state["stopping"] = dict(_NOT_STOPPED)
        state["envs"] |= {"generators": None, "masks": np.zeros(0, bool)}
        for episode in state["envs"]["episodes"]:
            episode["snapshot"] = None
