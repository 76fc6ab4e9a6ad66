"""Containers, shared file systems, other accounts and other systems, as far as this machine can play them."""

import errno
import os
import socket
import subprocess
import sys
import time
from contextlib import nullcontext
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures.many import TINY, wait_for
from threadpoolctl import ThreadpoolController

import rlcli
from rlcli.config.sources import draft_from
from rlcli.engines.backend import Backend, allotted
from rlcli.processes import SHORT_SPINS
from rlcli.store.files import write_text
from rlcli.store.folder import RunFolder
from rlcli.store.locks import locked
from rlcli.training.run import Run

posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX's owners and locks")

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


def test_importing_and_training_leave_the_hosts_variables_alone(tmp_path):
    script = f"""
import os
before = dict(os.environ)
import rlcli
rlcli.train({TINY!r})
print(*(name for name in os.environ if name not in before), "torch" in __import__("sys").modules)
"""
    assert python("-c", script, cwd=tmp_path, **dict.fromkeys(SHORT_SPINS)) == "False"


def test_the_torch_engine_loads_neither_the_compiled_one_nor_scipy_and_each_blas_is_limited(tmp_path):
    script = """
import sys
from threadpoolctl import threadpool_info
from rlcli.engines.backend import Backend
for engine in ("torch", "compiled"):
    with Backend(engine, "cpu", 1, "").limited_threads():
        counts = {pool["num_threads"] for pool in threadpool_info()  if pool["user_api"] == "blas"}
        print(counts, "scipy" in sys.modules, "rlcli.engines.compiled" in sys.modules)
"""
    said = python("-c", script, cwd=tmp_path, OMP_NUM_THREADS=None, OPENBLAS_NUM_THREADS=2)
    assert said.splitlines() == ["{1} False False", "{1} True True"]


@pytest.fixture
def compilations(tmp_path):
    """Runs a rule and a kernel in a new process, and tells whether it had to compile."""
    (package := tmp_path / "package").mkdir()
    (package / "sums.py").write_text("""
import numpy as np
from rlcli.compiling import kernel, rule, timing_compilation

@rule
def doubled(x):
    return x + x

@kernel
def first(x):
    return x[0]

with timing_compilation(lambda _: None) as clock:
    assert first(doubled(np.ones(2))) == 2
print(clock.seconds > 0)
""")
    (tmp_path / "temporary").mkdir()
    unset = dict.fromkeys(["NUMBA_CACHE_DIR", "XDG_CACHE_HOME"])
    return lambda **variables: python(package / "sums.py", cwd=tmp_path, **unset, **variables) == "True"


@pytest.fixture
def container(tmp_path, compilations):
    """The variables of a machine where neither the package nor the home can take a cache, even from root."""
    (blocked := tmp_path / "package" / "__pycache__").touch()
    return {"HOME": blocked, "TMPDIR": tmp_path / "temporary"}


def test_a_second_process_hits_the_compile_cache(compilations):
    assert [compilations(), compilations()] == [True, False]


@posix
def test_with_no_home_the_cache_is_private_or_else_unused(compilations, container):
    assert [compilations(**container), compilations(**container)] == [True, False]
    (cache,) = container["TMPDIR"].iterdir()
    assert cache.stat().st_mode & 0o777 == 0o700
    cache.chmod(0o777)
    assert compilations(**container)


class Pictures(gym.Env):
    action_space = gym.spaces.Discrete(2)

    def __init__(self, side=84):
        self.observation_space = gym.spaces.Box(0, 255, (4, side, side), np.uint8)

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 0.0, True, False, {}


def hardware(env=Pictures, **settings):
    """The device and the threads that a run is given."""
    agent = {"name": "dqn", "batch_size": 32, "buffer_size": 100}
    with Run(draft_from({"agent": agent, "steps": 10_000} | settings, ()), env, False) as run:
        return run.backend.device, run.backend.threads


@pytest.fixture
def six_cores(monkeypatch):
    monkeypatch.setattr("loky.cpu_count", lambda: 6)  # which knows the container's quota
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)


@pytest.mark.parametrize(("asked", "threads"), [("", 6), ("1", 1), ("2,1", 2), ("64", 6), ("many", 6)])
def test_auto_takes_the_cores_that_it_may_use(six_cores, monkeypatch, asked, threads):
    monkeypatch.setenv("OMP_NUM_THREADS", asked)
    assert hardware(device="cpu") == ("cpu", threads)
    assert hardware(device="cpu", threads=3) == ("cpu", 3)


@pytest.mark.skipif(sys.platform != "linux", reason="it is for GNU's OpenMP")
def test_a_host_that_loaded_torch_first_gets_the_sleeping_team_that_cuts_its_spinning(monkeypatch):
    import torch  # noqa: F401

    if not ThreadpoolController().select(prefix="libgomp").lib_controllers:
        pytest.skip("torch has another OpenMP here")
    for name in ("GOMP_SPINCOUNT", "OMP_WAIT_POLICY"):
        monkeypatch.delenv(name, raising=False)
    with Backend("torch", "cpu", 2, "").limited_threads():
        during = set(os.listdir("/proc/self/task"))
    cores = len(os.sched_getaffinity(0))
    wait_for(lambda: len(during - set(os.listdir("/proc/self/task"))) > cores)


def test_a_cnn_whose_update_is_shorter_than_a_time_slice_has_one_thread(six_cores):
    assert hardware(lambda: Pictures(36), device="cpu") == ("cpu", 1)


def test_auto_keeps_to_what_a_cluster_has_allotted(six_cores, monkeypatch):
    monkeypatch.setattr("rlcli.engines.torch.hardware.best_device", lambda: "cuda")
    with allotted("cpu", 2):
        assert hardware() == ("cpu", 2)


def test_auto_never_chooses_mps(monkeypatch):
    monkeypatch.setattr("torch.backends.mps.is_available", lambda: True)
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    assert hardware()[0] == "cpu"


def test_a_card_that_torch_has_no_kernels_for_is_passed_over_or_refused(monkeypatch):
    import torch

    def ones(*sizes, device=None, real=torch.ones, **options):
        if device == "cuda":
            raise RuntimeError("CUDA error: no kernel image is available for execution on the device")
        return real(*sizes, device=device, **options)

    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", ones)
    assert hardware()[0] == "cpu"
    with pytest.raises(rlcli.InputError, match=r"cannot compute on it .*no kernel image"):
        hardware(device="cuda")


def test_each_capture_has_a_stream_on_its_own_gpu_and_its_own_workspace(monkeypatch):
    import torch

    from rlcli.engines.torch.cuda_graphs import _Captured

    happened = []
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "Stream", lambda device: f"on {device}")
    monkeypatch.setattr(torch.cuda.graph, "default_capture_stream", "on the first GPU")
    monkeypatch.setattr(torch._C, "_cuda_clearCublasWorkspaces", lambda: happened.append("clear"), False)
    forward = _Captured(abs, lambda _: happened.append(torch.cuda.graph.default_capture_stream) or abs)
    for _ in range(6):
        forward(torch.ones(2, device="meta"))
    assert happened == ["clear", "on meta", "clear"]
    assert torch.cuda.graph.default_capture_stream == "on the first GPU"


def watch_from_outside(folder):
    """A callback that stops the run, and what it saw of it: its status, and that a resume is refused."""
    seen = []

    def look(_row):
        seen.append(RunFolder(Path(folder)).record().status)
        with pytest.raises(rlcli.InputError, match="in use by another"):
            rlcli.resume(folder)
        return True

    return look, seen


@posix
def test_another_accounts_live_run_is_running(monkeypatch):
    def read_only(path, flags, *more, real=os.open, **options):
        if flags & (os.O_RDWR | os.O_WRONLY):
            raise PermissionError(errno.EACCES, "Permission denied")
        return real(path, flags, *more, **options)

    (folder := Path("run")).mkdir()
    with locked(folder), monkeypatch.context() as other_account:
        other_account.setattr(os, "open", read_only)
        assert RunFolder(folder).is_live()
    assert not RunFolder(folder).is_live()


@pytest.fixture(params=[errno.ENOSYS, errno.ENOLCK], ids=errno.errorcode.get)
def no_locks(request, monkeypatch):
    def flock(*_):
        raise OSError(request.param, os.strerror(request.param))

    monkeypatch.setattr("fcntl.flock", flock)


@posix
def test_without_file_locks_a_run_trains_resumes_and_is_guarded(no_locks):
    look, seen = watch_from_outside("run")
    rlcli.train(TINY, out="run", callback=look)
    assert seen[0] == "running" and not RunFolder(Path("run")).is_live()
    assert rlcli.resume("run").status == "finished"


@posix
def test_without_file_locks_a_dead_holder_is_told_from_a_live_one(no_locks, monkeypatch):
    monkeypatch.setattr("rlcli.store.locks._RENEW_SECONDS", 0.01)
    folder, lease = RunFolder(Path()), Path(".lease")
    lease.write_text(f"{socket.gethostname()} 999999999")
    assert not folder.is_live()
    lease.write_text("another-node 999999999")
    assert folder.is_live()
    os.utime(lease, (0, 0))
    assert not folder.is_live()
    with locked(folder.path):
        os.utime(lease, (0, 0))
        assert any(time.sleep(0.01) or folder.is_live() for _ in range(3000))


def test_on_windows_a_file_is_replaced_once_its_reader_lets_go(monkeypatch):
    refusals = [PermissionError()] * 2

    def replace(source, target, real=os.replace):
        if refusals:
            raise refusals.pop()
        real(source, target)

    with monkeypatch.context() as windows:
        windows.setattr(sys, "platform", "win32")
        windows.setattr(os, "replace", replace)
        write_text(Path("run.json"), "new")
    assert Path("run.json").read_text() == "new" and not refusals
