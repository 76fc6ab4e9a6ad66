"""The speed benchmark's workloads: which processes each one times, and its targets."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from timing import Run
from venvs import HERE

Medians = dict[str, dict[str, float]]  # a run's name -> a measure -> its median

PRESET = HERE.parent / "configs" / "dqn_cartpole.yaml"
DEEP_PEERS = ("sb3", "sbx", "rejax")
SAC_PEERS = ("rltools", "sbx", "sb3")


@dataclass(frozen=True)
class Target:
    """`value` raises KeyError where a run that it needs was left out."""

    label: str
    value: Callable[[Medians], float]
    goal: float
    at_most: bool = False


@dataclass(frozen=True)
class Workload:
    """Runs are named workload/side. A name that two workloads share is timed once."""

    runs: dict[str, Run]
    targets: list[Target]


def sides(
    name: str, file: str, peers: tuple[str, ...], steps: int | None = None, device: str = "cpu"
) -> dict[str, Run]:
    run = Run("rlcli", HERE / "workloads" / f"{file}.yaml", steps, device=device)
    if device != "cpu":
        return {f"{name}/{side}": replace(run, program=side, cores=None) for side in ("rlcli", *peers)}
    return {f"{name}/{side}": replace(run, program=side) for side in ("rlcli", *peers, "floor")}


def ratio(label: str, top: str, bottom: str, goal: float, at_most: bool = False) -> Target:
    return Target(label, lambda medians: medians[top]["wall"] / medians[bottom]["wall"], goal, at_most)


def over(name: str, peer: str, goal: float, side: str = "rlcli") -> Target:
    return ratio(f"{side}'s speed over {peer}'s", f"{name}/{peer}", f"{name}/{side}", goal)


def over_fastest(name: str, goal: float) -> Target:
    def value(medians: Medians) -> float:
        return min(over(name, peer, goal).value(medians) for peer in DEEP_PEERS)

    return Target("rlcli's speed over the fastest peer's", value, goal)


def steady_share(medians: Medians) -> float:
    """Start-up cancels out in the difference between a long run and a short one."""
    short, long = medians["E/rlcli"], medians["E10/rlcli"]
    per_step = (long["wall"] - short["wall"]) / (long["steps"] - short["steps"])
    return medians["E/floor"]["step_seconds"] / per_step


def cpu_workloads() -> dict[str, Workload]:
    a, b, c = (sides(name, name, DEEP_PEERS) for name in "ABC")
    e = sides("E", "E", ("mushroom",))
    recurrent = {name: run for name, run in sides("J", "J", ("sb3",)).items() if run.program != "floor"}
    preset = Run("rlcli", PRESET)
    ten_seeds = replace(preset, arguments=("--seeds", "10"))

    def ten_times(run: Run) -> int:
        return 10 * run.config()["steps"]

    def longer(name: str, runs: dict[str, Run]) -> Workload:
        steps = ten_times(runs[f"{name}/rlcli"])
        return Workload(sides(f"{name}10", name, ("rejax",), steps), [over(f"{name}10", "rejax", 1)])

    def on_torch(name: str, runs: dict[str, Run]) -> Workload:
        ours = replace(runs[f"{name}/rlcli"], arguments=("engine=torch",))
        return Workload(
            {f"{name}/rlcli-torch": ours, f"{name}/sb3": runs[f"{name}/sb3"]},
            [over(name, "sb3", 2.5, side="rlcli-torch")],
        )

    return {
        "A": Workload(a, [over_fastest("A", 2), over("A", "sb3", 6)]),
        "B": Workload(b, [over_fastest("B", 3), over("B", "sb3", 10)]),
        "C": Workload(c, [over_fastest("C", 3), over("C", "sb3", 7)]),
        "D": Workload(sides("D", "D", ("sb3",)), [over("D", "sb3", 6)]),
        "E": Workload(
            e | {"E10/rlcli": replace(e["E/rlcli"], steps=ten_times(e["E/rlcli"]))},
            [over("E", "mushroom", 10), Target("steady rate over the bare environment's", steady_share, 0.6)],
        ),
        "F": Workload(
            {"F/rlcli": preset, "A/sb3": a["A/sb3"]},
            [
                ratio("the preset's speed over sb3's on A", "A/sb3", "F/rlcli", 25),
                Target("the preset's return", lambda medians: medians["F/rlcli"]["mean_return"], 475),
            ],
        ),
        "G": Workload(sides("G", "G", SAC_PEERS), [over("G", "rltools", 1), over("G", "sb3", 15)]),
        "H": Workload(sides("H", "H", SAC_PEERS), [over("H", "rltools", 1)]),
        "J": Workload(recurrent, [over("J", "sb3", 10)]),
        "B10": longer("B", b),
        "C10": longer("C", c),
        "A-torch": on_torch("A", a),
        "B-torch": on_torch("B", b),
        "pong": Workload(sides("pong", "pong_dqn", ("sb3",)), [over("pong", "sb3", 1.5)]),
        "help": Workload(
            {
                "help/rlcli": Run("python", arguments=("-m", "rlcli", "--help")),
                "help/typer": Run("python", arguments=("-c", "import typer")),
            },
            [ratio("--help's time over importing typer's", "help/rlcli", "help/typer", 5, at_most=True)],
        ),
        "compile": Workload(
            {"compile/rlcli": replace(preset, empty_cache=True)},
            [Target("seconds of compilation", lambda m: m["compile/rlcli"]["compile_seconds"], 10, True)],
        ),
        "seeds": Workload(
            {"seeds/one-core": ten_seeds, "seeds/two-cores": replace(ten_seeds, cores=2)},
            [ratio("ten seeds' speed on two cores over one", "seeds/one-core", "seeds/two-cores", 1.8)],
        ),
    }


def cuda_workloads() -> dict[str, Workload]:
    """Long enough for a GPU that start-up does not decide the result."""
    return {
        name: Workload(sides(name, file, ("sb3",), steps, "cuda"), [over(name, "sb3", 2)])
        for name, file, steps in (("cuda-dqn", "pong_dqn", 20_000), ("cuda-ppo", "pong_ppo", None))
    }
