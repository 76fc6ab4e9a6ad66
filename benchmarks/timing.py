"""The processes that the speed benchmark times, and the timing of one. Linux only."""

import json
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from peers import Config
from venvs import HERE, INSTALLS, peer_python

# On one core, further threads only get in each other's way. rlcli is left to choose its own.
ONE_THREAD = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "JAX_PLATFORMS": "cpu",
    "JAX_CPU_ENABLE_ASYNC_DISPATCH": "false",
}


class RunFailedError(Exception):
    """A timed process ended with an error."""


@dataclass(frozen=True)
class Run:
    """`program` is rlcli, a peer, floor, or python with `arguments`. `cores=None` pins nothing."""

    program: str
    config_file: Path | None = None
    steps: int | None = None
    arguments: tuple[str, ...] = ()
    device: str = "cpu"
    cores: int | None = 1
    empty_cache: bool = False

    @property
    def is_peer(self) -> bool:
        return self.program in INSTALLS

    def config(self) -> Config:
        config = yaml.safe_load(self.config_file.read_text())
        return config | ({"steps": self.steps} if self.steps else {})

    def burst(self) -> tuple[int, int]:
        """The steps and the updates of one rollout or burst: a library may round up by that much."""
        config = self.config()
        agent = config["agent"]
        if "rollout_steps" not in agent:
            return agent.get("train_every", 1), agent.get("updates", 1)
        steps = agent["rollout_steps"] * config["env"]["num_envs"]
        return steps, agent.get("epochs", 1) * steps // agent.get("batch_size", steps)

    def command(self, seed: int, scratch: Path, peers_dir: Path) -> list[str]:
        if self.program == "python":
            return [sys.executable, *self.arguments]
        settings = {"seed": seed, "device": self.device} | ({"steps": self.steps} if self.steps else {})
        if self.program == "rlcli":
            overrides = [f"{key}={value}" for key, value in settings.items()]
            train = [sys.executable, "-m", "rlcli", "train", str(self.config_file)]
            return [*train, *overrides, *self.arguments, "--json", "--out", str(scratch / "run")]
        config = json.dumps(self.config() | settings)
        if self.program == "floor":
            return [sys.executable, "-m", "floor", config]
        return [peer_python(self.program, peers_dir), "-m", f"peers.run_{self.program}", config]

    def measure(self, seed: int, peers_dir: Path) -> dict[str, Any]:
        """The wall time and peak memory of the whole process, with the numbers that it printed."""
        cores = sorted(os.sched_getaffinity(0), reverse=True)[: self.cores]
        if self.cores and len(cores) < self.cores:
            raise RunFailedError(f"needs {self.cores} cores")
        with tempfile.TemporaryDirectory() as folder:
            scratch = Path(folder)
            variables = dict(os.environ)
            variables.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package does not parse its source
            if self.cores == 1 and (self.is_peer or self.program == "floor"):
                variables |= ONE_THREAD
            if self.empty_cache:
                variables["NUMBA_CACHE_DIR"] = str(scratch / "numba")
            timing, output = time_process(self.command(seed, scratch, peers_dir), variables, cores)
        printed = {} if self.program == "python" else json.loads(output.splitlines()[-1])
        return {key: value for key, value in printed.items() if isinstance(value, int | float)} | timing


def time_process(command: list[str], variables: dict[str, str], cores: list[int]) -> tuple[dict, str]:
    with tempfile.TemporaryFile("w+") as output, tempfile.TemporaryFile("w+") as errors:
        start = time.perf_counter()
        process = subprocess.Popen(
            command,
            cwd=HERE,
            env=variables,
            stdout=output,
            stderr=errors,
            preexec_fn=lambda: os.sched_setaffinity(0, cores),
        )
        try:
            _, status, usage = os.wait4(process.pid, 0)
        except KeyboardInterrupt:
            process.kill()
            raise
        wall = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            raise RunFailedError(f"exit status {process.returncode}\n{errors.read()[-2000:]}")
        cpu = usage.ru_utime + usage.ru_stime
        return {"wall": wall, "cpu": cpu, "peak_mb": usage.ru_maxrss / 1024}, output.read()
