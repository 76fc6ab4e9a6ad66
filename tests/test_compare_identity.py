"""Which runs `compare` takes for one task or one method, and what it says of how they were scored."""

import json
import shutil
from pathlib import Path

import pytest
from test_compare import HIGH, LOW, column, compare, make_group, make_run, run_compare

import rlcli
from rlcli.config import reader
from rlcli.store.folder import RunFolder

FORMAT_1 = Path(__file__).parent / "fixtures" / "format-1"


def own_task(folder="/work", code="shop.py", data="prices.csv", digests=("c0de00", "da7a00"), module=False):
    """What a run on the user's code, wrapper and data file stores."""
    source = code.removesuffix(".py") if module else f"{folder}/{code}"
    env = {
        "id": f"{source}:Shop",
        "kwargs": {"tables": [f"{folder}/{data}"]},
        "wrappers": [{"name": f"{source}:Discount", "kwargs": {}}],
    }
    files = dict(zip((code, data), digests, strict=False))
    return {"env": env, "python_path": folder if module else None, "record": {"task_files": files}}


@pytest.mark.parametrize("module", [False, True])
@pytest.mark.parametrize(
    ("change", "same"),
    [
        ({"folder": "/elsewhere"}, True),
        ({"code": "store.py", "data": "2024.csv"}, True),
        ({"digests": ("ed17ed", "da7a00")}, False),
        ({"digests": ("c0de00", "ed17ed")}, False),
        ({"digests": ()}, True),  # recorded no files, at the same paths
        ({"digests": (), "folder": "/elsewhere"}, False),
    ],
)
def test_a_task_is_its_code_and_data(module, change, same):
    make_group("a", HIGH, agent={"lr": 1}, **own_task(module=module))
    make_group("b", LOW, **own_task(module=module, **change))
    make_run("more", 1, 7, agent={"lr": 1}, **own_task(module=module, **change))
    result = compare("a", "b", "more")
    assert result["winner"] is None or same
    assert len({task["name"] for task in result["environments"]}) == (1 if same else 2)
    assert column(result, "seeds") == ([6, 5] if same else [5, 5, 1])


def test_an_edit_is_named_and_a_rerun_is_no_repeated_seed():
    make_run("a", 1, **own_task())
    make_run("b", 2, **own_task(digests=("ed17ed", "da7a00")))
    make_run("unknown", 3, **own_task(digests=()))
    result = compare("a", "b", "unknown")
    assert column(result, "environment") == [
        "shop.py:Shop (shop.py version c0de00)",
        "shop.py:Shop (shop.py version ed17ed)",
        "/work/shop.py:Shop",
    ]
    assert result["notes"] == ["shop.py has different contents in a and b, so each version is another task."]


def test_an_edited_agent_is_another_method_and_a_moved_one_is_not():
    for name, scores, folder, digest in (
        ("a", HIGH, "/x", "1"),
        ("b", LOW, "/x", "2"),
        ("c", LOW, "/y", "2"),
    ):
        make_group(
            name,
            scores,
            agent={"name": f"{folder}/mine.py:Mine"},
            record={"agent_files": {"mine.py": digest}},
        )
    result = compare("a", "b", "c")
    assert (column(result, "name"), result["winner"]) == (["a", "b+c"], "a")
    assert "another method" in result["notes"][-1]


def test_a_run_stored_before_a_key_existed_pools_with_a_new_one():
    old = RunFolder(Path(shutil.copytree(FORMAT_1 / "dqn", "old")))
    config = old.config()
    new = RunFolder(rlcli.train(config, seed=config["seed"] + 1).run)
    sparse = new.config()
    del sparse["env"]["subprocess"], sparse["python_path"]
    epsilon = sparse["agent"]["epsilon"]
    epsilon["fraction"] = epsilon.pop("steps") / sparse["steps"]
    new.config_file.write_text(reader.dump(sparse))
    assert list(map(len, column(compare("old", str(new.path)), "runs"))) == [2]


@pytest.mark.parametrize(("old_hits", "new_cap", "tasks"), [(0, 24_000, 1), (2, 10_000, 1), (2, 24_000, 2)])
def test_evaluations_cap_splits_tasks_only_where_it_cut_episodes_differently(old_hits, new_cap, tasks):
    make_run("a", 1, 0, eval={"max_steps": 10_000}, record={"cap": 10_000, "capped": old_hits})
    make_run("b", 1, 1, eval={"max_steps": "auto"}, record={"cap": new_cap})
    make_run("c", 1, 2, eval={"max_steps": 10_000, "every": 10_000}, record={"cap": 10_000})
    result = compare("a", "b", "c")
    assert len(result["environments"]) == tasks
    assert column(result, "seeds") == ([3] if tasks == 1 else [2, 1])


def test_capped_episodes_and_sampled_policies_are_stated():
    make_run("a/seed-0", 1, 0, record={"cap": 500, "capped": 3, "returns": [1] * 4})
    make_run("a/seed-1", 1, 1, record={"cap": 500, "actions": "sampled", "returns": [1] * 4})
    shown = run_compare("a", columns=200).stdout
    assert "3 of 8 final episodes were stopped at the cap of 500 steps" in shown
    assert "scored by sampling actions from the policy for seed 1" in shown


def test_a_cap_that_a_format_1_run_hit_is_found_in_its_checkpoint():
    config = {
        "env": "CliffWalking-v1",
        "agent": "linear-vfa",
        "steps": 5,
        "eval": {"max_steps": 7, "episodes": 2},
    }
    file = RunFolder(rlcli.train(config, out="run").run).record_file
    file.write_text(json.dumps(json.loads(file.read_text()) | {"format": 1, "cap": None, "capped": 0}))
    assert "2 of 2 final episodes were stopped at the cap of 7 steps" in compare("run")["notes"][0]


@pytest.mark.parametrize(("version", "seconds"), [(1, [1, 6]), (2, [5, 10])])
def test_compiling_counts_in_no_time(version, seconds):
    make_run("a", 1000, record={"format": version, "seconds": 10, "compile_seconds": 4})
    [run] = compare("a")["groups"][0]["runs"]
    assert [run["seconds_to_threshold"], run["seconds"]] == seconds


def test_different_agents_show_only_the_settings_that_tell():
    make_run("a", 1, agent={"n_step": 1, "buffer_size": 9})
    make_run("b", 2, agent={"n_step": 5, "buffer_size": 9})
    make_run("c", 3, agent={"name": "ppo", "lr": 0.5, "clip": 0.2}, steps=2000)
    shown = run_compare(".").stdout
    assert all(key in shown for key in ("agent.name", "agent.n_step", "steps"))
    assert not any(key in shown for key in ("agent.lr", "agent.clip", "agent.buffer_size"))
    assert "agent.clip" in compare(".")["differing_settings"]
