"""Checkpoint files: what they hold, and what happens when they are damaged."""

import json
import os
import pickle
import shutil
from collections import deque
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import safetensors.numpy
from fixtures import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

import rlcli
from rlcli.errors import DamagedFile
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder
from rlcli.store.retention import CheckpointKeeper

NEWEST, PREVIOUS = (Path(f"run/resume/step-{step:010d}.safetensors") for step in (140, 120))


@pytest.fixture(scope="module")
def unbroken(tmp_path_factory):
    return tiny.train(tmp_path_factory.mktemp("unbroken"))


def test_a_state_comes_back_as_it_was():
    grid = np.arange(12.0).reshape(3, 4)
    state = {
        "views": [grid.T, grid[:, ::2], grid[:0], np.array(3, np.uint8)],
        "rng": np.random.default_rng(0).bit_generator.state,  # 128-bit integers
        "table": {(1, 2): grid, 3: (4, [5]), b"\xff": None, "$tensor": "text"},
        "a/b": grid + 1,
        "a": {"b": grid + 2},
        "infinite": -np.inf,
    }
    checkpoints.save(path := Path("file"), {"steps": 1}, state)
    loaded = checkpoints.load(path)
    np.testing.assert_equal(loaded.state, state)
    assert loaded.header == {"steps": 1} and loaded.state["table"][3] == (4, [5])


def test_what_cannot_be_stored_is_named():
    with pytest.raises(rlcli.InputError, match="learning/memory is a deque"):
        checkpoints.save(Path("file"), {}, {"learning": {"memory": deque()}})


def test_a_checkpoint_is_ordinary_safetensors_and_acts_alone(unbroken):
    Path("plain").touch()
    assert unbroken.checkpoint.stat().st_mode == Path("plain").stat().st_mode
    alone = shutil.copy(unbroken.checkpoint, "alone.safetensors")
    assert all(name.startswith("policy/") for name in safetensors.numpy.load_file(alone))
    assert rlcli.evaluate(alone, episodes=1, seed=0).mean_return == unbroken.mean_return


@settings(max_examples=300)
@given(st.randoms(use_true_random=True), st.sampled_from(["flip", "cut", "insert", "zero"]))
def test_any_damage_is_refused(unbroken, random, damage):
    whole = unbroken.checkpoint.read_bytes()
    data, at = bytearray(whole), random.randrange(random.choice([200, len(whole)]))
    if damage == "flip":
        data[at] ^= 1 << random.randrange(8)
    elif damage == "cut":
        del data[at:]
    elif damage == "insert":
        data.insert(at, random.randrange(256))
    else:
        data[at : at + 512] = bytes(512)
    Path("damaged").write_bytes(data)
    cause = "is truncated" if damage == "cut" else "damaged|truncated"
    with pytest.raises(DamagedFile, match=f"^damaged .*({cause})"):
        rlcli.load("damaged")


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@settings(max_examples=200)
@given(st.randoms(use_true_random=True), st.sampled_from([None, "x", -1, 7, [], {}, np.zeros(3), ...]))
def test_a_whole_file_with_wrong_contents_is_refused_or_acts_the_same(unbroken, random, wrong):
    stored = checkpoints.load(unbroken.checkpoint)
    in_header = not isinstance(wrong, np.ndarray) and random.random() < 0.6
    holder, key = random.choice(list(places(stored.header if in_header else stored.state)))
    holder[key] = wrong
    if wrong is ...:
        del holder[key]
    checkpoints.save(Path("forged"), stored.header, stored.state)
    try:
        values = rlcli.load("forged").q_values(np.zeros(4))
    except rlcli.InputError:
        return
    if not in_header:
        assert values.tolist() == rlcli.load(unbroken).q_values(np.zeros(4)).tolist()


@pytest.mark.parametrize(
    "data",
    [
        pickle.dumps({"weights": list(range(99))}),
        safetensors.numpy.save({"w": np.zeros(3)}),
        b"env: CartPole-v1",
    ],
    ids=["pickle", "safetensors", "text"],
)
def test_a_foreign_file_is_refused(data):
    Path("foreign").write_bytes(data)
    with pytest.raises(DamagedFile, match="foreign is not an rlcli checkpoint"):
        rlcli.load("foreign")


def test_a_newer_format_is_refused_and_never_fallen_back_from(monkeypatch):
    tiny.train("run", stop_at=140)
    stored = checkpoints.load(NEWEST)
    with monkeypatch.context() as patch:
        patch.setattr(checkpoints, "FORMAT", 99)
        checkpoints.save(NEWEST, stored.header, stored.state)
    for use, path in ((rlcli.load, NEWEST), (rlcli.resume, "run")):
        with pytest.raises(rlcli.InputError, match=r"step-0000000140.* has format 99.* Upgrade rlcli"):
            use(path)
    Path("run/run.json").write_text(json.dumps({"format": 99}))
    with pytest.raises(rlcli.InputError, match=r"run\.json has format 99"):
        rlcli.resume("run")


@pytest.mark.parametrize(
    ("damage", "warning"),
    [
        (lambda: tiny.flip(NEWEST), "checksum does not match.* Falling back to .*step-0000000120"),
        (lambda: os.truncate(NEWEST, 5000), "is truncated.* Falling back"),
        (lambda: shutil.copy("run/checkpoints/best.safetensors", NEWEST), "only a policy.* Falling back"),
        (lambda: os.truncate("run/run.json", 10), r"run\.json.* written anew"),
    ],
)
def test_resume_gets_past_a_damaged_file_and_says_so(unbroken, damage, warning):
    tiny.train("run", stop_at=140)
    damage()
    with pytest.warns(UserWarning, match=warning):
        assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(unbroken)


@pytest.mark.parametrize("damage", [tiny.flip, os.remove])
def test_a_damaged_block_is_fallen_back_from_and_written_again(unbroken, damage, monkeypatch):
    monkeypatch.setattr(checkpoints, "BLOCK_BYTES", 512)
    tiny.train("run", stop_at=140)
    own = checkpoints.load(NEWEST).blocks - checkpoints.load(PREVIOUS).blocks
    damage(f"run/resume/blocks/{min(own)}.safetensors")
    with pytest.warns(UserWarning, match="missing or altered.* Falling back"):
        rlcli.resume("run", callback=lambda row: True)
    assert own <= checkpoints.load(NEWEST).blocks
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(unbroken)


def test_with_no_whole_state_left_resume_refuses_and_deletes_nothing():
    tiny.train("run", stop_at=140)
    tiny.flip(NEWEST)
    tiny.flip(PREVIOUS)
    before = tiny.snapshot("run")
    with pytest.raises(DamagedFile, match="No whole checkpoint is left"):
        rlcli.resume("run")
    assert tiny.snapshot("run") == before


@pytest.mark.parametrize("stop_at", [40, None])
def test_a_run_whose_states_were_deleted_is_not_started_again(stop_at):
    tiny.train("run", stop_at=stop_at)
    shutil.rmtree("run/resume")
    before = tiny.snapshot("run")
    with pytest.raises(rlcli.InputError, match="resume is gone"):
        rlcli.resume("run", steps=500)
    assert tiny.snapshot("run") == before


def test_a_resume_cannot_move_to_another_task_with_the_same_spaces():
    tiny.train("run", tiny.config(env="FrozenLake-v1"), stop_at=40)
    gym.register("Lake-v0", gym.spec("FrozenLake-v1").entry_point)
    with pytest.raises(rlcli.InputError, match="began on FrozenLake-v1, not Lake-v0"):
        rlcli.resume("run", ["env.id=Lake-v0"])


def test_a_resume_says_when_the_metrics_are_gone():
    tiny.train("run", stop_at=140)
    Path("run/metrics.jsonl").unlink()
    with pytest.warns(UserWarning, match="curves start again"):
        rlcli.resume("run")


def test_a_report_never_replaces_a_file_of_a_run():
    tiny.train("run")
    before = tiny.snapshot("run")
    with pytest.raises(rlcli.InputError, match="part of a run"):
        rlcli.compare("run", csv="run/metrics.jsonl")
    assert tiny.snapshot("run") == before


def test_a_damaged_final_policy_is_written_again(unbroken):
    shutil.copytree(unbroken, "run")
    tiny.flip("run/checkpoints/final.safetensors")
    assert tiny.outcome(rlcli.resume("run")) == tiny.outcome(unbroken)


def test_a_damaged_row_of_metrics_is_named():
    metrics = tiny.train("run", stop_at=140).run / "metrics.jsonl"
    metrics.write_text(metrics.read_text().replace('"step": 40', '"step": "40"'))
    with pytest.raises(DamagedFile, match=r"metrics\.jsonl, line 2"):
        rlcli.resume("run")


def test_disk_stays_bounded_and_unchanged_blocks_are_not_written_again(monkeypatch):
    monkeypatch.setattr(checkpoints, "BLOCK_BYTES", 80)
    keeper, ring, blocks = CheckpointKeeper(RunFolder(Path())), np.arange(100.0), Path("resume/blocks")
    keeper.save_resume_state(0, {}, {"ring": ring})
    for step in range(1, 30):
        before = {(path, path.stat().st_ino) for path in blocks.iterdir()}
        ring[step * 10 % 100] = -step
        keeper.save_resume_state(step, {}, {"ring": ring})
        after = {(path, path.stat().st_ino) for path in blocks.iterdir()}
        assert (len(after), len(after - before), len(tiny.names("resume"))) == (11, 1, 2)
    assert np.array_equal(checkpoints.load(max(Path("resume").glob("step-*"))).state["ring"], ring)
