import subprocess
import sys
from pathlib import Path

SOAK = Path(__file__).parent.parent / "benchmarks" / "soak.py"


def test_runs_killed_again_and_again_end_as_unbroken_ones():
    command = [sys.executable, SOAK, "--kills", "16", "--cases", "dqn", "reinforce"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    _, kills, during_a_save, lost, different = map(int, done.stdout.splitlines()[-1].split("|")[2:-1])
    assert (kills, lost, different) == (16, 0, 0) and during_a_save > 0
