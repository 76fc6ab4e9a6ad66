"""Runs stored by earlier releases still open, evaluate and resume."""

import re
import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures import tiny

import rlcli
from rlcli.agents.registry import BUILT_IN
from rlcli.store.folder import FORMAT

STORED = sorted(tiny.ENVS.parent.glob("format-*/*"))


def test_every_agent_has_a_stored_run_in_the_present_format():
    assert {run.name for run in STORED if run.parent.name == f"format-{FORMAT}"} == set(BUILT_IN)


# Another processor's sines may differ in their last bit, and then the episode starts afresh.
@pytest.mark.filterwarnings("ignore:.* could not be replayed")
@pytest.mark.parametrize("stored", STORED, ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_opens_evaluates_and_resumes(stored):
    run = Path(shutil.copytree(stored, "run"))
    assert not re.search(rb"[\"' ]/\w+/\w+", b"".join(tiny.snapshot(run).values())), (
        "it names a machine's path"
    )
    before = tiny.rows(run)
    policy = rlcli.load(run)
    assert policy.steps == 100
    assert abs(policy.act(np.zeros(3))) <= 2 if stored.name == "sac" else policy.act(np.zeros(4)) in (0, 1)
    scored = rlcli.evaluate(run, best=True, episodes=1, seed=0)
    assert scored.steps == 80 and scored.mean_return == pytest.approx(before[3]["eval/mean_reward"], rel=0.2)
    result = rlcli.resume(run)
    assert (result.status, result.steps) == ("finished", 240)
    assert result.updates > before[-1]["train/n_updates"] and tiny.rows(run)[:5] == before
    assert [step for step, _ in tiny.events(run)["train/n_updates"]] == list(range(20, 241, 20))
