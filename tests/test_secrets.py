"""No secret reaches a stored or shared file, and no code runs from someone else's run."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from fixtures import cases, tiny

import rlcli
from rlcli.config import reader
from rlcli.errors import NeedsTrust

KEY = "sk-live-0123456789"
FEED = f"""
import gymnasium as gym

class Feed(gym.Wrapper):
    def __init__(self, api_key, fails=False):
        super().__init__(gym.make("CartPole-v1"))
        assert api_key == "{KEY[:5]}" + "{KEY[5:]}", "wrong key"
        self.api_key, self.fails, self.calls = api_key, fails, 0

    def step(self, action):
        self.calls += 1
        self.request = {{"url": f"feed/{{self.calls}}/{{self.api_key}}"}}
        if self.fails and self.calls > 100:
            raise ConnectionError(self.request)
        return self.env.step(action)
"""
GIVEN = f"env.kwargs.api_key={KEY}"


@pytest.fixture(autouse=True)
def _project(_in_a_scratch_folder):
    Path("feed.py").write_text(FEED)
    Path("c.yaml").write_text(reader.dump(tiny.config(env="feed.py:Feed")))


def leaks(*shown):
    return [
        path for path, data in tiny.snapshot(".").items() if KEY.encode() in data and path.suffix != ".pyc"
    ] + [outcome for outcome in shown if KEY in outcome.out + outcome.err]


def test_a_literal_secret_is_used_but_never_stored_or_shown(cli):
    shown = [
        cli("train", "c.yaml", GIVEN, "--dry-run"),
        cli("train", "c.yaml", GIVEN, "--out", "run"),
        cli("train", "c.yaml", GIVEN, "env.subprocess=true", "--seeds", "2", "--out", "group"),
        cli("train", "c.yaml", GIVEN, "env.kwargs.fails=true", status=1),
        cli("compare", "run", "group", "--html", "c.html", "--csv", "c.csv", "--plot", "c.svg"),
    ]
    for use in (rlcli.evaluate, lambda run: rlcli.resume(run, steps=300)):
        with pytest.raises(rlcli.InputError, match=r"api_key is a secret.*env\.kwargs\.api_key=VALUE"):
            use("run")
    assert rlcli.evaluate("run", episodes=1, overrides=[GIVEN]).mean_return > 0
    with pytest.warns(UserWarning, match="request"):
        assert rlcli.resume("run", [GIVEN], steps=305).steps == 305
    assert rlcli.resume("group", [GIVEN], steps=300).status == "finished"
    assert not leaks(*shown)


def test_a_study_keeps_no_secret_and_takes_it_again():
    pytest.importorskip("optuna")
    rlcli.tune("c.yaml", [GIVEN, "agent.gamma=0.5..0.9"], trials=1, seeds=1, fresh_seeds=1, out="study")
    assert rlcli.resume("study", [GIVEN, "trials=2"]).status == "finished"
    assert not leaks()


def test_a_variable_is_stored_unexpanded_and_needs_trust_from_anyone_else(monkeypatch, as_another_user):
    with pytest.raises(rlcli.InputError, match="variable FEED_KEY, which is not set"):
        rlcli.train("c.yaml", ["env.kwargs.api_key=${FEED_KEY}"])
    monkeypatch.setenv("FEED_KEY", KEY)
    rlcli.train("c.yaml", ["env.kwargs.api_key=${FEED_KEY}"], out="run")
    assert rlcli.evaluate("run", episodes=1).mean_return > 0
    assert "${FEED_KEY}" in Path("run/config.yaml").read_text() and not leaks()
    as_another_user()
    with pytest.raises(NeedsTrust, match=r"\$\{FEED_KEY\}"):
        rlcli.evaluate("run")


class Database(cases.Pick):
    def __init__(self, dsn):
        self.dsn, self.cache = dsn, {}

    def reward(self, action):
        self.cache[f"{self.dsn}/{self.t}"], self.last = SimpleNamespace(time=self.t), f"{self.dsn}?t={self.t}"
        return 0.0


@pytest.mark.parametrize("dsn", ["${DSN}", f"db://user:{KEY}@${{HOST}}/x"], ids=["variable", "literal"])
def test_a_password_in_a_url_is_a_secret(dsn, monkeypatch):
    monkeypatch.setenv("DSN", f"db://other:{KEY}@host/x")
    monkeypatch.setenv("HOST", "host")
    tiny.train("run", tiny.config(env={"id": f"{__file__}:Database", "kwargs": {"dsn": dsn}}, steps=245))
    assert not leaks()


def test_a_users_own_runs_need_no_trust_but_trusting_another_is_not_remembered(as_another_user):
    config = tiny.config(env=f"{shutil.copy(cases.__file__, 'mine.py')}:Pick")
    tiny.train("run", config, stop_at=100)
    rlcli.evaluate(rlcli.resume("run"), episodes=1)
    rlcli.train("run/config.yaml")

    as_another_user()
    rlcli.train("run/config.yaml", trust=True)
    rlcli.resume("run", steps=260, trust=True)
    with pytest.raises(NeedsTrust):
        rlcli.evaluate("run")


def test_the_same_name_in_another_place_needs_trust(monkeypatch):
    shutil.copy(cases.__file__, "mine.py")
    tiny.train("run", tiny.config(env="mine.py:Pick"), stop_at=100)
    shutil.copy("mine.py", "run/mine.py")
    Path("run/config.yaml").write_text(reader.dump(tiny.config(env={"id": "mine.py:Pick"})))
    monkeypatch.chdir("run")
    with pytest.raises(NeedsTrust):
        rlcli.resume(".")


def test_no_child_process_imports_from_a_runs_folder():
    tiny.train("run", tiny.config(env={"id": "CartPole-v1", "subprocess": True}), stop_at=100)
    for module in ("loky", "numpy", "multiprocessing"):
        Path(f"run/{module}.py").write_text("open('imported', 'w').close()")
    command = shutil.which("rlcli", path=os.path.dirname(sys.executable))
    subprocess.run([command, "resume", "."], cwd="run", check=True, capture_output=True)
    assert not Path("run/imported").exists()
