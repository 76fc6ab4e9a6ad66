"""The manual's commands run, and its links lead somewhere."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDE = ROOT / "docs" / "guide.md"
SHORTER = {"--seeds": "2", "--trials": "2", "--fresh-seeds": "2"}


def blocks(page, language=r"\w*"):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(encoding="utf-8"), re.M | re.S)
    return [code for kind, code in found if re.fullmatch(language, kind)]


def commands(page):
    """Each command shown, but for those with a placeholder such as RUN."""
    lines = [line for block in blocks(page) for line in block.splitlines() if line.startswith("rlcli ")]
    shown = [shlex.split(line, comments=True)[1:] for line in lines]
    return [
        words
        for words in shown
        if not any(re.search(r"\b(RUN|CONFIG)\b", word) or word.isupper() for word in words)
    ]


def shortened(words):
    """The same command on a small budget."""
    if words[0] in ("train", "sweep", "tune", "resume"):
        steps = 1400 if words[0] == "resume" else 1200
        words = [word for word in words if not word.startswith("steps=")] + [f"steps={steps}"]
    if words[0] in ("sweep", "tune"):
        wanted = ["--seeds"] if words[0] == "sweep" else SHORTER
        words += [word for option in wanted if option not in words for word in (option, "")]
    return [SHORTER.get(before, word) for before, word in zip(["", *words], words, strict=False)]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if commands(page) and page != GUIDE], ids=lambda page: page.name
)
def test_the_commands_of_a_page_run_in_order(cli, page):
    for folder in ("configs", "examples"):
        shutil.copytree(ROOT / folder, folder)
    for words in commands(page):
        assert cli(*shortened(words)).out


def test_the_guide_runs_as_it_is_written_but_for_the_clock(cli):
    """A number of steps stands in for each time budget, so that a slow machine learns as much."""
    pytest.importorskip("onnxruntime")
    shutil.copytree(ROOT / "examples", "examples")
    train, evaluate, tune, compare, export = commands(GUIDE)
    first = cli(*train, "steps=60000", "stop.seconds=600", "--json").json
    assert first["diagnosis"] == [] and first["train_return"] > 0 > first["random_return"]
    assert "The policy is better than examples/battery/rules.py:timer" in cli(*evaluate).out
    assert len(Path("days.csv").read_text().splitlines()) == 2401
    cli(*tune, "steps=30000", "stop.seconds=600")
    scores = {group["name"]: group["mean_return"] for group in cli(*compare, "--json").json["groups"]}
    assert scores["dearer"] > scores["battery"]
    assert "ONNX Runtime agrees" in cli(*export).out


def test_the_python_example_runs(capsys):
    [example] = blocks(ROOT / "docs" / "commands.md", "python")
    exec(example, {})
    assert float(capsys.readouterr().out.splitlines()[0]) > 100


def test_every_link_leads_to_a_file_and_every_page_is_linked():
    linked = set()
    for page in PAGES:
        for target in re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / target).exists(), f"{page.name} links to {target}"
            linked.add((page.parent / target).resolve())
    assert set(PAGES[1:]) <= linked
