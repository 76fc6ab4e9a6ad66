"""What training returns."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from rlcli.errors import InputError, JobError
from rlcli.store.folder import RunFolder
from rlcli.store.retention import find_policy


@dataclass(frozen=True)
class Result:
    """A run as it stands. It can be passed wherever a run's path can."""

    run: Path
    checkpoint: Path | None
    status: str
    steps: int
    updates: int
    seconds: float
    compile_seconds: float
    device: str
    engine: str
    mean_return: float | None  # of the final policy; None until the run has finished
    value_error: float | None
    threshold: float | None
    error: str | None
    stopped_by: str | None  # steps, seconds, return or patience
    actions: str  # greedy or sampled
    random_return: float | None  # on the same episodes as `mean_return`
    train_return: float | None  # with eval.env: the final policy on the training environment
    diagnosis: list[str]  # empty if all is well

    @classmethod
    def read(cls, folder: RunFolder) -> Self:
        try:
            checkpoint = find_policy(folder.path)
        except InputError:
            checkpoint = None
        return cls(
            folder.path, checkpoint, **folder.record().model_dump(include=set(cls.__dataclass_fields__))
        )

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"run": str(self.run), "checkpoint": self.checkpoint and str(self.checkpoint)}

    def __fspath__(self) -> str:
        return str(self.run)


class RunFailed(JobError):
    """Training stopped on an error. `result` says how far it got."""

    result: Result | None = None


class Stopped(KeyboardInterrupt):
    """A signal stopped the run, which was saved first."""

    def __init__(self, result: Any, signal: int) -> None:
        super().__init__(result, signal)
        self.result, self.signal = result, signal

    def __str__(self) -> str:
        return f"stopped and saved; continue with rlcli.resume({str(self.result.run)!r})"
