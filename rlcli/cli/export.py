"""`rlcli export`."""

from pathlib import Path
from typing import Annotated

import typer

from rlcli.cli.options import Stochastic
from rlcli.cli.output import Json, Trust, job, print_json, say


def export(
    checkpoint: Annotated[Path, typer.Argument(help="A checkpoint file, or a run's folder.")],
    out: Annotated[
        Path | None, typer.Option(help="A .onnx file. Default: policy.onnx in the run's folder.")
    ] = None,
    best: Annotated[bool, typer.Option("--best", help="The run's best policy, not its final one.")] = False,
    stochastic: Stochastic = None,
    trust: Trust = False,
    as_json: Json = False,
) -> None:
    """Write a policy as an ONNX model, and check it in ONNX Runtime."""
    from rlcli.exporting import checked

    with job():
        result = checked.export(
            checkpoint,
            out,
            best=best,
            actions=None if stochastic is None else "sampled" if stochastic else "greedy",
            trust=trust,
        )
    if as_json:
        print_json(result.to_dict())
        return
    say(f"Wrote {result.file}", "bold")
    for role, tensors in (("input ", result.inputs), ("output", result.outputs)):
        for name, kind in tensors.items():
            say(f"{role}  {name}: {kind}")
    say(f"ONNX Runtime agrees with the policy on {result.checked:,} observations.")
