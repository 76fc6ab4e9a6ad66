"""Copies of an environment in processes of their own, for those that are slow or share a simulator."""

import multiprocessing
import numbers
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from loky.backend.reduction import dumps, loads

from rlcli.envs import masks
from rlcli.envs.resumable import ResumableEnvironments
from rlcli.envs.seeding import GlobalGenerators, seed_global_generators
from rlcli.envs.snapshots import Snapshots
from rlcli.errors import InputError, JobError
from rlcli.processes import start_process
from rlcli.signals import stop_signals
from rlcli.spaces import Transition
from rlcli.state import State


class EnvironmentFailure(Exception):
    """An exception in another process, with its traceback as the message."""


def _sendable(result: Any) -> Any:
    """What `reset` or `step` returned, with the part of `info` that training can read."""
    *rest, info = result
    plain = numbers.Real | np.bool_ | np.ndarray
    return *rest, {k: v for k, v in info.items() if k in (masks.KEY, masks.FOUND) or isinstance(v, plain)}


class _Host:
    """The calls that a process answers."""

    def start(self, make: bytes, seed: int) -> None:
        self.env: gym.Env = loads(make)()
        seed_global_generators(seed)

    def reset(self, seed: int) -> Any:
        return _sendable(self.env.reset(seed=seed))

    def step(self, action: Any) -> Any:
        return _sendable(self.env.step(action))

    def keep_snapshots(self) -> None:
        self._snapshots = Snapshots(self.env)

    def take(self) -> State:
        return self._snapshots.take() | {"generators": GlobalGenerators().state()}

    def put_back(self, stored: State) -> Any:
        if "generators" in stored:  # not if the run began without subprocesses
            GlobalGenerators().restore(stored["generators"])
        return self._snapshots.put_back(stored)


def _serve(pipe: Any) -> None:
    for stop in stop_signals():  # the trainer saves first, and then closes the pipe
        signal.signal(stop, signal.SIG_IGN)
    host = _Host()
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            try:
                pipe.send((getattr(host, method)(*arguments), None))
            except Exception:
                pipe.send((None, traceback.format_exc()))
    if hasattr(host, "env"):
        host.env.close()


class RemoteEnv:
    def __init__(self, make: Callable[[], gym.Env], seed: int) -> None:
        """It returns at once, so that all the copies start up together. `seed` is for global generators."""
        try:
            pickled = bytes(dumps(make))
        except Exception as error:
            raise InputError(f"The environment cannot be sent to another process: {error}.") from None
        self._pipe, theirs = multiprocessing.Pipe()
        self._process = start_process(_serve, theirs, daemon=True)
        theirs.close()
        self.begin("start", pickled, seed)
        self._starting = True

    def begin(self, method: str, *arguments: Any) -> None:
        with suppress(ConnectionError):  # `finish` reports it
            self._pipe.send((method, arguments))

    def finish(self, _action: Any = None) -> Any:
        """The result of the call that was begun."""
        try:
            result, failure = self._pipe.recv()
        except (EOFError, ConnectionError):
            self._process.join(1)
            raise JobError(
                f"an environment's process died with exit status {self._process.exitcode}"
            ) from None
        if failure:
            raise EnvironmentFailure(f"in an environment's process:\n{failure}")
        return result

    def call(self, method: str, *arguments: Any) -> Any:
        if self._starting:
            self._starting = False
            self.finish()
        self.begin(method, *arguments)
        return self.finish()

    def reset(self, *, seed: int) -> Any:
        return self.call("reset", seed)

    def step(self, action: Any) -> Any:
        return self.call("step", action)

    def take(self) -> Any:
        return self.call("take")

    def put_back(self, stored: State) -> Any:
        return self.call("put_back", stored)

    def close(self) -> None:
        self._pipe.close()
        self._process.join(5)
        if self._process.is_alive():
            psutil.Process(self._process.pid).kill()


class RemoteEnvironments(ResumableEnvironments):
    """Every copy is sent its action before any is waited for."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        for copy in self.copies:
            copy.step = copy.env.finish

    def step(self, actions: np.ndarray) -> Transition:
        for copy, row in zip(self.copies, actions.tolist(), strict=True):
            copy.env.begin("step", self._decode(row))
        return super().step(actions)

    def _snapshots_of(self, env: RemoteEnv, large: dict[int, str]) -> RemoteEnv:
        env.call("keep_snapshots")
        return env
