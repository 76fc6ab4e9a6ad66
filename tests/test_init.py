import json
import shutil
import subprocess
import sys
from pathlib import Path

import jsonschema
import pytest

import rlcli
from rlcli.agents.registry import BUILT_IN, schema_for
from rlcli.config import reader
from rlcli.config.sources import draft_from, presets
from rlcli.config.validation import validate
from rlcli.training.starter_config import editor_schema, init, settings_page

ROOT = Path(__file__).parent.parent


@pytest.fixture(scope="module")
def editor():
    schema = json.loads(editor_schema("ppo"))
    jsonschema.Draft202012Validator.check_schema(schema)
    return jsonschema.Draft202012Validator(schema)


@pytest.mark.parametrize("agent", BUILT_IN)
def test_a_new_config_is_commented_and_changes_no_default(agent, editor):
    env = "Pendulum-v1" if agent == "sac" else "CartPole-v1"
    file = init(env=env, agent=agent)
    written, bare = (
        validate(draft_from(source, ["steps=700000"]), schema_for).to_dict()
        for source in (file, {"env": env, "agent": agent})
    )
    assert written == bare
    assert all("# " in line for line in file.read_text().splitlines() if line)
    editor.validate(reader.read(file)[0])


def test_the_command_writes_a_config_that_runs_and_never_overwrites(cli):
    assert cli("init", "--env", "FrozenLake", "--agent", "linear_vfa", "--json").json == {
        "config": "linear_vfa_frozenlake.yaml"
    }
    assert rlcli.train("linear_vfa_frozenlake.yaml", steps=100).status == "finished"
    Path("mine.yaml").write_text("mine")
    assert "already exists" in cli("init", "mine.yaml", status=2).err
    assert Path("mine.yaml").read_text() == "mine"


def test_ones_own_code_is_named_relative_to_the_config():
    shutil.copytree(ROOT / "examples", "project/my: code #1")
    code = "project/my: code #1"
    file = init(
        "project/a.yaml", env=f"{code}/gridworld.py:GridWorld", agent=f"{code}/cross_entropy.py:CrossEntropy"
    )
    assert "How many of the best" in file.read_text()
    Path("project").rename("moved")
    assert rlcli.train("moved/a.yaml", ["eval.max_steps=5"], steps=10).status == "finished"


@pytest.mark.parametrize(
    ("env", "agent", "cause"),
    [
        ("CartPol-v1", "dqn", "--env.*Did you mean 'CartPole-v1'"),
        ("CartPole-v1", "dqm", "--agent.*Did you mean 'dqn'"),
        ("Pendulum-v1", "dqn", "Use ppo"),
    ],
)
def test_bad_input_writes_nothing(env, agent, cause):
    with pytest.raises(rlcli.InputError, match=cause):
        init(env=env, agent=agent)
    assert not list(Path().iterdir())


@pytest.mark.parametrize(
    "file", [*presets().values(), *sorted(ROOT.glob("examples/*.yaml"))], ids=lambda f: f.stem
)
def test_an_editor_accepts_each_shipped_config(file, editor):
    assert not list(editor.iter_errors(reader.read(file)[0]))


@pytest.mark.parametrize(
    ("text", "valid"),
    [
        ("agent: dqn", True),
        ("agent: {name: dqn, lr: 1e-3, epsilon: {end: 0.1}, network: auto}", True),
        ("agent: {name: linear-vfa, features: tiles}", True),
        ("agent: {name: 'mine.py:Agent', anything: 1}", True),
        ("agent: ppo\neval:\nsteps: 1e5", True),
        (
            "env: {id: a, kwargs: null, wrappers: [FlattenObservation, {TimeLimit: {max_episode_steps: 5}}]}",
            True,
        ),
        ("agent: dqm", False),
        ("agent: {name: ppo, epsilon: 0.1}", False),
        ("agent: {name: dqn, gamma: 1.5}", False),
        ("agent: {name: dqn, lr: fast}", False),
        ("agent: {name: linear-vfa, features: tyles}", False),
        ("stepz: 5", False),
    ],
)
def test_an_editor_admits_shorthands_and_flags_mistakes(text, valid, editor):
    assert editor.is_valid({"env": "CartPole-v1", "agent": "dqn"} | reader.parse(text, "test")[0]) == valid


def test_the_settings_page_is_current():
    stored = (ROOT / "docs/settings.md").read_text(encoding="utf-8")
    assert stored == settings_page(), "Run: rlcli init --reference > docs/settings.md"


@pytest.mark.skipif(not shutil.which("bash"), reason="no bash")
def test_bash_completes_commands_and_options():
    script = f"""
        export PATH={Path(sys.executable).parent}:$PATH
        eval "$(_RLCLI_COMPLETE=source_bash rlcli)"
        COMP_WORDS=(rlcli expo) COMP_CWORD=1; _rlcli_completion rlcli; echo "${{COMPREPLY[@]}}"
        COMP_WORDS=(rlcli init --sch) COMP_CWORD=2; _rlcli_completion rlcli; echo "${{COMPREPLY[@]}}"
    """
    done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, timeout=120)
    assert done.stdout.split() == ["export", "--schema"], done.stderr
