import json
import signal
from pathlib import Path
from statistics import fmean

import pytest
from fixtures.many import TINY, crawling, faulty_config, final, write_config

import rlcli
from rlcli.agents.registry import BUILT_IN
from rlcli.config.sources import draft_from
from rlcli.experiments.search_space import default_space, landmarks, read_space
from rlcli.experiments.study import Study, Trial
from rlcli.training.run import Run

SMALL = "--seeds", 2, "--fresh-seeds", 2, "--jobs", 1


def study_of(space, **fields):
    sizes = {"seed": 0, "budget": 99, "seeds": 3, "fresh_seeds": 1, "prune": True, "metric": "mean_return"}
    return Study(config={}, config_folder=".", space=read_space(space), **sizes | fields)


def test_the_winner_is_scored_on_fresh_seeds_and_its_yaml_runs_anywhere(cli, monkeypatch):
    config, _ = faulty_config()
    study = cli("tune", config, "agent.gamma=0.9", "--trials", 8, *SMALL, "--out", "t", "--json").json
    trials, best = study["trials"], study["best"]
    assert all(
        "agent.gamma" not in trial["params"] and "agent.lr.start" in trial["params"] for trial in trials
    )
    assert best["score"] == max(trial["score"] for trial in trials if trial["state"] == "complete")
    for trial in trials:
        runs = list(Path(f"t/trials/trial-{trial['number']}").glob("seed-*"))
        assert len(runs) == len(trial["scores"]) == (1 if trial["state"] == "pruned" else 2)
    fresh = study["tuned"]["runs"]
    assert [Path(run["run"]).name for run in fresh] == ["seed-2", "seed-3"]
    assert study["mean_return"] == fmean(run["mean_return"] for run in fresh)

    assert {run.seed for group in rlcli.compare("t").groups for run in group.runs} == {2, 3}

    expected, written = final(fresh[1]["run"]), Path(study["config"]).read_text()
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    Path("moved.yaml").write_text(written)
    assert final(rlcli.train("moved.yaml", seed=3)) == expected


def test_naming_the_agent_leaves_its_settings_to_search(cli):
    Path("c.yaml").write_text("env: CartPole-v1\nagent: dqn\nsteps: 50\n")
    study = cli("tune", "c.yaml", "agent=linear-vfa", "--trials", 2, *SMALL, "--json").json
    assert study["trials"][0]["params"].keys() == default_space("linear-vfa", False).keys()


def test_a_stopped_and_extended_study_equals_an_unbroken_one(cli, as_another_user):
    config, cues = faulty_config(steps=1500)
    words = "tune", config, "agent.lr=1e-4..1e-2", "agent.network.hidden=[4],[8,8]", *SMALL
    with crawling(cues, 1, *words, "--trials", 2, "--out", "broken") as (process, _):
        process.send_signal(signal.SIGINT)
        assert process.wait(60) == 130
    as_another_user()
    with pytest.raises(rlcli.InputError, match=r"faulty\.py:Faulty"):
        rlcli.resume("broken")
    with pytest.raises(rlcli.InputError, match="Only trials=N"):
        rlcli.resume("broken", steps=9, trust=True)
    shown = cli("resume", "broken", "trials=3", "--jobs", 1, "--trust").out
    assert "On fresh seeds" in shown and "rlcli train broken/best.yaml" in shown
    cli(*words, "--trials", 3, "--out", "whole")
    assert Path("broken/experiment.json").read_text() == Path("whole/experiment.json").read_text()
    assert [(entry.kind, entry.status) for entry in rlcli.list_runs(".")] == [("study", "finished")] * 2


def test_a_failed_trial_is_a_finding_and_a_prediction_is_tuned_for_its_error():
    config = {"env": "FrozenLake-v1", "agent": {"name": "linear-vfa", "policy": "random"}, "steps": 300}
    space = {"agent.method": ["td", "monte-carlo"], "agent.replay": [True], "agent.lr": "0.01..0.5"}
    with pytest.raises(rlcli.InputError, match="replay is for"):
        rlcli.train(config, {"agent.method": "monte-carlo", "agent.replay": True})
    study = rlcli.tune(config, space=space, trials=6, seeds=1, fresh_seeds=1, jobs=1)
    assert {trial.state for trial in study.trials} == {"complete", "failed"} and study.status == "finished"
    assert study.best.score == min(trial.score for trial in study.trials if trial.state == "complete")


def test_a_stored_study_needs_trust_for_code_in_its_space_and_a_damaged_one_is_named():
    Path("t").mkdir()
    Path("planted.py").write_text("open('imported', 'w')")
    study = study_of({"agent.network": ["auto", "planted.py:Net"]}).model_dump() | {"config": TINY}
    Path("t/experiment.json").write_text(json.dumps(study))
    with pytest.raises(rlcli.InputError, match=r"planted\.py:Net"):
        rlcli.resume("t")
    study["trials"] = [{"number": 0, "params": {"agent.network": "planted.py:Other"}}]
    Path("t/experiment.json").write_text(json.dumps(study))
    with pytest.raises(rlcli.InputError, match=r"experiment\.json.*does not fit"):
        rlcli.resume("t")
    assert not Path("imported").exists()


@pytest.mark.parametrize(
    ("metric", "pruned"), [("mean_return", [True, False]), ("value_error", [False, True])]
)
def test_a_trial_is_pruned_when_its_seeds_so_far_are_below_the_median(metric, pruned):
    study = study_of({"agent.lr": "0.1..0.9"}, metric=metric)
    for scores in ([1, 1, 1], [2, 2, 2], [3, 3, 3], [4, 4, 4], [4, 0], [1, 5]):
        state = "complete" if len(scores) == 3 else "running"
        study.trials.append(
            Trial(number=len(study.trials), params={"agent.lr": 0.5}, state=state, scores=scores)
        )
    assert list(map(study.should_prune, study.trials[4:])) == pruned


def test_the_search_closes_in_on_what_is_good():
    study = study_of({"x": "0.0..1.0"})
    for _ in range(30):
        trial = study.suggest()
        trial.state, trial.scores = "complete", [-abs(trial.params["x"] - 0.7)]
        study.trials.append(trial)
    assert fmean(trial.score for trial in study.trials[-10:]) > -0.2  # at random it would be -0.29


@pytest.mark.parametrize("agent", BUILT_IN)
def test_both_ends_of_each_default_space_assemble(agent):
    env = "Pendulum-v1" if agent == "sac" else "FrozenLake-v1"
    for end in (0, -1):
        params = {key: landmarks(part)[end] for key, part in default_space(agent, predicts=False).items()}
        with Run(draft_from({"env": env, "agent": agent}, params)) as run:
            assert run.config.agent.lr.start == params["agent.lr.start"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"overrides": ["agent.lr=1e-2..1e-4"]}, "low end"),
        ({"overrides": ["agent.gamma=0.9..1.5"]}, "reaches gamma=1.5"),
        ({"overrides": ["agent.rollout_steps=1.5..9"]}, "whole number"),
        ({"overrides": ["seed=1..9"]}, "--seeds"),
        ({"space": {"agent.lrr": [1, 2]}}, "Did you mean"),
        ({"space": {"agent.lr": 3}}, "LOW..HIGH"),
        ({"space": {"agent.lr": {"low": 0, "high": 1, "log": True}}}, "above 0"),
        ({"space": {}}, "nothing to search"),
        ({"space": "absent.yaml"}, "Cannot read"),
        ({"trials": 0}, "at least 1"),
    ],
)
def test_a_bad_space_is_refused_before_any_folder_exists(options, message):
    with pytest.raises(rlcli.InputError, match=message):
        rlcli.tune(write_config(), **options)
    assert not Path("runs").exists()
