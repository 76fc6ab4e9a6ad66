"""`rlcli.export`: a policy as an ONNX model that ONNX Runtime has been seen to agree with."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np

from rlcli.agents.shared.memory import memory_of
from rlcli.errors import InputError, JobError, import_extra
from rlcli.evaluation.points import Points
from rlcli.evaluation.policy import PathLike, Policy, load
from rlcli.spaces import Actions
from rlcli.store.outputs import destination, write_output

CHECKED = 256

_BATCH = 17
_EPISODE = 8  # a policy with memory meets the cases as episodes of this many steps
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
        if sampled := sampled and any(name.startswith("action") for name in describe(model.graph.output)):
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
        masks = None
        if actions.mask_width:
            leaves = [leaf for leaf in points.leaves if leaf in policy.spaces.mask_leaves]
            places, flags = policy.spaces.mask_places(leaves), _random_masks(actions, rng)
            masks = np.ones((CHECKED, points.is_mask.sum() or actions.count), np.int8)
            masks[:, places[places >= 0]] = flags[:, places >= 0]
        self.masks: list[Any] = [None] * CHECKED if masks is None or points.is_mask.any() else list(masks)
        self.observations = []
        for case in range(CHECKED):
            point = points.sample(rng)
            if masks is not None and points.is_mask.any():
                point[points.is_mask] = masks[case]
            self.observations.append(points.observation(point))
        self.actions = actions
        self.feeds = {
            input_name(leaf): np.stack(list(map(leaf.pick, self.observations))) for leaf in points.leaves
        } | ({} if masks is None else {MASK: masks})


def _run(content: bytes, cases: _Cases, chosen: np.ndarray) -> dict[str, np.ndarray]:
    """The model's outputs for the `chosen` cases, computed for one alone and for the rest in batches.

    The parts of an action come side by side, as from `Actions.numbers`.
    """
    import onnxruntime

    from rlcli.exporting.actions import output_name

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    try:
        session = onnxruntime.InferenceSession(content, options, providers=["CPUExecutionProvider"])
        batches = [
            session.run(
                None, {needed.name: cases.feeds[needed.name][rows] for needed in session.get_inputs()}
            )
            for rows in np.split(chosen, range(1, len(chosen), _BATCH))
        ]
    except Exception as error:
        raise JobError(f"ONNX Runtime cannot run the model, so nothing was written: {error}") from None
    names = [output.name for output in session.get_outputs()]
    outputs = dict(zip(names, map(np.concatenate, zip(*batches, strict=True)), strict=True))
    if parts := [outputs.pop(name) for name in map(output_name, cases.actions.parts) if name in outputs]:
        return {
            "action": np.hstack([part.reshape(len(chosen), -1) for part in parts], dtype=float),
            **outputs,
        }
    return outputs


def _run_episodes(content: bytes, policy: Policy, cases: _Cases) -> dict[str, np.ndarray]:
    """The model's answers in every case. One with memory is handed the states that it returns."""
    from rlcli.exporting.memory import NEXT_STATE, STATE

    cases.feeds[STATE] = states = policy.agent.start_state(CHECKED)
    for time in range(_EPISODE - 1 if memory_of(policy.agent) else 0):
        at = np.arange(time, CHECKED, _EPISODE)
        states[at + 1] = _run(content, cases, at)[NEXT_STATE]
    outputs = _run(content, cases, np.arange(CHECKED))
    cases.feeds[STATE] = policy.agent.start_state(CHECKED)
    return {name: found for name, found in outputs.items() if name != NEXT_STATE}


def _answers(policy: Policy, method: str, cases: _Cases) -> Iterator[Any]:
    """The policy's own answers, likewise."""
    for index, case in enumerate(zip(cases.observations, cases.masks, strict=True)):
        if index % _EPISODE == 0:
            policy.reset()
        yield policy.act(*case, greedy=True) if method == "act" else getattr(policy, method)(*case)
        if method != "act" and memory_of(policy.agent):
            policy.act(*case, greedy=True)


def _random_masks(actions: Actions, rng: np.random.Generator) -> np.ndarray:
    masks = rng.integers(2, size=(CHECKED, actions.count), dtype=np.int8)
    np.put_along_axis(masks, actions.places(actions.random(masks, rng)), 1, axis=1)
    return masks


def _check(content: bytes, policy: Policy, cases: _Cases) -> None:
    actions, outputs = policy.spaces.actions, _run_episodes(content, policy, cases)
    for name, found in outputs.items():
        if name != "action":
            _require_close(name, found, np.array([*_answers(policy, name, cases)]))
            continue
        expected = np.array([*map(actions.numbers, _answers(policy, "act", cases))])
        if actions.count:  # they may differ only between choices that tie
            scores = outputs["probabilities" if "probabilities" in outputs else "q_values"]
            ours, theirs = (
                np.take_along_axis(
                    scores, actions.places((taken - actions.low)[:, : len(actions.choices)]), 1
                )
                for taken in (found, expected)
            )
            _require_close(name, ours, theirs)
        for _, space, columns in actions.parts:
            if space.continuous:
                _require_close(name, found[:, columns], expected[:, columns], np.abs(space.radius).max())


def _require_close(name: str, found: np.ndarray, expected: np.ndarray, size: float = 1e-30) -> None:
    close = np.isclose(found, expected, rtol=0, atol=_TOLERANCE * max(size, np.abs(expected).max()))
    if wrong := np.count_nonzero(~close.reshape(CHECKED, -1).all(axis=1)):
        raise JobError(
            f"The model's {name} differs from the policy's on {wrong} of {CHECKED} observations, so "
            "nothing was written. In a network of your own, avoid branching on the data."
        )


def _check_draws(content: bytes, policy: Policy, cases: _Cases) -> None:
    """The Kolmogorov-Smirnov test, between the model's draws and the policy's, on each component."""
    rng, actions = np.random.default_rng(0), policy.spaces.actions
    rounding = _TOLERANCE * actions.radius * (np.arange(actions.width) >= len(actions.choices))
    for case in range(_DRAWN_AT):
        found = _run(content, cases, np.full(_DRAWS, case))["action"]
        expected = []
        for _ in found:
            policy.reset()
            expected.append(actions.numbers(policy.act(cases.observations[case], cases.masks[case], rng)))
        samples = [np.sort(draws, axis=0).T for draws in (found, expected)]
        lead = int(_DRAW_TOLERANCE * _DRAWS)  # neither sample's quantiles may run ahead by more than this
        if any(
            (one[:, :-lead] > other[:, lead:] + rounding[:, None]).any()
            for one, other in (samples, samples[::-1])
        ):
            raise JobError("The model draws its actions otherwise than the policy, so nothing was written.")
