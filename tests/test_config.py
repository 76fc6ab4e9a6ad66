"""Configs are read as people mean them, or refused with the file, line, key and fix."""

import copy
import re
from pathlib import Path

import numpy as np
import pytest
from fixtures import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

import rlcli
from rlcli.agents.registry import schema_for
from rlcli.config import reader
from rlcli.config.sources import Draft, draft_from, presets
from rlcli.config.validation import validate
from rlcli.training.run import Run

BASE = "env: CartPole-v1\nagent:\n  name: dqn\n"


def written(text):
    Path("c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return "c.yaml"


def resolved(source, *overrides):
    return validate(draft_from(source, overrides), schema_for)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("1e-3", 0.001), ("1e5", 100000.0), ("1_000", 1000), ("010", 10), (".inf", np.inf), ("None", None),
        ("~", None), ("false", False), ("no", "no"), ("1:30", "1:30"), ("2024-13-01", "2024-13-01"),
        ("'1e-3'", "1e-3"), ("[1e-3, {a: True}]", [0.001, {"a": True}]),
    ],
)  # fmt: skip
def test_a_value_is_typed_alike_in_a_file_an_override_and_a_stored_run(text, value):
    in_file = resolved(written(f"agent: dqn\nenv:\n  id: X\n  kwargs:\n    key: {text}\n"))
    overridden = resolved(written(BASE), f"env.kwargs.key={text}")
    stored = resolved(written(reader.dump(in_file.to_dict())))
    assert {repr(config.env.kwargs["key"]) for config in (in_file, overridden, stored)} == {repr(value)}


def test_settings_take_their_usual_spellings():
    config = resolved(written(BASE + "  lr: 1e-3\n  double: no\n  loss: Huber\nsteps: 1e5\neval:\n"))
    assert (config.agent.lr.at(7), config.agent.double, config.agent.loss) == (0.001, False, "huber")
    assert repr(config.steps) == "100000"
    assert resolved(written(BASE), "agent=Actor_Critic").agent.name == "actor-critic"
    assert resolved(written(BASE), "agent=reinforce", "agent.baseline=None").agent.baseline == "none"
    assert resolved(written(BASE), "eval.every=none").eval.every is None


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(encoding):
    text = (BASE + "  gamma: 0.5  # é\n").replace("\n", "\r\n")
    assert resolved(written(text.encode(encoding))).agent.gamma == 0.5


def test_an_override_changes_only_its_key_even_through_an_alias():
    text = BASE + "  epsilon: &line {start: 1, end: 0.5, steps: 10}\n  priority_beta: *line\n"
    config = resolved(written(text), "agent.epsilon.end=0", "env.num_envs=2")
    assert (config.agent.epsilon.at(5), config.agent.priority_beta.at(5)) == (0.5, 0.75)
    assert (config.env.id, config.env.num_envs) == ("CartPole-v1", 2)


@pytest.mark.parametrize(
    ("overrides", "steps"), [([], 1000), (["agent.lr.fraction=0.25"], 250), (["agent.lr.steps=40"], 40)]
)
def test_a_schedules_length_is_fixed_in_steps(overrides, steps):
    lr = resolved(written(BASE + "  lr: {start: 1, end: 0}\nsteps: 1e3\n"), *overrides).agent.lr
    assert [lr.at(step) for step in (0, steps // 2, steps, 10**9)] == [1, 0.5, 0, 0]


@pytest.mark.parametrize("name", presets())
def test_a_preset_resolves_by_name_and_reads_back_the_same(name):
    values = resolved(name.replace("_", "-").upper()).to_dict()
    assert resolved(written(reader.dump(values))).to_dict() == values


def test_paths_are_relative_to_the_config():
    Path("project").mkdir()
    Path("project/c.yaml").write_text("env: mine.py:Walk\nagent: dqn")
    assert resolved("project/c.yaml").env.id == f"{Path.cwd()}/project/mine.py:Walk"


def test_kwargs_from_python_become_what_a_stored_run_reads_back():
    kwargs = {"a": (1, np.float32(0.5)), "b": np.arange(2), "c": Path("x")}
    config = resolved({"agent": "dqn", "env": {"id": "X", "kwargs": kwargs}})
    assert config.env.kwargs == {"a": [1, 0.5], "b": [0, 1], "c": "x"}
    with pytest.raises(rlcli.InputError, match="cannot be stored with the run"):
        resolved({"agent": "dqn", "env": {"id": "X", "kwargs": {"reward": print}}})


ALIASES = "a0: &a0 [x]\n" + "".join(f"a{i + 1}: &a{i + 1} [{f'*a{i},' * 9}]\n" for i in range(9))
MISTAKES = [
    (BASE + "  gama: 0.9", "c.yaml, line 4: unknown key 'agent.gama'. Did you mean 'gamma'?"),
    (BASE + "  gamma: 1.5", "line 4: agent.gamma is 1.5: should be less than or equal to 1."),
    (BASE + "  gamma: 0,9", "line 4: agent.gamma is '0,9': should be a number"),
    (BASE + "  gamma: .nan", "agent.gamma is nan: should be a finite number"),
    (BASE + "  lr: -1", "line 4: agent.lr is -1: should be greater than or equal to 0."),
    (BASE + "  epsilon: 2", "line 4: agent.epsilon is 2: should be between 0 and 1."),
    (BASE + "  learning_rate: 0.1", "Did you mean 'agent.lr'?"),
    (BASE + "  loss: hubber", "Did you mean 'huber'?"),
    (BASE + "  network: {hidden: 64}", "agent.network.hidden is 64: should be a list"),
    (BASE + "  network: {hidden: [true]}", "true and false make no sense here"),
    (BASE + "  network: {hidden: [1e7, 1e7]}\ndevice: cpu", "weights needs 2,000,00"),
    (BASE + "  buffer_size: 1e14", "A replay memory of 100,000,000,000,000 transitions needs"),
    (BASE + "  network: [64, 64]", "give the layers' widths as {hidden: [64, 64]}"),
    (BASE + "  lr:", "line 4: agent.lr is empty: should be a number"),
    (BASE + "  lr:\xa00.1\n  gamma: 0.9", "no-break spaces"),
    ("```yaml\n" + BASE, "Remove the ``` lines"),
    (BASE + "gamma: 0.9", "line 4: unknown key 'gamma'. Did you mean 'agent.gamma'?"),
    (BASE + "agent.gamma: 0.9", "dots are for overrides"),
    (BASE + "steps: 50,000", "line 4: steps is '50,000': should be a whole number"),
    (BASE + "steps: true", "true and false make no sense here"),
    (BASE + "eval: {every: 0}", "line 4: eval.every is 0: should be greater than or equal to 1."),
    (BASE + "device: gpu", "should be auto, cpu, cuda, cuda:N or mps"),
    (BASE + "env: Acrobot-v1", "line 4: duplicate key 'env' (first on line 1)"),
    (BASE + "\tgamma: 0.9", "Use spaces, not tabs"),
    (BASE + "   gamma: 0.9", "Check the indentation"),
    (BASE + "seed: !!python/object/apply:os.getpid []", "line 4: the tag"),
    ("env: CartPole-v1\nagent: dqm", "line 2: unknown agent 'dqm'. Did you mean 'dqn'?"),
    (
        "env: Cartpole-v1\nagent: dqn",
        "line 1: unknown environment 'Cartpole-v1'. Did you mean 'CartPole-v1'?",
    ),
    ("env: Pendulum-v1\nagent: dqn", "dqn needs a Discrete action space"),
    ("env: mine.py\nagent: dqn", "c.yaml: 'mine.py' needs the name of a class"),
    ("env: mine.py:Env\nagent: dqn", "There is no file"),
    ("env: {id: FrozenLake-v1, is_slippery: false}\nagent: dqn", "go under env.kwargs"),
    ("env: {id: X, kwargs: {rewards: {0: 1}}}\nagent: dqn", "the key 0 must be text"),
    ("env: CartPole-v1", "'agent' is required, as in 'agent: dqn'"),
    ("", "should hold lines such as"),
    ("env: é".encode("latin-1") + b"\n", "Save it as UTF-8"),
    (ALIASES, "once its aliases are expanded"),
    (f"a: &a {'x' * 50_000}\nb: [{'*a,' * 30}]", "more than 1,000,000 characters once its aliases"),
    ("a: &a [*a]", "nested more than 32 deep"),
    ("a: " + "{a: " * 600, "nested more than 32 deep"),
    ("#" * 1_000_001, "larger than 1,000,000 bytes"),
]


@pytest.mark.parametrize(("text", "message"), MISTAKES, ids=[message[:40] for _, message in MISTAKES])
def test_a_mistake_is_explained_before_any_folder_exists(text, message):
    with pytest.raises(rlcli.InputError, match=re.escape(message)) as refusal:
        rlcli.train(written(text))
    assert "\n" not in str(refusal.value) and not Path("runs").exists()


@pytest.mark.parametrize(
    ("source", "override", "message"),
    [
        ("dqn_cartpol", "seed=1", "Did you mean 'dqn_cartpole'?"),
        ("c.yml", "seed=1", "Did you mean 'c.yaml'?"),
        (".", "seed=1", "is a folder"),
        ("x" * 300 + "/c.yaml", "seed=1", "neither a file nor a preset"),
        ("c.yaml", "seed", "'seed' is not an override"),
        ("c.yaml", "seed=-1", "override: seed is -1"),
        ("c.yaml", "seed=[", "Override seed"),
    ],
)
def test_a_mistake_on_the_command_line(source, override, message):
    written(BASE)
    with pytest.raises(rlcli.InputError, match=re.escape(message)):
        resolved(source, override)


def test_an_exception_in_the_users_network_file_keeps_its_traceback():
    Path("net.py").write_text("raise ValueError('my own bug')")
    with pytest.raises(ImportError) as failure:
        resolved(written(BASE + "  network: net.py:Net"))
    assert str(failure.value.__cause__) == "my own bug"


def test_several_mistakes_are_reported_together():
    with pytest.raises(rlcli.InputError, match=r"line 4: agent\.gamma.*\n.*line 5: steps"):
        resolved(written(BASE + "  gamma: 2\nsteps: 0"))


def test_a_config_that_could_not_be_read_back_is_refused():
    nested = reader.parse("[" * 30 + "]" * 30, "text")[0]
    with pytest.raises(rlcli.InputError, match=r"once resolved.* nested more than 32 deep"):
        Run(draft_from(tiny.config(env=tiny.odd("Walk", deep=[nested]))))


PIECES = [
    *":-[]{},#&*!|>'\"%@\t\n \\~\0é",
    "<<: ",
    "!!int ",
    "!!float ",
    "!!bool ",
    "1e999",
    "\n---\n",
    ".py:",
]
ODD_VALUES = [
    None, True, -1, 0, 0.5, 1e300, 10**30, np.inf, np.nan, "", "x", "none", "auto", "\0.py:X", "\ud800", ":",
    "~x/y.py:Z", "x" * 300 + ".py:X", [], [None], [[1]], {}, {1: 2}, {None: 1}, {"name": 3}, {"start": "x"},
]  # fmt: skip


def accepted(draft):
    """The config, which must read back as itself; or None if it was refused in words."""
    try:
        values = validate(draft(), schema_for).to_dict()
    except rlcli.InputError as error:
        assert len(str(error)) < 3000
        return None
    assert resolved(written(reader.dump(values))).to_dict() == values
    return values


@settings(max_examples=200)
@given(st.randoms(use_true_random=True), st.sampled_from(list(tiny.AGENTS)))
def test_damaged_text_is_refused_in_words_or_read_back_the_same(random, agent):
    text = reader.dump(tiny.config(agent))
    for _ in range(random.randint(1, 3)):
        at = random.randrange(len(text))
        text = text[:at] + random.choice(PIECES) + text[at + random.randrange(3) :]
    accepted(lambda: draft_from(written(text)))


def keys_of(values, prefix=()):
    for key, value in values.items():
        yield (*prefix, key)
        yield from keys_of(value, (*prefix, key)) if isinstance(value, dict) else ()


@settings(max_examples=600)
@given(st.randoms(use_true_random=True), st.sampled_from(list(tiny.AGENTS)))
def test_an_odd_value_is_refused_in_words_or_kept_as_given(random, agent):
    values = resolved(tiny.config(agent, env={"id": "X", "kwargs": {"key": 1}})).to_dict()
    key, odd = random.choice(list(keys_of(values))), copy.deepcopy(random.choice(ODD_VALUES))
    draft = Draft(values)
    draft.override({".".join(key): odd})
    if (kept := accepted(lambda: draft)) and isinstance(odd, int | float):
        for name in key:
            kept = kept[name] if isinstance(kept, dict) else kept
        assert kept == pytest.approx(odd) or key[-1] == "steps"
