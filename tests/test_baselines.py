"""Baselines, totals from `info`, traces, and comparisons that score afresh."""

import csv
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from fixtures import cases, tiny
from scipy import stats
from test_compare import HIGH, LOW, compare, make_group, make_run, run_compare

import rlcli
from rlcli.evaluation import evidence
from rlcli.store.folder import RunFolder

SHOP, RULES = f"{__file__}:Shop", __file__


class Shop(gym.Env):
    """Say whether the demand on show is above a half. Each sale earns `price`, less a random rent."""

    observation_space = gym.spaces.Box(0, 1, (1,), np.float64)
    action_space = gym.spaces.Discrete(2, start=1)

    def __init__(self, price=1.0):
        self.price, self.demand = price, np.zeros(1)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.sales, self.day, self.rent = 0, 0, self.np_random.normal(0, 0.3)
        self.demand[:] = self.np_random.random()
        return self.demand, {}

    def step(self, action):
        sold = action == perfect(self.demand)
        self.sales, self.day, self.demand[:] = self.sales + sold, self.day + 1, self.np_random.random()
        info = {"sold": np.int8(sold), "costs": {"rent": self.rent}, "note": "=1+1\x1b[2J"}
        info |= {"is_success": self.sales == 5} if self.day == 5 else {}
        return self.demand, self.price * sold - self.rent, self.day == 5, False, info


def perfect(observation):
    return 1 + int(observation[0] > 0.5)


def lazy(observation):
    return 1


def shop(baseline, **options):
    return rlcli.evaluate(baseline, overrides={"env": SHOP}, **options)


def train(out, overrides=(), **options):
    config = {"env": SHOP, "agent": {"name": "linear-vfa", "gamma": 0}, "steps": 2000}
    return rlcli.train(config, overrides, out=out, **options)


def test_a_policy_meets_its_baselines_on_the_same_episodes(cli):
    alone = rlcli.evaluate(train("run"))
    words = ["eval", "run", "--baseline", "random", "--baseline", f"{RULES}:lazy"]
    found = cli(*words, "--json").json
    chance, rule = found["baselines"]
    assert found["returns"] == alone.returns and rule["returns"] == shop(lazy).returns
    assert chance["returns"] == shop("random").returns
    expected = stats.ttest_rel(found["returns"], rule["returns"]).confidence_interval()
    assert rule["interval"] == pytest.approx(tuple(expected)) and 2 < rule["difference"] < 3
    assert rule["info"]["costs.rent"] == found["info"]["costs.rent"]
    assert found["verdict"].startswith("The policy is better than random by")
    assert "this one policy" in found["verdict"] and found["verdict"] in cli(*words).out


def test_a_baseline_alone_with_its_success_rate_and_totals(cli):
    found = cli("eval", f"{RULES}:perfect", f"env={SHOP}", "--episodes", 20, "--json").json
    assert (found["success_rate"], found["info"]["sold"], found["checkpoint"]) == (1, 100, None)
    assert found["info"].keys() == {"sold", "costs.rent", "is_success"}
    assert 0 < shop("random").success_rate < 0.15
    assert rlcli.evaluate("random", env=cases.Pick).success_rate is None
    with pytest.raises(rlcli.InputError, match="needs an environment"):
        rlcli.evaluate("random")


def test_what_the_verdict_admits():
    assert "ties with twin" in shop(lazy, baselines={"twin": lazy}).verdict
    assert "is worse than perfect" in shop(lazy, baselines=perfect).verdict
    assert "play more episodes" in shop(perfect, baselines=lazy, episodes=5).verdict
    assert "play more episodes" in shop(perfect, baselines=lazy, episodes=1).verdict
    fixed = rlcli.evaluate(
        lambda _: 0, baselines=lambda _: 3, overrides=["env=CliffWalking-v1", "eval.max_steps=3"]
    )
    assert "ties" in fixed.verdict and fixed.baselines[0].capped == 100
    fixed = rlcli.evaluate(
        lambda _: 0, baselines=lambda _: 1, overrides=["env=CliffWalking-v1", "eval.max_steps=3"]
    )
    assert "by 297 in every episode" in fixed.verdict and "all one scenario" in fixed.verdict


@pytest.mark.parametrize(
    ("env", "rule", "said"),
    [
        (SHOP, lambda _: 0, r"returned 0, which is out of bounds.*Discrete\(2, start=1\)"),
        (SHOP, lambda _: 1.5, "not whole"),
        (SHOP, lambda _: None, "not made of numbers"),
        (SHOP, lambda _: (1, None), "not made of numbers"),
        (SHOP, lambda _: [1, 2], r"has shape \(2,\)"),
        ("Pendulum-v1", lambda _: np.nan, "not finite"),
        ("Pendulum-v1", lambda _: [2.1], "out of bounds.*from -2 to 2"),
        ("Taxi-v4", lambda _: 5, r"mask forbids.*rule\(observation, mask\)"),
        (SHOP, lambda seen: seen[3], r"raised IndexError.*step 0.*test_baselines\.py, line \d+"),
        (SHOP, lambda: 1, "takes one observation"),
        (SHOP, f"{RULES}:perfcet", "no function 'perfcet'. Did you mean 'perfect'"),
        (SHOP, "nowhere.py:rule", "nowhere.py, which does not exist"),
        (SHOP, RULES, "needs the name of a function"),
        (SHOP, "rnadom", "random or file.py:function"),
    ],
)
def test_a_bad_rule_gets_its_cause_and_leaves_no_trace(env, rule, said):
    with pytest.raises(rlcli.InputError, match=said):
        rlcli.evaluate("random", overrides={"env": env}, baselines=[rule], episodes=1, trace="trace.csv")
    assert not list(Path().iterdir())


def test_a_rule_may_keep_state_spoil_its_observation_or_read_the_mask():
    def vandal(observation):
        action, observation[:] = perfect(observation), 0
        return action

    class FirstDayOnly:
        day = 0

        def __call__(self, observation):
            self.day += 1
            return perfect(observation) if self.day == 1 else 3 - perfect(observation)

    spoilt, stateful = shop(perfect, baselines=[vandal, FirstDayOnly]).baselines
    assert spoilt.difference == 0 and stateful.info["sold"] == 100
    assert (
        rlcli.evaluate(lambda _, mask: mask.argmax(), overrides="env=Taxi-v4", episodes=1).mean_return == -200
    )


def test_a_rule_and_a_trace_take_an_action_with_parts():
    space = gym.spaces.Dict(size=gym.spaces.Box(0, 9, (2,)), stock=Shop.action_space)

    def scored(rule):
        return rlcli.evaluate(
            rule, env=lambda: gym.wrappers.TransformAction(Shop(), lambda a: a["stock"], space), trace="t.csv"
        )

    assert scored(lambda seen: {"stock": perfect(seen), "size": [0.5, 9]}).success_rate == 1
    row = next(csv.DictReader(Path("t.csv").read_text().splitlines()))
    assert (row["action_size_0"], row["action_size_1"]) == ("0.5", "9.0") and row["action_stock"] in "12"
    with pytest.raises(rlcli.InputError, match=r"whose \['size'\] is not made of numbers"):
        scored(lambda _: {"stock": 1})


def test_baselines_share_an_environment_that_allows_one_copy():
    found = rlcli.evaluate("random", env=cases.OneLicence, baselines=[lambda _: 0, lambda _: 1], episodes=3)
    assert len(found.baselines) == 2


@pytest.mark.parametrize("file", ["trace.csv", "trace.parquet"])
def test_a_trace_replays_exactly(file, monkeypatch):
    monkeypatch.setattr(evidence, "_CHUNK_CELLS", 20)  # is_success first appears in a later chunk
    if file.endswith(".parquet"):
        parquet = pytest.importorskip("pyarrow.parquet")
    found, env = shop("random", episodes=3, trace=file), Shop()
    if file.endswith(".parquet"):
        rows, note = parquet.read_table(file).to_pylist(), "=1+1\x1b[2J"
    else:
        texts, note = csv.DictReader(Path(file).read_text().splitlines()), "'=1+1\\x1b[2J"
        rows = [
            {k: v if k == "info_note" else json.loads(v.lower() or "null") for k, v in r.items()}
            for r in texts
        ]
    assert len(rows) == 15 and found.returns == shop("random", episodes=3).returns
    for row in rows:
        if row["step"] == 0:
            env.reset(seed=row["seed"])
        assert (row["observation_0"], row["seed"]) == (env.demand[0], found.seeds[row["episode"]])
        after, reward, terminated, _, info = env.step(row["action"])
        assert (row["next_observation_0"], row["reward"], row["terminated"]) == (after[0], reward, terminated)
        assert (row["info_is_success"], row["info_note"]) == (info.get("is_success"), note)


def test_a_trace_has_masks_marks_the_cap_and_leaves_out_pictures():
    def trace(*overrides, env=None):
        found = rlcli.evaluate("random", overrides=overrides, env=env, episodes=1, trace="t.csv")
        return found, list(csv.DictReader(Path("t.csv").read_text().splitlines()))

    assert all(row[f"mask_{row['action']}"] == "True" for row in trace("env=Taxi-v4")[1])
    rows = trace("env=CliffWalking-v1", "eval.max_steps=3")[1]
    assert [row["truncated"] for row in rows] == ["False", "False", "True"]
    space = gym.spaces.Dict(
        screen=gym.spaces.Box(0, 255, (64, 64, 3), np.uint8), demand=Shop.observation_space
    )
    screen = np.zeros((64, 64, 3), np.uint8)
    found, rows = trace(
        env=lambda: gym.wrappers.TransformObservation(
            Shop(), lambda x: {"screen": screen, "demand": x}, space
        )
    )
    assert found.untraced == ["observation['screen']"] and "observation_demand_0" in rows[0]
    with pytest.raises(rlcli.InputError, match=r"\.csv or \.parquet"):
        shop("random", trace="t.xlsx")


def stored_bytes():
    return {file: file.read_bytes() for file in Path("runs").rglob("*") if file.is_file()}


def test_groups_that_trained_apart_are_ranked_on_one_test_with_baselines(monkeypatch):
    for seed in range(4):
        train(f"runs/cheap/seed-{seed}", {"eval.env.kwargs.price": 3}, seed=seed)
        train(f"runs/upside-down/seed-{seed}", {"env.kwargs.price": -1}, seed=seed)
    before = stored_bytes()
    assert len(compare("runs")["environments"]) == 2
    assert "training  validation" in run_compare("runs/cheap").stdout

    words = ["runs", "env.kwargs.price=2", "--baseline", "random", "--episodes", "40"]
    found = compare(*words, "--csv", "all.csv", "--html", "all.html")
    assert found["winner"] == "cheap" and "cheap is better than random" in found["verdict"]
    assert found["environments"][0]["ranking"] == ["cheap", "random", "upside-down"]
    one = rlcli.evaluate("runs/cheap/seed-1", overrides="env.kwargs.price=2", episodes=40, baselines="random")
    assert found["groups"][0]["runs"][1]["mean_return"] == one.mean_return
    assert found["baselines"][0]["returns"] == one.baselines[0].returns
    assert Path("all.csv").read_text().splitlines()[-1].startswith('"random"')
    assert "upside-down over random" in Path("all.html").read_text()
    assert (
        rlcli.compare("runs/upside-down", baselines=[lazy, perfect], overrides="env.kwargs.price=1").winner
        == "perfect"
    )
    assert stored_bytes() == before

    monkeypatch.setenv("XDG_DATA_HOME", str(Path("someone else").absolute()))
    run_compare("runs")
    assert "--trust" in run_compare(*words, status=2).stderr
    run_compare(*words, "--trust")


def test_a_group_plays_a_baseline_once_and_a_time_budget_is_not_extended():
    group = train("group", {"stop.seconds": 0.1, "steps": 10**9}, seeds=2, jobs=1)
    steps, calls = [run.steps for run in group.runs], []
    assert [run.steps for run in rlcli.resume(group).runs] == steps
    found = rlcli.evaluate(group, episodes=30, baselines=lambda seen: calls.append(seen) or 1)
    assert len(calls) == 150 and "30 shared episodes and 2 seeds" in found.verdict
    assert found.to_dict()["baselines"][0]["difference"] == pytest.approx(
        found.mean_return - shop(lazy, episodes=30).mean_return
    )


def test_each_seed_meets_the_baseline_on_its_own_random_map():
    config = tiny.config("linear-vfa", {"id": "FrozenLake-v1", "kwargs": {"map_name": None}})
    runs = [rlcli.train(config, seed=seed, out=f"group/seed-{seed}") for seed in range(2)]
    rescored = rlcli.compare("group", baselines="random").groups[0].runs
    alone = [rlcli.evaluate(run, baselines="random").baselines[0].returns for run in runs]
    assert [run.fresh.baselines[0].returns for run in rescored] == alone


def test_budgets_are_what_was_allowed_not_what_was_used():
    for name, reason, stop in [
        ("a", "seconds", {"seconds": 5}),
        ("b", "return", {"seconds": 5, "return": 9}),
    ]:
        for seed in range(2):
            used = {"steps": 300 + 100 * seed + 200 * (name == "a"), "stopped_by": reason}
            make_run(f"timed/{name}/seed-{seed}", 9 + seed, seed, stop=stop, record=used)
    make_group("patient", HIGH, stop={"patience": 2}, record={"steps": 400, "stopped_by": "patience"})
    make_group("full", LOW)
    assert compare("timed")["notes"] == compare("patient", "full")["notes"] == []
    assert "5 seconds for a; 1,000 steps for full" in compare("timed/a", "full")["notes"][0]


def test_seeds_of_a_warm_started_group_are_pooled():
    for seed in range(4):
        make_run(f"each/seed-{seed}", 5, seed, start_from=f"/x/first/seed-{seed}")
        make_run(f"one/seed-{seed}", 5, seed, start_from="/x/first/seed-3")
        make_run(f"other/seed-{seed}", 5, seed, start_from=f"/x/second/seed-{seed}")
    assert [(group["name"], group["seeds"]) for group in compare(".")["groups"]] == [
        ("each", 4),
        ("one", 4),
        ("other", 4),
    ]


def test_one_validation_set_is_one_task_and_a_diagnosis_is_mentioned():
    validation = {"env": {"kwargs": {"year": 2024}}}
    make_run(
        "a", 5, env={"kwargs": {"year": 2022}}, eval=validation, record={"diagnosis": ["It has not learned."]}
    )
    make_run("b", 9, env={"kwargs": {"year": 2023}}, eval=validation)
    found = compare("a", "b")
    assert len(found["environments"]) == 1 and RunFolder(Path("a")).record().diagnosis[0] in found["notes"][0]
