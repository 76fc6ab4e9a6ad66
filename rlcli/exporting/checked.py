"""`rlcli.export`: a policy as an ONNX model that ONNX Runtime has been seen to agree with."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np

from rlcli.errors import InputError, JobError, import_extra
from rlcli.evaluation.points import Points
from rlcli.evaluation.policy import PathLike, Policy, load
from rlcli.spaces import Actions
from rlcli.store.outputs import destination, write_output

CHECKED = 256

_BATCH = 17
_TOLERANCE = 1e-4  # of an output's largest value, for float32 sums taken in another order


@dataclass(frozen=True)
class Export:
    file: Path
    checkpoint: Path
    inputs: dict[str, str]  # each name's type and shape
    outputs: dict[str, str]
    checked: int  # observations on which the model was compared with the policy

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"file": str(self.file), "checkpoint": str(self.checkpoint)}


def export(path: PathLike, out: PathLike | None = None, *, best: bool = False, trust: bool = False) -> Export:
    """Write a checkpoint, or a run's final policy, as ONNX. Nothing is written if the check fails."""
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx", "Exporting")
    from rlcli.exporting.graph import describe
    from rlcli.exporting.policies import model_of

    file = destination(out, path, "best.onnx" if best else "policy.onnx")
    if file.suffix.lower() != ".onnx":
        raise InputError(f"Cannot save a model as {file}. End its name with .onnx.")
    policy = load(path, best=best, trust=trust)
    with policy.backend.limited_threads():
        model = model_of(policy.agent)
        _check(content := model.SerializeToString(), policy)
    write_output(file, content)
    return Export(
        file, policy.checkpoint.path, describe(model.graph.input), describe(model.graph.output), CHECKED
    )


def _run(content: bytes, feeds: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """The model's outputs, computed for one observation alone and for the rest in batches."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        batches = [
            session.run(None, {needed.name: feeds[needed.name][rows] for needed in session.get_inputs()})
            for rows in np.split(np.arange(CHECKED), range(1, CHECKED, _BATCH))
        ]
    except Exception as error:
        raise JobError(f"ONNX Runtime cannot run the model, so nothing was written: {error}") from None
    names = [output.name for output in session.get_outputs()]
    return dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))


def _random_masks(actions: Actions, rng: np.random.Generator) -> np.ndarray:
    masks = rng.integers(2, size=(CHECKED, actions.count), dtype=np.int8)
    np.put_along_axis(masks, _columns_of(actions.random(masks, rng), actions), 1, axis=1)
    return masks


def _columns_of(indices: np.ndarray, actions: Actions) -> np.ndarray:
    """Where each component's choice lies among all the choices."""
    return np.asarray(indices + np.cumsum(actions.choices) - actions.choices, int)


def _check(content: bytes, policy: Policy) -> None:
    from rlcli.exporting.functions import MASK, input_name

    rng, points, actions = np.random.default_rng(0), Points(policy), policy.spaces.actions
    observations = [points.observation(points.sample(rng)) for _ in range(CHECKED)]
    feeds = {input_name(leaf): np.stack(list(map(leaf.pick, observations))) for leaf in points.leaves}
    if actions.mask_width:
        feeds[MASK] = _random_masks(actions, rng)
    outputs = _run(content, feeds)
    for name, found in outputs.items():
        method = getattr(policy, "act" if name == "action" else name)
        expected = np.array(list(map(method, observations, feeds.get(MASK, [None] * CHECKED))))
        if name == "action" and not actions.continuous:  # they may differ only between choices that tie
            scores = outputs.get("probabilities", outputs.get("q_values"))
            assert scores is not None
            found, expected = (
                np.take_along_axis(scores, _columns_of(taken.reshape(CHECKED, -1) - actions.low, actions), 1)
                for taken in (found, expected)
            )
        size = np.abs(actions.radius).max() if name == "action" and actions.continuous else 0
        close = np.isclose(
            found, expected, rtol=0, atol=_TOLERANCE * max(size, np.abs(expected).max(), 1e-30)
        )
        if wrong := np.count_nonzero(~close.reshape(CHECKED, -1).all(axis=1)):
            raise JobError(
                f"The model's {name} differs from the policy's on {wrong} of {CHECKED} observations, so "
                "nothing was written. In a network of your own, avoid branching on the data."
            )
