"""`rlcli compare`: pooling, figures and verdicts, on stored runs whose scores are known."""

import json
import shlex
import shutil
from pathlib import Path

import pytest
from scipy import stats
from typer.testing import CliRunner

import rlcli
from rlcli.cli.app import app
from rlcli.cli.output import console
from rlcli.config import reader
from rlcli.envs.making import FROM_PYTHON
from rlcli.store.folder import RunFolder, RunRecord

HIGH, MIDDLE, LOW = [500, 490, 480, 500, 470], [500, 300, 480, 200, 470], [100, 140, 120, 90, 160]


def make_run(path, score, seed=0, *, steps=1000, env=None, agent=None, record=None, **settings):
    """A run whose evaluations rise in a straight line to `score`, at 100 steps a second."""
    folder = RunFolder(Path(path))
    folder.path.mkdir(parents=True)
    config = {
        "env": {"id": "CartPole-v1", "kwargs": {}, "wrappers": [], "num_envs": 1} | (env or {}),
        "agent": {"name": "dqn", "lr": 0.001} | (agent or {}),
        "steps": steps,
        "seed": seed,
    }
    folder.config_file.write_text(reader.dump(config | settings), encoding="utf-8")
    fields = {"status": "finished", "steps": steps, "mean_return": score, "threshold": 475} | (record or {})
    folder.write_record(RunRecord(**fields))
    rows = [
        {
            "step": step,
            "time/time_elapsed": step / 100,
            "rollout/return": score * step / steps / 2,
            "rollout/ep_rew_mean": step / 100,
            "eval/mean_reward": score * step / steps,
            "eval/value_error": 1 - step / steps,
        }
        for step in range(100, fields["steps"] + 1, 100)
    ]
    folder.metrics_file.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return folder


def make_group(path, scores, *, agent=None, **options):
    """Groups with different folder names get different settings."""
    agent = agent or {"variant": Path(path).name}
    for seed, score in enumerate(scores):
        make_run(Path(path, f"seed-{seed}"), score, seed, agent=agent, **options)


def run_compare(*arguments, status=0, columns=120):
    console.cache_clear()
    result = CliRunner().invoke(
        app, ["compare", *arguments], env={"COLUMNS": str(columns)}, catch_exceptions=False
    )
    console.cache_clear()
    assert result.exit_code == status, result.output
    return result


def compare(*arguments):
    return json.loads(run_compare(*arguments, "--json").stdout)


def column(result, key):
    return [group[key] for group in result["groups"]]


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_a_clear_winner_with_scipys_figures():
    make_group("low", LOW)
    make_group("high", HIGH)
    result = compare("low", "high")
    assert (column(result, "name"), column(result, "seeds")) == (["low", "high"], [5, 5])
    assert column(result, "mean_return") == [122, 488]
    assert column(result, "interval")[1] == pytest.approx(stats.t.interval(0.95, 4, 488, stats.sem(HIGH)))
    (test,) = result["environments"][0]["tests"]
    assert test["p_value"] == pytest.approx(stats.ttest_ind(HIGH, LOW, equal_var=False).pvalue)
    assert result["winner"] == "high"
    assert result["verdict"].startswith("high is better than low by 366 in mean return")
    assert result["differing_settings"] == ["agent.variant"]


def test_threshold_and_area():
    make_group("a", [1000, 500, 100])
    make_group("b", [1000, 100, 100])
    a, b = compare("a", "b")["groups"]
    assert [run["steps_to_threshold"] for run in a["runs"]] == [500, 1000, None]
    assert (a["solved"], a["steps_to_threshold"], a["seconds_to_threshold"]) == (2, 1000, 10)
    assert (b["solved"], b["steps_to_threshold"]) == (1, None)  # its one quick seed does not speak for it
    assert b["auc"] == pytest.approx(400 * 0.55)
    assert compare("b", "--curve", "train")["groups"][0]["auc"] == pytest.approx(200 * 0.55)


def test_too_close_to_tell_says_how_many_seeds_would():
    make_group("high", HIGH)
    make_group("middle", MIDDLE)
    make_group("low", LOW)
    result = compare(".")
    needed = result["environments"][0]["seeds_needed"]
    assert result["winner"] is None
    assert result["verdict"].startswith("The data cannot tell high from middle")
    assert needed > 5
    assert f"about {needed} seeds" in result["verdict"]
    assert "does beat low" in result["verdict"]


@pytest.mark.parametrize(
    ("few", "many"), [([500, 490], LOW), ([500, 490, 495], [500, 100, 480, 90, 470, 120, 490, 110, 95, 105])]
)
def test_a_lead_that_rests_on_few_seeds_is_no_win(few, many):
    make_group("few", few)
    make_group("many", many)
    result = compare("few", "many")
    (test,) = result["environments"][0]["tests"]
    assert test["p_value"] == pytest.approx(stats.ttest_ind(few, many, equal_var=False).pvalue)
    assert test["p_value"] < 0.05
    assert (result["winner"], test["significant"]) == (None, False)
    assert f"{len(few)} seeds of few can miss a rare failure" in result["verdict"]
    assert result["environments"][0]["commands"][-1] == "rlcli compare runs/few-10-seeds runs/many-10-seeds"


def test_three_seeds_can_beat_five():
    make_group("high", HIGH[:3])
    make_group("low", LOW)
    assert compare("high", "low")["winner"] == "high"


def test_no_command_is_offered_for_an_environment_made_by_a_function():
    make_run("a", 1, env={"id": FROM_PYTHON})
    make_run("b", 2, env={"id": FROM_PYTHON}, agent={"lr": 0.5})
    assert compare("a", "b")["environments"][0]["commands"] == []


def test_holm_withholds_a_win_that_one_test_alone_would_give():
    make_group("a", [10, 11, 12, 13, 14])
    make_group("b", [7.5, 8.5, 9.5, 10.5, 11.5])
    make_group("c", [7.4, 8.4, 9.4, 10.4, 11.4])
    assert [compare("a", "b")["winner"], compare("a", "c")["winner"], compare(".")["winner"]] == [
        "a",
        "a",
        None,
    ]


def test_one_seed_a_side_names_no_winner_however_many_episodes():
    make_run("runs/a b", 500, record={"returns": [500] * 100})
    make_run("runs/c", 20, agent={"lr": 1.0}, record={"returns": [20] * 100})
    Path("runs/c-10-seeds").mkdir()
    result = compare("runs/a b", "runs/c")
    assert (result["winner"], column(result, "seeds"), column(result, "interval")) == (
        None,
        [1, 1],
        [None] * 2,
    )
    assert "a b scored higher" in result["verdict"]
    assert "nothing sure about the method" in result["verdict"]
    assert list(map(shlex.split, result["environments"][0]["commands"])) == [
        ["rlcli", "train", "runs/a b/config.yaml", "--seeds", "10", "--out", "runs/a-b-10-seeds"],
        ["rlcli", "train", "runs/c/config.yaml", "--seeds", "10", "--out", "runs/c-10-seeds-2"],
        ["rlcli", "compare", "runs/a-b-10-seeds", "runs/c-10-seeds-2"],
    ]


def test_a_single_seed_is_never_beaten_or_a_winner():
    make_group("high", HIGH)
    make_group("low", LOW)
    make_group("lucky", [900])
    make_group("unlucky", [9])
    assert compare("high", "low", "lucky")["winner"] is None
    assert "one seed of unlucky" in compare("high", "low", "unlucky")["verdict"]


@pytest.mark.parametrize(
    ("other", "winner", "words"),
    [
        ([500] * 5, None, "both scored 500 on every seed"),
        ([9] * 2, None, "no seed varied"),
        ([9] * 5, "perfect", "exact p = 0.008"),
        (LOW, "perfect", "by 378"),
    ],
)
def test_seeds_that_all_score_the_same(other, winner, words):
    make_group("perfect", [500] * 5)
    make_group("other", other)
    result = compare("perfect", "other")
    assert result["winner"] == winner
    assert words in result["verdict"]


def test_runs_that_differ_only_in_seed_or_bookkeeping_are_pooled():
    make_run("a", 100, 1)
    make_run("b", 200, 2, threads=4, checkpoint={"keep": 1}, log={"every": 5})
    result = compare("a", "b")
    assert (column(result, "name"), column(result, "seeds"), result["winner"]) == (["a+b"], [2], None)


def test_a_seed_given_twice_counts_once_and_the_finished_copy_wins():
    make_run("stopped", 50, 0, agent={"variant": "a"}, record={"status": "interrupted", "steps": 500})
    make_group("a", [100, 200])
    shutil.copytree("a", "copy")
    result = compare("stopped", "a", "a/seed-1", "copy")
    assert (column(result, "seeds"), column(result, "mean_return")) == ([2], [150])
    assert "counts once" in result["notes"][0]


def test_names_are_lengthened_until_they_differ():
    make_run("x/run", 1)
    make_run("y/run", 2, agent={"lr": 0.5})
    make_group("mixed", [1, 2])
    make_run("mixed/seed-2", 3, 2, agent={"variant": "mixed"}, steps=2000)
    assert column(compare("x/run", "y"), "name") == ["x/run", "y/run"]
    assert column(compare("mixed"), "name") == ["mixed (steps=1000)", "mixed (steps=2000)"]
    assert column(compare("mixed/seed-0", "mixed/seed-1"), "name") == ["mixed"]


@pytest.mark.parametrize(
    ("options", "ranked"),
    [
        ({"env": {"id": "Acrobot-v1"}}, False),
        ({"env": {"kwargs": {"gravity": float("inf")}}}, False),
        ({"env": {"wrappers": [{"name": "ClipReward", 1: 2}]}}, False),
        ({"env": {"max_episode_steps": 200}}, False),
        ({"eval": {"max_steps": 50}, "record": {"cap": 50, "capped": 1}}, False),
        ({"eval": {"max_steps": 50}, "record": {"cap": 50}}, True),
        ({"agent": {"policy": "random"}, "record": {"value_error": 0.1}}, False),
        ({"env": {"num_envs": 8, "subprocess": True}}, True),
    ],
)
def test_only_one_environment_is_ranked(options, ranked):
    make_group("high", HIGH)
    make_group("low", LOW, **options)
    result = compare("high", "low")
    assert result["winner"] == ("high" if ranked else None)
    assert len({each["name"] for each in result["environments"]}) == (1 if ranked else 2)
    assert result["aggregate"] == []


def test_methods_that_cover_several_environments_get_an_aggregate():
    for env, scale in (("A-v0", 1), ("B-v0", 1000)):
        for name, scores in (("dqn", [0, 1, 1, 2]), ("ppo", [8, 9, 9, 10])):
            agent = {"name": name, "lr": scale}
            make_group(f"{env}/{name}", [scale * score for score in scores], env={"id": env}, agent=agent)
    make_group("A-v0/other", [3, 4, 4], env={"id": "A-v0"}, agent={"name": "other"})
    result = compare(".")
    assert [(each["name"], round(each["iqm"], 9)) for each in result["aggregate"]] == [
        ("ppo", 0.9),
        ("dqn", 0.1),
    ]
    assert [each["winner"] for each in result["environments"]] == ["A-v0/ppo", "B-v0/ppo"]
    assert result["winner"] is None
    assert "Across 2 environments" in run_compare(".").stdout


def test_prediction_is_ranked_by_value_error():
    for name, score, error in (("td", 1, 0.1), ("mc", 2, 0.5)):
        for seed in range(3):
            agent, record = {"policy": "random", "method": name}, {"value_error": error + seed / 100}
            make_run(f"{name}/seed-{seed}", score, seed, agent=agent, record=record)
    result = compare("mc", "td")
    assert result["winner"] == "td"
    assert "by 0.4 in mean value error" in result["verdict"]
    assert column(result, "value_error") == pytest.approx([0.51, 0.11])
    assert column(result, "solved") == [None, None]


def test_unfinished_failed_and_damaged_runs_are_shown_and_never_count_as_zero():
    make_group("a", [100, 200])
    same = {"agent": {"variant": "a"}}
    make_run("a/seed-2", 9, 2, record={"status": "failed", "steps": 300, "error": "NaN reward"}, **same)
    make_run("a/seed-3", 9, 3, record={"status": "pending", "steps": 0}, **same).metrics_file.unlink()
    make_run("a/seed-4", float("nan"), 4, **same)
    make_run("a/seed-5", 9, 5, **same).record_file.write_text("{")
    make_run("b", 900, record={"status": "running", "steps": 500})
    result = compare("a", "b", "--html", "page.html")
    assert (column(result, "seeds"), column(result, "mean_return")) == ([2, 0], [150, None])
    assert (column(result, "auc")[1], result["winner"]) == (None, None)
    shown = run_compare("a", "b").stdout
    for words in (
        "2 of 5",
        "failed at step 300",
        "NaN reward",
        "pending",
        "no finite score",
        "killed",
        "seed-5",
    ):
        assert words in shown
    assert "nothing to rank" in run_compare("a/seed-3", "--plot", "empty.svg").stdout


def test_unequal_budgets_are_stated_and_areas_cover_the_shared_steps():
    make_group("long", HIGH, steps=2000)
    make_group("short", LOW)
    result = compare("long", "short")
    assert "unequal budgets: 2,000 steps against 1,000" in result["verdict"]
    assert column(result, "auc") == pytest.approx([244 * 0.55, 122 * 0.55])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["runs/frist"], "Did you mean 'runs/first'?"),
        (["runs/empty"], "holds no runs"),
        (["runs/first/config.yaml"], "such as runs/first"),
        (["runs/first", "runs/damaged"], "metrics.jsonl, line 1"),
        (["runs/first", "--plot", "curves.gif"], ".png, .svg or .pdf"),
        (["runs/first", "--csv", "runs"], "Cannot write runs"),
        (["runs/first", "--csv", "link"], "Cannot write link"),
    ],
)
def test_mistakes_are_explained(arguments, words):
    make_run("runs/first", 1)
    make_run("runs/damaged", 1).metrics_file.write_text("oops\n")
    Path("runs/empty").mkdir()
    Path("link").symlink_to("runs/first/run.json")
    result = run_compare(*arguments, "--json", status=2)
    assert words in result.stderr
    assert result.stdout == ""


def test_from_python():
    class Trained:
        def __fspath__(self):
            return "low"

    make_group("high", HIGH)
    make_group("low", LOW)
    comparison = rlcli.compare("high", Trained())
    assert comparison.to_dict() == rlcli.compare([Path("high"), "low"]).to_dict() == compare("high", "low")
    assert comparison.verdict in repr(comparison)
    assert "<table" in comparison._repr_html_()
    with pytest.raises(rlcli.InputError, match="at least one"):
        rlcli.compare([])
