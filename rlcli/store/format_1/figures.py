"""What a run of format 1 would have recorded in the present format."""

from contextlib import suppress

from rlcli.errors import InputError
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder, RunRecord


def compiling_on_the_clock(record: RunRecord) -> float:
    """The seconds of compiling that the run's logged times include."""
    return record.compile_seconds if record.format == 1 else 0.0


def auto_eval_every(steps: int) -> int:
    """What format 1 stored in place of `eval.every: auto`."""
    return max(10_000, steps // 10)


def with_cap(folder: RunFolder, record: RunRecord) -> RunRecord:
    """Format 1 kept evaluation's cap, and the episodes that reached it, only in the checkpoint."""
    if record.format == 1 and record.cap is None:
        with suppress(InputError, LookupError, TypeError):
            evaluation = checkpoints.load(folder.final_checkpoint).header["evaluation"]
            cap = folder.config()["eval"]["max_steps"]
            return record.model_copy(update={"cap": int(cap), "capped": int(evaluation["capped"])})
    return record
