"""A virtual environment for each peer, made on first use."""

import argparse
import subprocess
import sys
import tomllib
from pathlib import Path

HERE = Path(__file__).resolve().parent
RESULTS = HERE / ".results"

# Each inner list is one `pip install`. torch goes first, so that SB3 and SBX run the same one.
TORCH = ["torch==2.13.0"]
SB3 = "stable-baselines3==2.9.2"
MUJOCO = "gymnasium[mujoco]"
RLCLI_DEPENDENCIES = tomllib.loads((HERE.parent / "pyproject.toml").read_text())["project"]["dependencies"]
ENVIRONMENTS = [
    "gym-anytrading==2.0.0",
    "gym-electric-motor==3.0.3",
    "gym-simplegrid==1.1.0",
    "gymnasium==1.4.0",
    "gymnasium-robotics==1.4.2",
    "highway-env==1.12.2",
    "minatar==1.0.15",
    "minigrid==3.4.0",
    "mo-gymnasium==1.3.3",
    "or-gymnasium==0.1.0",
    "popgym==1.0.7",
]
INSTALLS = {
    "sb3": [
        TORCH,
        [SB3, "sb3-contrib==2.9.2", MUJOCO, "ale-py", "opencv-python-headless", "box2d", "pygame-ce"],
    ],
    "sbx": [TORCH, ["sbx-rl==0.28.*", MUJOCO]],
    "rltools": [["rltools==2.2.1", MUJOCO]],  # compiles C++ at first use, against the system's OpenBLAS
    "rejax": [["rejax==0.1.3", "gymnax==0.0.9"]],
    "mushroom": [["mushroom-rl==1.10.*", "gymnasium"]],  # pins its own torch
    "third-party": [
        TORCH,
        [SB3, *ENVIRONMENTS, *RLCLI_DEPENDENCIES],
        ["--no-deps", "flappy-bird-gymnasium==0.4.0"],  # its pygame would overwrite the others' pygame-ce
    ],
}


def add_peers_dir_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--peers-dir", type=Path, default=HERE / ".peers", help="where the peers' virtual environments are"
    )


def peer_python(peer: str, peers_dir: Path) -> str:
    """The peer's interpreter. An installation that was cut short is taken up again."""
    folder = peers_dir.resolve() / peer
    python, unfinished = str(folder / "bin" / "python"), folder / "unfinished"
    if not folder.exists() or unfinished.exists():
        print(f"Installing {peer} in {folder}", file=sys.stderr)
        folder.mkdir(parents=True, exist_ok=True)
        unfinished.touch()
        subprocess.run([sys.executable, "-m", "venv", folder], check=True)
        for packages in INSTALLS[peer]:
            subprocess.run([python, "-m", "pip", "install", "--quiet", *packages], check=True)
        unfinished.unlink()
    return python
