import signal
from pathlib import Path

import pytest
from fixtures.many import TINY, crawling, faulty_config, final, statuses, write_config

import rlcli


def test_a_sweep_is_a_group_for_each_point_named_by_what_varies(cli):
    grid = ["agent.lr=1e-3,3e-4", "agent.network.hidden=[8,8],[4]", "steps=400"]
    swept = cli("sweep", write_config(), *grid, "--seeds", 2, "--out", "s", "--json").json
    names = {f"lr={lr},hidden={hidden}" for lr in ("0.001", "0.0003") for hidden in ("8_8", "4")}
    assert {group["name"]: group["seeds"] for group in swept["groups"]} == dict.fromkeys(names, 2)
    assert statuses(swept) == ["finished"] * 8 and "winner" in swept
    alone = rlcli.train("tiny.yaml", ["agent.lr=3e-4", "agent.network.hidden=[4]"], seed=1, steps=400)
    assert final("s/lr=0.0003,hidden=4/seed-1") == final(alone)
    with pytest.raises(rlcli.InputError, match="Name one of its groups"):
        rlcli.evaluate("s")


def test_a_stopped_sweep_resumes_and_ends_in_the_comparison(cli, as_another_user):
    config, cues = faulty_config(steps=3000)
    words = "sweep", config, "agent=actor-critic,reinforce", "--seeds", 2, "--jobs", 1, "--out", "s"
    with crawling(cues, 1, *words) as (process, _):
        with pytest.raises(rlcli.InputError, match="in use"):
            rlcli.resume("s/agent=reinforce", trust=True)
        process.send_signal(signal.SIGTERM)
        assert process.wait(60) == 143
    as_another_user()
    with pytest.raises(rlcli.InputError, match=r"faulty\.py:Faulty"):
        rlcli.resume("s")
    assert rlcli.list_runs(".")[0].status == "interrupted"
    shown = cli("resume", "s", "--trust").out
    assert rlcli.compare("s").verdict in shown and rlcli.list_runs(".")[0].finished == 4


def test_values_that_would_share_a_folder_or_leave_it_get_their_own():
    swept = rlcli.sweep(TINY, {"log.info": [["../a b"], ["../a;b"]]}, ["steps=100"], seeds=1, jobs=1)
    assert sorted(run.run.parent.name for run in swept.runs) == ["log.info=a-b,1", "log.info=a-b,2"]
    assert {run.run.parent.parent for run in swept.runs} == {swept.run}


@pytest.mark.parametrize(
    ("grid", "message"),
    [
        (["agent.lr=1e-3"], "Nothing varies"),
        (["agent.gamma=0.9,1.5"], "With gamma=1.5"),
        (["agent.lr=1e-3,0.001"], "same config"),
        (["seed=1,2"], "--seeds"),
        (["agent.lr=1,2", "agent.lr=3,4"], "twice"),
        (["agent.lr"], "KEY=VALUE"),
        (["env=CartPole-v1,Pendulum-v1", "agent=dqn", "steps=2000"], "Discrete"),
        ({"agent.lr": 0.1}, "list of values"),
        ({"steps": range(1, 1000), "agent.lr": range(1, 1000)}, "limit"),
    ],
)
def test_a_bad_grid_is_refused_before_any_folder_exists(grid, message):
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.sweep(TINY, grid)
    assert not Path("runs").exists()


def test_a_sweep_over_steps_keeps_its_budgets():
    rlcli.sweep(write_config(), {"steps": [100, 200]}, seeds=1, jobs=1, out="s")
    with pytest.raises(rlcli.InputError, match="named for their steps"):
        rlcli.resume("s", steps=300)
