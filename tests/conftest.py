import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from importlib.util import find_spec

import pytest
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("quick")


@dataclass
class Outcome:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))  # where trust is remembered
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def as_another_user(tmp_path_factory, monkeypatch):
    """Call it to forget what has been trained with."""
    return lambda: monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path_factory.mktemp("data")))


@pytest.fixture
def cli():
    """Runs the real command in a new process, and checks its exit status."""

    def run(*words, status=0, **options):
        env = os.environ | {"COLUMNS": "120"} | options.pop("env", {})
        command = [sys.executable, "-m", "rlcli", *map(str, words)]
        done = subprocess.run(command, capture_output=True, text=True, env=env, timeout=300, **options)
        assert done.returncode == status, done.stderr
        return Outcome(done.returncode, done.stdout, done.stderr)

    return run


def pytest_runtest_setup(item):
    if item.get_closest_marker("cuda"):
        import torch

        if not torch.cuda.is_available():
            pytest.skip("no CUDA device")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call():
    """Some extras have no wheels for the newest Python or for ARM. A test that trips over one is skipped."""
    try:
        return (yield)
    except Exception as error:
        for extra, module in {"atari": "ale_py", "box2d": "Box2D", "onnx": "onnxruntime"}.items():
            if not find_spec(module) and re.search(
                f"the '{extra}' extra|No module named '{module[:4]}", str(error)
            ):
                pytest.skip(f"the {extra} extra is not installed")
        raise
