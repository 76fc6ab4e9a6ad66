"""Containers, shared file systems, other accounts and other systems, as far as this machine can play them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

import rlcli

REPOSITORY = str(Path(rlcli.__file__).parents[1])


def python(*arguments, cwd, **variables):
    """What a new interpreter prints. A variable given as None is unset."""
    environment = os.environ | {"PYTHONPATH": REPOSITORY} | variables
    environment = {name: str(value) for name, value in environment.items() if value is not None}
    done = subprocess.run(
        [sys.executable, *arguments], cwd=cwd, env=environment, text=True, capture_output=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.strip()


@pytest.fixture
def strangers_folder(tmp_path):
    """It has files named as libraries are. One that is imported leaves a mark."""
    (folder := tmp_path / "run").mkdir()
    for name in ("loky", "multiprocessing", "typer", "gc"):
        (folder / f"{name}.py").write_text(f"open({str(tmp_path / 'imported')!r}, 'w')")
    yield folder
    assert not (tmp_path / "imported").exists()


@pytest.mark.parametrize("flags", [[], ["-E"]])
def test_a_child_process_imports_nothing_from_the_working_directory(strangers_folder, tmp_path, flags):
    (tmp_path / "parent.py").write_text(f"""
import os, sys
sys.path.insert(0, {REPOSITORY!r})
from rlcli.processes import start_process
before = dict(os.environ)
start_process(lambda: print(os.getcwd(), os.environ.get("PYTHONSAFEPATH", ""))).join()
assert dict(os.environ) == before
""")
    assert python(*flags, tmp_path / "parent.py", cwd=strangers_folder) == str(strangers_folder)


def test_python_dash_m_imports_nothing_from_the_working_directory(strangers_folder):
    assert "train" in python("-m", "rlcli", "--help", cwd=strangers_folder)
