"""The live display in a real terminal, as a terminal emulator shows it."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress

import pyte
import pytest
from fixtures.many import faulty_config

pty = pytest.importorskip("pty")
termios = pytest.importorskip("termios")

ROWS, COLUMNS = 40, 100
BAR = "[━╸╺ ]+"


def watch(words, live_rows):
    """Press Ctrl-C once the screen holds all of `live_rows`. Returns the lines then, and at the end."""
    ours, theirs = pty.openpty()
    termios.tcsetwinsize(theirs, (ROWS, COLUMNS))
    screen, live = pyte.Screen(COLUMNS, ROWS), None
    stream = pyte.ByteStream(screen)
    env = {key: value for key, value in os.environ.items() if key not in ("COLUMNS", "LINES", "NO_COLOR")}
    env |= {"TERM": "xterm-256color", "PYTHONIOENCODING": "utf-8"}

    def lines():
        return [line.rstrip() for line in screen.display if line.strip()]

    command = [sys.executable, "-m", "rlcli", *map(str, words)]
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        with open(ours, "rb", buffering=0) as terminal, suppress(OSError):  # Linux's end of file
            while output := terminal.read(65536):
                stream.feed(output)
                shown = lines()
                if not live and all(any(re.fullmatch(row, line) for line in shown) for row in live_rows):
                    live = shown
                    assert screen.cursor.hidden
                    process.send_signal(signal.SIGINT)
    assert live and process.returncode == 130, "\n".join(lines())
    assert not screen.cursor.hidden
    return live, lines()


def starting(word, lines):
    return sum(line.startswith(word) for line in lines)


@pytest.fixture
def config():
    """It prints at step 300, and then slows down."""
    file, cues = faulty_config(steps=1000)
    (cues / "crawl").touch()
    return file


def test_a_run_redraws_in_place_and_leaves_the_terminal_whole(config):
    rows = [rf"steps {BAR} [3-9][1-9]\d/1,000  [\d,]+ steps/s, .+ left", r"return  [▁-█]+ +[\d.]+"]
    for screen in (last := watch(["train", config, "--out", "run"], rows)):
        assert starting("Training actor-critic", screen) == 1
        assert starting("steps ", screen) == starting("return ", screen) == 1
    assert last[1][-1] == "  rlcli resume run"


def test_a_group_has_a_row_for_each_live_seed_and_clears_them(config):
    rows = [rf"seed-{seed} {BAR} [3-9][1-9]\d  return [\d.]+" for seed in (0, 1)]
    rows.append(rf"all {BAR} 0/3 runs, .+ left")
    live, last = watch(["train", config, "--seeds", 3, "--jobs", 2, "--out", "g"], rows)
    assert (starting("seed-", live), starting("all ", live), starting("[bold]I am", live)) == (2, 1, 2)
    assert not any("━" in line for line in last)
    assert last[-1] == "  rlcli resume g --jobs 2"
