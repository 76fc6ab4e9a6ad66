"""A reported score is the policy's own, on the task that is named."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from fixtures import cases, tiny

import rlcli
from rlcli.store import checkpoints
from rlcli.store.folder import RunFolder


def test_a_stochastic_policy_is_scored_as_what_it_is(cli):
    result = rlcli.train({"env": f"{cases.__file__}:Corridor", "agent": "ppo", "steps": 20_000}, out="run")
    assert result.actions == "sampled" and result.mean_return > -20
    assert -14 < rlcli.evaluate(result, episodes=1000).mean_return < -11
    assert cli("eval", "run", "--greedy", "--episodes", "3", "--json").json["mean_return"] == -200
    policy = rlcli.load(result)
    assert {policy.act(0) for _ in range(50)} == {0, 1}
    assert len({policy.act(0, greedy=True) for _ in range(50)}) == 1
    assert rlcli.resume(result, ["eval.actions=greedy"]).mean_return == -200


def test_a_policy_stays_greedy_where_sampling_is_no_better():
    result = rlcli.train({"env": f"{cases.__file__}:Pick", "agent": "ppo", "steps": 4000})
    assert (result.actions, result.mean_return) == ("greedy", 10)


def test_the_cap_allows_for_the_episodes_that_training_has_seen_end():
    config = {"env": f"{cases.__file__}:Year", "agent": "ppo", "steps": 13_000, "eval": {"episodes": 1}}
    result = rlcli.train(config, out="run")
    assert result.mean_return == rlcli.evaluate(result, episodes=1).mean_return == 12_000
    capped = rlcli.resume(result, ["eval.max_steps=100"])
    assert capped.mean_return == 100 and any("100" in note for note in rlcli.compare(capped).notes)


TASK = '''
"""A task."""
import numpy as np
from fixtures.cases import Pick
from tariffs import BONUS

class Task(Pick):
    def __init__(self, csv):
        self.scale = float(np.loadtxt(csv))

    def reward(self, action):
        return 1 * self.scale * super().reward(action) + BONUS
'''


def project(folder):
    Path(folder).mkdir()
    for name, text in {"task.py": TASK, "tariffs.py": "BONUS = 0", "scale.csv": "1"}.items():
        Path(folder, name).write_text(text)
    return tiny.config("ppo", {"id": f"{folder}/task.py:Task", "kwargs": {"csv": f"{folder}/scale.csv"}})


def edit(file, old, new):
    Path(file).write_text(Path(file).read_text().replace(old, new))


@pytest.mark.parametrize(
    "change", [("task.py", "1 *", "0.5 *"), ("scale.csv", "1", "0.5"), ("tariffs.py", "0", "-1")]
)
def test_an_edited_task_is_another_task(change, cli):
    config = project("code")
    tiny.train("a", config)
    edit(f"code/{change[0]}", *change[1:])
    tiny.train("b", config)
    comparison = rlcli.compare("a", "b")
    assert len(comparison.tasks) == 2 and comparison.winner is None
    assert (
        rlcli.evaluate("a", episodes=1).changed == [change[0]] and not rlcli.evaluate("b", episodes=1).changed
    )
    with pytest.warns(UserWarning, match=f"{change[0]} changed.*`best` starts again"):
        rlcli.resume("a", steps=260)
    assert checkpoints.load(Path("a/checkpoints/best.safetensors")).header["steps"] == 260


@pytest.mark.filterwarnings("error")
def test_a_task_that_was_moved_or_commented_is_the_same_task():
    tiny.train("a", project("code"))
    moved = project("moved")
    shutil.rmtree("code")
    edit("moved/task.py", '"""A task."""', '"""Mine."""  # with a comment\n')
    tiny.train("b", moved | {"seed": 1})
    [group] = rlcli.compare("a", "b").groups
    assert group.seeds == 2
    rlcli.resume("a", ["env.id=moved/task.py:Task", "env.kwargs.csv=moved/scale.csv", "steps=260"])


class Reporting(cases.Pick):
    def __init__(self, report):
        self.report, self.episodes = report, 0

    def reset(self, *, seed=None, options=None):
        self.episodes += 1
        if self.episodes % 10 == 0:
            with open(self.report, "a") as file:
                file.write("more")
        return super().reset(seed=seed)


@pytest.mark.filterwarnings("error")
def test_a_file_that_the_environment_writes_is_no_part_of_its_task():
    Path("report.csv").touch()
    for seed in range(2):
        env = {"id": f"{__file__}:Reporting", "kwargs": {"report": "report.csv"}}
        rlcli.resume(tiny.train(f"runs/{seed}", tiny.config("ppo", env, seed=seed), stop_at=140))
    assert [group.seeds for group in rlcli.compare("runs").groups] == [2]


def test_environments_from_python_with_other_arguments_are_other_tasks():
    class Costly(cases.Pick):
        def __init__(self, cost):
            self.cost = cost

    for out, cost, seed in (("a", 1, 0), ("b", 1, 1), ("c", 2, 0)):
        rlcli.train(tiny.config(seed=seed), env=lambda cost=cost: Costly(cost), out=out)
    assert [task.groups[0].seeds for task in rlcli.compare("a", "b", "c").tasks] == [2, 1]


def test_a_nan_after_the_first_evaluation_points_to_the_best_policy():
    class Glitch(cases.Pick):
        steps = 0

        def reward(self, action):
            self.steps += 1
            return np.nan if self.steps == 100 else 0.0

    with pytest.raises(rlcli.JobError, match=r"best policy so far is kept, in run/checkpoints/best"):
        rlcli.train(tiny.config(checkpoint={}), env=Glitch, out="run")


def test_compiling_counts_in_no_time_and_changes_no_bit(cli):
    words = "train", "env=CartPole-v1", "agent=actor-critic", "env.num_envs=4", "steps=1000", "--json"
    first, second = (
        cli(*words, env={"NUMBA_CACHE_DIR": str(Path("cache").resolve())}).json for _ in range(2)
    )
    logged = RunFolder(Path(first["run"])).metrics()[-1]["time/time_elapsed"]
    assert logged <= first["seconds"] < first["compile_seconds"] and second["compile_seconds"] == 0
    assert Path(first["checkpoint"]).read_bytes() == Path(second["checkpoint"]).read_bytes()
