"""`rlcli compare`: the terminal, plots, CSV and HTML."""

import csv
import os
import subprocess
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from scipy import stats
from test_compare import HIGH, LOW, in_empty_folder, make_group, make_run, run_compare  # noqa: F401

import rlcli

MARKUP = "[bold]<img src=x>$\\nope$"
ESCAPE = "\x1b[2J</td><script>"


@pytest.fixture
def two_groups():
    make_group("high", HIGH)
    make_group("low", LOW)


def test_the_terminal_shows_the_verdict_and_then_tables_seeds_and_curves(two_groups):
    lines = run_compare("low", "high").stdout.splitlines()
    rows = [" ".join(line.split()) for line in lines]
    assert "high 5 488 471.8 to 504.2 488 4/5 1,000 10 268.4" in rows
    assert "low 5 122 86.44 to 157.6 122 0/5 >1,000 - 67.1" in rows
    assert "high 500 490 480 500 470" in rows
    assert "agent.variant" in rows
    chart = "".join(line.partition("+")[2] + line.partition("|")[2] for line in lines)
    assert {"*", "o", "."} <= set(chart)
    assert lines[0].startswith("high is better than low")


@pytest.mark.parametrize("columns", [40, 80])
def test_a_narrow_terminal_loses_no_figure(columns):
    make_group("a-group-with-a-rather-long-name-" * 2, HIGH)
    make_group("low", LOW)
    shown = run_compare(".", columns=columns).stdout
    for figure in ("471.8 to 504.2", ">1,000", "268.4", "4/5"):
        assert figure in shown


@pytest.mark.parametrize(
    ("file", "start"), [("a.png", b"\x89PNG"), ("a.SVG", b"<?xml"), ("new/a.pdf", b"%PDF")]
)
def test_plot_formats_with_any_name(file, start):
    make_group(MARKUP, HIGH, env={"id": "$\\nope$"})
    run_compare(MARKUP, "--plot", file)
    assert Path(file).read_bytes().startswith(start)


def test_the_figure_holds_the_mean_its_band_and_every_seed():
    make_group("_hidden", HIGH)
    figure = rlcli.compare("_hidden").figure()
    curves, seeds = figure.axes
    assert curves.lines[0].get_ydata() == pytest.approx(np.linspace(48.8, 488, 10))
    band_top = curves.collections[0].get_paths()[0].vertices[:, 1].max()
    assert band_top == pytest.approx(stats.t.interval(0.95, 4, 488, stats.sem(HIGH))[1])
    assert seeds.collections[0].get_offsets()[:, 1].tolist() == HIGH
    assert figure.subfigs[0].legends[0].get_texts()[0].get_text() == "_hidden (n=5)"


def test_a_distant_threshold_does_not_flatten_the_curves(two_groups):
    assert rlcli.compare("low").figure().axes[0].get_ylim()[1] < 200
    assert "-- threshold" not in run_compare("low").stdout
    assert "-- threshold (475)" in run_compare("high").stdout


def test_csv_has_a_row_for_each_run_and_no_formula():
    make_group("=1+1", [-100, -200], agent={"note": "@SUM(A1)"})
    make_run("b", 5, agent={"note": " -2+3"}, record={"status": "failed", "error": "+cmd\n=A1"})
    run_compare(".", "--csv", "table.csv")
    rows = list(csv.DictReader(Path("table.csv").read_text().splitlines()))
    assert [row["group"] for row in rows] == ["'=1+1", "'=1+1", "b"]
    assert [row["mean_return"] for row in rows] == ["-100.0", "-200.0", ""]
    assert [row["config.agent.note"] for row in rows] == ["'@SUM(A1)", "'@SUM(A1)", "' -2+3"]
    assert rows[2]["error"] == "'+cmd\\n=A1"


def test_users_text_stays_text_in_the_terminal_and_a_self_contained_page():
    make_group(MARKUP, HIGH, agent={ESCAPE: ESCAPE})
    make_group(os.fsdecode(b"line\nbreak\xff"), [1])
    shown = run_compare(".", "--html", "page.html", "--csv", "table.csv").stdout
    assert MARKUP in shown
    assert "\\x1b[2J" in shown
    assert "\x1b" not in shown

    tags, words, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, dict(attributes)))
    parser.handle_data = words.append
    parser.feed(Path("page.html").read_text(encoding="utf-8"))
    assert {MARKUP, "\\x1b[2J</td><script>"} <= set(words)
    assert not {"script", "link"} & {tag for tag, _ in tags}
    links = [value for _, attributes in tags for key, value in attributes.items() if key in ("src", "href")]
    assert [link[:18] for link in links] == ["data:image/svg+xml"]


@pytest.mark.parametrize("environment", [{"FORCE_COLOR": "1"}, {"PYTHONIOENCODING": "ascii"}])
def test_the_process_imports_nothing_heavy(two_groups, environment):
    command = [sys.executable, "-X", "importtime", "-m", "rlcli", "compare", "high", "low"]
    process = subprocess.run(
        command, capture_output=True, text=True, env=os.environ | environment, check=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert "high is better than low" in process.stdout
    assert "plotext" in imported
    assert not imported & {"torch", "numba", "gymnasium", "scipy.stats", "matplotlib"}
