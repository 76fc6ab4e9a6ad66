"""A stored run imports no code and writes to no path that it names, unless it is trusted."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from fixtures import tiny

import rlcli
from rlcli.config import reader
from rlcli.errors import NeedsTrust
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.store.trust import named_by

IMPORTED = Path("imported")
IN_THE_ENVIRONMENT = [
    ({"env": {"id": "marker.py:Env"}}, "marker.py:Env"),
    ({"env": {"id": "marker:CartPole-v1"}}, "marker:CartPole-v1"),
    ({"env": {"wrappers": ["marker.py:Wrapper"]}}, "marker.py:Wrapper"),
    ({"env": {"wrappers": [{"name": "marker:Wrapper"}]}}, "marker:Wrapper"),
    ({"env": {"wrappers": [{"marker.py:Wrapper": {}}]}}, "marker.py:Wrapper"),
    ({"env": {"wrappers": [{"RecordVideo": {"video_folder": "elsewhere"}}]}}, "RecordVideo"),
    ({"env": {"kwargs": {"xml_file": "model"}}}, "env.kwargs.xml_file: model"),
    ({"env": {"kwargs": {"output": ["../elsewhere"]}}}, "../elsewhere"),
    ({"env": {"kwargs": {"env_id": "marker:CartPole-v1"}}}, "marker:CartPole-v1"),
    ({"python_path": "."}, "python_path"),
]
IN_THE_AGENT = [
    ({"agent": {"name": "marker.py:Agent"}}, "marker.py:Agent"),
    ({"agent": {"name": "marker:Agent"}}, "marker:Agent"),
    ({"agent": {"network": "marker.py:Net"}}, "marker.py:Net"),
    ({"agent": {"network": {"name": "marker:Net"}}}, "marker:Net"),
    ({"agent": {"features": {"name": "marker.py:Features"}}}, "marker.py:Features"),
]


@pytest.fixture(scope="module")
def stopped(tmp_path_factory):
    return tiny.train(tmp_path_factory.mktemp("stopped"), stop_at=100)


@pytest.fixture(autouse=True)
def run(stopped, _in_a_scratch_folder, monkeypatch):
    """A copy of a run, beside a module that leaves a mark when it is imported."""
    monkeypatch.syspath_prepend(Path.cwd())
    Path("marker.py").write_text("open('imported', 'w').close()")
    yield RunFolder(Path(shutil.copytree(stopped, "run")))
    sys.modules.pop("marker", None)


def changed(config, changes):
    return config | {key: config[key] | new if isinstance(new, dict) else new for key, new in changes.items()}


def rewrite_checkpoints(run, changes, followed=False):
    for path in run.path.rglob("*.safetensors"):
        stored = checkpoints.load(path)
        header = stored.header | {"config": changed(stored.header["config"], changes)}
        checkpoints.save(path, stored.header | {"followed": header} if followed else header, stored.state)


def assert_refused(name, *uses):
    for use in uses:
        with pytest.raises(NeedsTrust) as refusal:
            use("run")
        assert name in str(refusal.value) and not IMPORTED.exists()


@pytest.mark.parametrize(("changes", "name"), IN_THE_ENVIRONMENT + IN_THE_AGENT)
def test_resume_and_train_ask_before_using_what_a_runs_config_names(run, changes, name):
    run.config_file.write_text(reader.dump(changed(run.config(), changes)))
    assert_refused(
        name,
        rlcli.resume,
        lambda _: rlcli.train(run.config_file),
        lambda _: rlcli.train(run.config_file, seeds=2),
        lambda _: rlcli.sweep(run.config_file, {"agent.gamma": [0.5, 0.9]}),
        lambda _: rlcli.tune(run.config_file),
    )


@pytest.mark.parametrize(("changes", "name"), IN_THE_ENVIRONMENT)
def test_eval_asks_about_the_environment_which_load_does_not_need(run, changes, name):
    rewrite_checkpoints(run, changes)
    assert_refused(name, rlcli.evaluate)
    assert rlcli.load("run").act(np.zeros(4)) in (0, 1)
    assert not IMPORTED.exists()


@pytest.mark.parametrize("followed", [False, True])
@pytest.mark.parametrize(("changes", "name"), IN_THE_AGENT)
def test_every_reader_asks_about_the_agent_in_a_checkpoint(run, changes, name, followed):
    def follow(path):
        rlcli.train(tiny.config("critic", agent={"policy": path}))

    rewrite_checkpoints(run, changes, followed)
    assert_refused(name, rlcli.load, rlcli.evaluate, rlcli.resume, follow)


def test_a_merge_key_hides_nothing(run):
    text = run.config_file.read_text().replace("id: CartPole-v1", "<<: {id: 'marker:CartPole-v1'}")
    run.config_file.write_text(text)
    assert_refused("marker:CartPole-v1", rlcli.resume)


@pytest.mark.parametrize("link", ["metrics.jsonl", ".lock", "tensorboard", "resume/blocks"])
def test_nothing_is_written_through_a_link(run, link):
    Path("precious").write_text("kept")
    if (path := run.path / link).exists():
        path.rename("replaced")
    path.symlink_to(Path("precious").resolve())
    run.write_record(run.record().model_copy(update={"status": "running"}))
    assert_refused(f"the link {path}", rlcli.resume)
    assert run.record().status == "killed"
    assert Path("precious").read_text() == "kept"


def test_compare_never_needs_trust(run):
    rlcli.resume("run")
    changes = {"env": {"id": "marker.py:Env"}, "agent": {"name": "marker:Agent"}}
    run.config_file.write_text(reader.dump(changed(run.config(), changes)))
    rewrite_checkpoints(run, changes)
    assert rlcli.compare("run", shutil.copytree("run", "copy")).to_dict()["groups"][0]["mean_return"] > 0
    assert not IMPORTED.exists()


def test_plain_settings_need_no_trust():
    kwargs = {"map_name": "8x8", "desc": ["SF", "FG"], "success_rate": 0.5}
    wrappers = ["FlattenObservation", {"name": "gymnasium.wrappers.ClipReward", "kwargs": {"max_reward": 1}}]
    assert not named_by(
        tiny.config(env={"id": "ALE/Pong-v5", "kwargs": kwargs, "wrappers": wrappers}), with_env=True
    )


def test_the_refusal_prints_a_command_that_works(cli, run):
    rewrite_checkpoints(run, {"env": {"id": "marker:CartPole-v1"}})
    refusal = cli("eval", "run", "--episodes", "1", "--json", status=2)
    assert "marker:CartPole-v1" in refusal.err and not refusal.out and not IMPORTED.exists()
    program, *words = refusal.err.splitlines()[-1].split()
    assert program == "rlcli" and len(cli(*words).json["returns"]) == 1
    assert IMPORTED.exists()


def test_the_commands_that_compare_suggests_carry_the_flag_where_it_is_needed(run, cli):
    shutil.copytree(tiny.train("plain"), "own")
    own = RunFolder(Path("own"))
    own.config_file.write_text(reader.dump(changed(own.config(), {"agent": {"network": "marker.py:Net"}})))
    shown = cli("compare", "plain", "own").out
    assert "train own/config.yaml --trust" in shown and "train plain/config.yaml --seeds" in shown
