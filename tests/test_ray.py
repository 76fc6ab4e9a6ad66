"""Against a real cluster of two nodes, which works in a folder of its own."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from fixtures import many
from fixtures.many import TINY, crawling, final, statuses, write_config

import rlcli

pytest.importorskip("ray")
pytestmark = pytest.mark.xdist_group("ray")


@pytest.fixture(scope="module")
def ray():
    """The words that send a command to the cluster, and the variables that it needs."""
    with tempfile.TemporaryDirectory() as home:  # pytest's own folders are too long for a socket's path
        env = os.environ | {"HOME": home, "RAY_TMPDIR": home, "TMPDIR": home, "RAY_AUTH_MODE": "token"}
        script = Path(__file__).parent / "fixtures" / "two_nodes.py"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        with subprocess.Popen([sys.executable, "-P", script], cwd=home, env=env, **pipes) as cluster:
            address = cluster.stdout.readline().strip()
            assert address.startswith("127.0.0.1:")
            yield ("--ray", address), env


def faulty_config(**changes):
    """Its cues are named in its code: a folder in `kwargs` would be copied to the nodes."""
    config, cues = many.faulty_config(
        **{"env": {"id": "faulty.py:Faulty", "max_episode_steps": 50}} | changes
    )
    code = Path("code/faulty.py")
    code.write_text(code.read_text().replace('cues="cues"', f"cues={str(cues)!r}"))
    return config, cues


def test_runs_equal_local_ones_though_a_worker_is_killed_and_the_code_is_shipped(cli, ray):
    (there, env), (config, cues) = ray, faulty_config()
    (cues / "die").touch()
    Path("xxhash.py").write_text("raise SystemExit('a worker imported from the working directory')")
    done = cli("train", config, "--seeds", 3, *there, "--out", "g", "--json", env=env)
    assert statuses(done.json) == ["finished"] * 3 and "lost its worker" in done.err
    assert [final(f"g/seed-{seed}") for seed in range(3)] == [
        final(rlcli.train(config, seed=s)) for s in range(3)
    ]
    files = re.findall(r"I am (\S+)", done.err)
    assert files and all(file.startswith(env["HOME"]) for file in files)
    assert rlcli.compare("g").groups[0].seeds == 3


def test_a_signal_brings_the_runs_back_saved_and_they_go_on_there(cli, ray):
    (there, env), (config, cues) = ray, faulty_config(steps=3000)
    words = "sweep", config, "agent.gamma=0.9,0.99", "--seeds", 1, *there, "--out", "s", "--json"
    with crawling(cues, 2, *words, env=env) as (process, workers):
        assert len({worker.ppid() for worker in workers}) == 2  # one on each node
        process.send_signal(signal.SIGINT)
        out, _ = process.communicate(timeout=120)
    assert process.returncode == 130 and statuses(stopped := json.loads(out)) == ["interrupted"] * 2
    assert all(0 < run["steps"] < 3000 for run in stopped["runs"])
    assert statuses(cli("resume", "s", *there, "--trust", "--json", env=env).json) == ["finished"] * 2
    for gamma in (0.9, 0.99):
        assert final(f"s/gamma={gamma}/seed-0") == final(rlcli.train(config, {"agent.gamma": gamma}))


def test_trials_run_there_with_a_fixed_policy_and_a_module_sent_along(cli, ray):
    there, env = ray
    rlcli.train(TINY, out="policy")
    config, _ = faulty_config(env={"id": "faulty:Faulty"}, agent={"name": "critic", "policy": "policy"})
    sizes = "--trials", 2, "--seeds", 1, "--fresh-seeds", 1
    study = cli("tune", config, *sizes, *there, "--json", env=env).json
    assert [trial["state"] for trial in study["trials"]] == ["complete"] * 2
    assert final(study["tuned"]["runs"][0]["run"]) == final(rlcli.train(study["config"], seed=1))


def test_data_that_kwargs_names_is_sent_along(cli, ray):
    there, env = ray
    Path("data").mkdir()
    Path("data/prices.csv").write_text("1\n" * 1_000_000)
    Path("code").mkdir()
    Path("code/market.py").write_text("""
from gymnasium.envs.classic_control import CartPoleEnv

def market(csv):
    with open(csv) as file:
        print("read", len(file.read()), "from", csv)
    return CartPoleEnv()
""")
    settings = {"id": "market.py:market", "kwargs": {"csv": "../data/prices.csv"}, "max_episode_steps": 50}
    config = write_config(TINY | {"env": settings}, "code/market.yaml")
    assert f"read 2000000 from {env['HOME']}" in cli("train", config, "--seeds", 1, *there, env=env).err


def test_an_address_with_no_cluster_is_refused_before_any_folder_exists(cli):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{deaf.getsockname()[1]}"
        done = cli("train", write_config(), "--seeds", 1, "--ray", address, status=2)
    assert f"Cannot reach a Ray cluster at {address}" in done.err and not Path("runs").exists()
