import subprocess
import sys
from pathlib import Path

from rlcli.agents.registry import BUILT_IN
from rlcli.config.sources import presets
from rlcli.experiments.folders import Marker, write_marker
from rlcli.store.folder import RunFolder, RunRecord


def stored(path, env="CartPole-v1", **record):
    (folder := RunFolder(Path("runs", path))).path.mkdir(parents=True)
    folder.config_file.write_text(f"env: {{id: '{env}'}}\nagent: {{name: dqn}}\n")
    folder.write_record(RunRecord(**record))


def test_runs_and_groups_are_listed_with_their_status_and_no_code_is_imported(cli):
    Path("planted.py").write_text("open('imported', 'w')")
    stored("[red]one\x1b[2J", "planted.py:Env", status="running", steps=5, created="1")
    stored("group/seed-0", status="finished", mean_return=10.0, created="2")
    stored("group/seed-1", status="pending", created="2")
    write_marker(Path("runs/group"), Marker(kind="group"))
    stored("torn")
    Path("runs/torn/run.json").write_text("{")

    listed = [
        (e["kind"], e["status"], e["finished"], e["mean_return"]) for e in cli("list", "--json").json["runs"]
    ]
    assert listed == [
        ("run", "damaged", 0, None),
        ("run", "killed", 0, None),
        ("group", "interrupted", 1, 10),
    ]
    shown = cli("list").out
    assert r"runs/[red]one\x1b[2J" in shown and "group 1/2" in shown and "\x1b" not in shown
    assert [entry["status"] for entry in cli("list", "runs/group", "--json").json["runs"]] == [
        "finished",
        "pending",
    ]
    assert not Path("imported").exists()


def test_nothing_to_list(cli):
    assert cli("list", "--json").json == {"runs": []}
    assert "presets, agents or a folder" in cli("list", "preset", status=2).err


def test_presets_and_agents(cli):
    assert [row["name"] for row in cli("list", "presets", "--json").json["presets"]] == list(presets())
    assert [
        line.split()[0] for line in cli("list", "agents", env={"COLUMNS": "200"}).out.splitlines()[1:]
    ] == list(BUILT_IN)


def test_help_and_list_import_nothing_heavy():
    for words, banned in (
        (["--help"], {"numpy", "pydantic"}),
        (["list"], {"numba", "torch", "gymnasium", "optuna"}),
    ):
        command = [sys.executable, "-X", "importtime", "-m", "rlcli", *words]
        log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
        imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
        assert "typer" in imported and not imported & banned
