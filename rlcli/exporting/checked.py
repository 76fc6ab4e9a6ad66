"""`rlcli.export`: a policy as an ONNX model that ONNX Runtime has been seen to agree with."""

from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlcli.errors import InputError, JobError, import_extra
from rlcli.evaluation.points import Points
from rlcli.evaluation.policy import PathLike, Policy, load
from rlcli.spaces import Actions
from rlcli.store.outputs import destination, write_output

CHECKED = 256

_BATCH = 17
_TOLERANCE = 1e-4  # of an output's largest value, for float32 sums taken in another order
_DRAWS, _DRAWN_AT = 2048, 3  # of a sampled action, at each of this many observations
_DRAW_TOLERANCE = 0.1  # between two empirical distribution functions: chance passes it once in 4e8 times


@dataclass(frozen=True)
class Export:
    file: Path
    checkpoint: Path
    inputs: dict[str, str]  # each name's type and shape
    outputs: dict[str, str]
    actions: str  # greedy or sampled
    checked: int  # observations on which the model was compared with the policy

    def to_dict(self) -> dict[str, Any]:
        return asdict(self) | {"file": str(self.file), "checkpoint": str(self.checkpoint)}


def export(
    path: PathLike,
    out: PathLike | None = None,
    *,
    best: bool = False,
    trust: bool = False,
    actions: Literal["greedy", "sampled"] | None = None,
) -> Export:
    """Write a checkpoint, or a run's final policy, as ONNX. Nothing is written if the check fails.

    `actions` defaults to the way that the policy was scored.
    """
    if actions not in (None, "greedy", "sampled"):
        raise InputError(f"actions is {actions!r}, but must be greedy or sampled.")
    for module in ("onnx", "onnxruntime"):
        import_extra(module, "onnx", "Exporting")
    from rlcli.exporting.graph import describe
    from rlcli.exporting.policies import model_of

    file = destination(out, path, "best.onnx" if best else "policy.onnx")
    if file.suffix.lower() != ".onnx":
        raise InputError(f"Cannot save a model as {file}. End its name with .onnx.")
    policy = load(path, best=best, trust=trust)
    sampled = policy.sampled if actions is None else actions == "sampled"
    with policy.backend.limited_threads():
        model, cases = model_of(policy.agent, sampled=False), _Cases(policy)
        _check(model.SerializeToString(), policy, cases)
        if sampled := sampled and "action" in describe(model.graph.output):
            model = model_of(policy.agent, sampled=True)
            _check_draws(model.SerializeToString(), policy, cases)
    write_output(file, model.SerializeToString())
    inputs, outputs = describe(model.graph.input), describe(model.graph.output)
    return Export(file, policy.checkpoint.path, inputs, outputs, "sampled" if sampled else "greedy", CHECKED)


class _Cases:
    """Random observations and masks, both as the policy and as the model take them."""

    def __init__(self, policy: Policy) -> None:
        from rlcli.exporting.functions import MASK, input_name

        rng, points, actions = np.random.default_rng(0), Points(policy), policy.spaces.actions
        masks = _random_masks(actions, rng) if actions.mask_width else None
        self.masks: list[Any] = [None] * CHECKED if masks is None else list(masks)
        self.observations = []
        for mask in self.masks:
            point = points.sample(rng)
            if points.is_mask.any():
                point[points.is_mask] = mask
            self.observations.append(points.observation(point))
        self.feeds = {
            input_name(leaf): np.stack(list(map(leaf.pick, self.observations))) for leaf in points.leaves
        } | ({} if masks is None else {MASK: masks})


def _run(content: bytes, feeds: dict[str, np.ndarray], cases: np.ndarray) -> dict[str, np.ndarray]:
    """The model's outputs for these rows of `feeds`, computed for one alone and for the rest in batches."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        batches = [
            session.run(None, {needed.name: feeds[needed.name][rows] for needed in session.get_inputs()})
            for rows in np.split(cases, range(1, len(cases), _BATCH))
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


def _check(content: bytes, policy: Policy, cases: _Cases) -> None:
    actions, outputs = policy.spaces.actions, _run(content, cases.feeds, np.arange(CHECKED))
    for name, found in outputs.items():
        method = partial(policy.act, greedy=True) if name == "action" else getattr(policy, name)
        expected = np.array(list(map(method, cases.observations, cases.masks)))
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


def _check_draws(content: bytes, policy: Policy, cases: _Cases) -> None:
    """The Kolmogorov-Smirnov test, between the model's draws and the policy's, on each component."""
    rng, actions = np.random.default_rng(0), policy.spaces.actions
    rounding = _TOLERANCE * actions.radius if actions.continuous else np.zeros(actions.width)
    for case in range(_DRAWN_AT):
        found = _run(content, cases.feeds, np.full(_DRAWS, case))["action"]
        expected = np.array([policy.act(cases.observations[case], cases.masks[case], rng) for _ in found])
        samples = [np.sort(draws.reshape(_DRAWS, -1), axis=0).T for draws in (found, expected)]
        lead = int(_DRAW_TOLERANCE * _DRAWS)  # neither sample's quantiles may run ahead by more than this
        if any(
            (one[:, :-lead] > other[:, lead:] + rounding[:, None]).any()
            for one, other in (samples, samples[::-1])
        ):
            raise JobError("The model draws its actions otherwise than the policy, so nothing was written.")
