"""A copy of an environment in a process of its own, for environments whose steps are slow."""

import numbers
import signal
import traceback
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import gymnasium as gym
import numpy as np
import psutil
from loky.backend import get_context
from loky.backend.reduction import dumps, loads

from rlcli.errors import JobError
from rlcli.signals import stop_signals


class EnvironmentFailure(Exception):
    """An exception in another process, with its traceback as the message."""


def _numbers_in(info: dict[str, Any]) -> dict[str, Any]:
    """The part of `info` that training can read. The rest may be impossible to send."""
    plain = numbers.Real | np.bool_ | np.ndarray
    return {key: value for key, value in info.items() if key == "action_mask" or isinstance(value, plain)}


def _serve(pipe: Any, make: bytes) -> None:
    for stop in stop_signals():  # the trainer saves first, and then closes the pipe
        signal.signal(stop, signal.SIG_IGN)
    env = None
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments, keywords = pipe.recv()
            try:
                if env is None:
                    env = loads(make)()
                result = getattr(env, method)(*arguments, **keywords) if method else None
                pipe.send((result and (*result[:-1], _numbers_in(result[-1])), None))
            except Exception:
                pipe.send((None, traceback.format_exc()))
    if env is not None:
        env.close()


class RemoteEnv:
    def __init__(self, make: Callable[[], gym.Env]) -> None:
        context = get_context("loky")  # unlike spawn, it does not run the caller's script again
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, dumps(make)), daemon=True)
        self._process.start()
        theirs.close()
        self.begin("")  # only makes the environment, so that all the copies start up at once
        self._starting = True

    def begin(self, method: str, *arguments: Any, **keywords: Any) -> None:
        with suppress(ConnectionError):  # `finish` reports it
            self._pipe.send((method, arguments, keywords))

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

    def reset(self, *, seed: int) -> Any:
        if self._starting:
            self._starting = False
            self.finish()
        self.begin("reset", seed=seed)
        return self.finish()

    def step(self, action: Any) -> Any:
        self.begin("step", action)
        return self.finish()

    def close(self) -> None:
        self._pipe.close()
        self._process.join(5)
        if self._process.is_alive():
            psutil.Process(self._process.pid).kill()
