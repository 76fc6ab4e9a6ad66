"""A policy's values and actions over a slice of its observation space."""

import math
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from operator import attrgetter
from typing import Any

import numpy as np

from rlcli.agents.shared.memory import NO_SINGLE_ANSWER
from rlcli.errors import InputError
from rlcli.evaluation.points import Points
from rlcli.evaluation.policy import Policy
from rlcli.evaluation.scoring import stored_environment

Places = Mapping[int, float | tuple[float, float]]  # a dimension's value, or the range to show

_RESOLUTION = 60
_MOST_WHOLE_VALUES = 500  # along one axis; more are sampled
_MOST_PANELS = 6
_MOST_COMPONENTS = 3


@dataclass(frozen=True)
class Legend:
    """How to read a familiar environment. One that is not listed is mapped with plain numbers."""

    names: tuple[str, ...] = ()
    actions: tuple[str, ...] = ()
    dims: tuple[int, ...] = ()
    at: Places = field(default_factory=dict)
    grid: Callable[[Any], tuple[int, ...]] | None = None  # the sides into which a Discrete state unravels


_GRID = Legend(("row", "column"), dims=(1, 0))
_LEGENDS = {
    "FrozenLake": Legend(_GRID.names, tuple("←↓→↑"), (1, 0), grid=attrgetter("desc.shape")),
    "CliffWalking": Legend(_GRID.names, tuple("↑→↓←"), (1, 0), grid=attrgetter("shape")),
    "Taxi": Legend(
        ("row", "column", "passenger", "destination"), (*"↓↑→←", "pick", "drop"), (1, 0, 2),
        grid=lambda env: (5, 5, 5, 4),
    ),
    "Blackjack": Legend(
        ("player's sum", "dealer's card", "usable ace"), ("stick", "hit"), (1, 0, 2),
        {0: (12, 21), 1: (1, 10)},
    ),
    "MountainCar": Legend(("position", "velocity"), ("left", "coast", "right")),
    "CartPole": Legend(
        ("position", "velocity", "angle", "angular velocity"), ("left", "right"), (2, 3), {2: (-0.21, 0.21)}
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Axis:
    name: str
    values: np.ndarray
    whole: bool


@dataclass(frozen=True)
class Map:
    """Arrays are [panel, y, x], with NaN at a state in which the agent never acts."""

    axes: list[Axis]  # x, then y and the panels if there are any
    held: dict[str, float]
    values: np.ndarray | None
    actions: list[np.ndarray]  # one for each component; a choice is its index
    names: list[str]  # each component's
    choices: list[list[str]]  # the labels of each component that is a choice; amounts follow those
    downward: bool  # whether y counts rows from the top
    notes: list[str]


def _model(policy: Policy, trust: bool) -> Any:
    """The bare environment if its states are the policy's observations and it may be made, else None."""
    try:
        with closing(stored_environment(policy, trust=trust)[0].make()) as env:
            return env.unwrapped if env.observation_space is env.unwrapped.observation_space else None
    except InputError:
        return None


def _live_states(model: Any) -> set[int] | None:
    """The states in which an agent can come to act, from the table that Gymnasium's toy tasks publish."""
    if not (hasattr(model, "P") and hasattr(model, "initial_state_distrib")):
        return None
    waiting = np.flatnonzero(model.initial_state_distrib).tolist()
    live = set(waiting)
    for state in waiting:
        reached = {
            to for moves in model.P[state].values() for chance, to, _, done in moves if chance and not done
        }
        waiting += reached - live
        live |= reached
    return live


class _Space:
    """The dimensions that can be mapped: an observation's numbers, or the sides of a Discrete one's grid."""

    def __init__(self, policy: Policy, grid: Sequence[int] | None, trust: bool) -> None:
        if policy.spaces.observations.images:
            raise InputError("A map needs observations of a few numbers, but these hold images.")
        self.points = points = Points(policy)
        is_discrete = policy.spaces.description["observation"]["type"] == "Discrete"
        self.model = _model(policy, trust) if is_discrete else None
        env = policy.checkpoint.header["config"]["env"]
        legend = next((known for name, known in _LEGENDS.items() if env["id"].startswith(name)), Legend())
        states = int(points.high[0] - points.low[0] + 1)
        if grid and not (is_discrete and len(grid) == 2 and min(grid) > 0 and math.prod(grid) == states):
            found = f"{states} states" if is_discrete else "observations of another kind"
            raise InputError(f"--grid takes the rows and columns of a Discrete space, but this has {found}.")
        self.grid = tuple(grid) if grid else legend.grid(self.model) if legend.grid and self.model else None
        self.low, self.high, self.typical, self.whole = points.low, points.high, points.typical, points.whole
        self.names, self.bounds = points.names(), points.bounds
        self.mask_dims = np.flatnonzero(points.is_mask).tolist()
        if self.grid:
            self.low = self.typical = np.zeros(len(self.grid))
            self.high, self.whole = np.array(self.grid) - 1.0, np.ones(len(self.grid), bool)
            self.bounds = np.array([self.low, self.high])
        if len(legend.names) != len(self.low) or (legend.grid and not self.grid):  # a wrapper changed it
            legend = _GRID if self.grid else Legend()
        self.legend, self.names = legend, list(legend.names) or self.names

    def observation(self, point: np.ndarray) -> Any:
        if self.grid:
            point = self.points.low + np.ravel_multi_index(tuple(point.astype(int)), self.grid)
        return self.points.observation(point)

    def axis(self, dimension: int, span: tuple[float, float] | None, most: int) -> Axis:
        low, high = span or (self.low[dimension], self.high[dimension])
        if whole := bool(self.whole[dimension]):
            values = np.arange(low, high + 1, math.ceil((high - low + 1) / most))
        else:
            values = np.linspace(low, high, min(most, _RESOLUTION))
        return Axis(self.names[dimension], values, whole)

    def check(self, dims: Sequence[int], at: Places) -> None:
        if not 1 <= len(dims) <= 3 or len(set(dims)) < len(dims):
            raise InputError("--dims takes one to three different dimensions: x, y, and one for the panels.")
        for dimension in (*dims, *at):
            if not 0 <= dimension < len(self.low):
                raise InputError(
                    f"There is no dimension {dimension}. They run from 0 to {len(self.low) - 1}."
                )
        for dimension, place in at.items():
            ends, (low, high), whole = np.ravel(place), self.bounds[:, dimension], self.whole[dimension]
            name = f"Dimension {dimension}, {self.names[dimension]},"
            if (dimension in dims) != (len(ends) == 2) or (np.diff(ends) <= 0).any():
                needed = "a range, LOW:HIGH" if dimension in dims else "one value unless --dims names it"
                raise InputError(f"{name} takes {needed}.")
            if not np.isfinite(ends).all() or (
                whole and ((ends % 1 != 0) | (ends < low) | (ends > high)).any()
            ):
                raise InputError(
                    f"{name} takes {'whole' if whole else 'finite'} numbers from {low:g} to {high:g}."
                )


def survey(
    policy: Policy, dims: Sequence[int] | None, at: Places, grid: Sequence[int] | None, trust: bool
) -> Map:
    """Ask the policy about each point of the slice."""
    if policy.agent.start_state(1).size:
        raise InputError(f"{NO_SINGLE_ANSWER} Watch it with `rlcli eval --video`, or read its `--trace`.")
    space, actions = _Space(policy, grid, trust), policy.spaces.actions
    if dims is None:  # a default dimension that `at` holds at a value is no longer shown
        usual = space.legend.dims or [d for d in range(len(space.low)) if d not in space.mask_dims]
        dims = [d for d in usual if np.ndim(at.get(d, ())) > 0][: len(space.legend.dims) or 2]
    space.check(dims, at)
    spans: Any = {**space.legend.at, **at}
    limits = (_MOST_WHOLE_VALUES, _MOST_WHOLE_VALUES, _MOST_PANELS)
    axes = [space.axis(d, spans.get(d), most) for d, most in zip(dims, limits, strict=False)]
    point = space.typical.copy()
    for dimension in at.keys() - dims:
        point[dimension] = at[dimension]

    live = _live_states(space.model)
    mask_of = getattr(space.model, "action_mask", None) if actions.mask_width else None
    predicts, has_values = getattr(policy.config.agent, "policy", None) is not None, True
    shape = tuple(len(axis.values) for axis in reversed(axes))
    found = np.full((*shape, 1 + actions.width), np.nan)
    for cell in np.ndindex(shape):
        point[list(dims)] = [axis.values[index] for axis, index in zip(axes, reversed(cell), strict=True)]
        observation = space.observation(point)
        if live is not None and int(observation) not in live:
            continue
        mask = mask_of(int(observation)) if callable(mask_of) else None
        if space.mask_dims and not actions.leaves_a_choice(
            actions.encode_mask(observation[policy.spaces.mask_key])
        ):
            continue
        found[cell][1:] = actions.numbers(policy.act(observation, mask, greedy=True))
        found[cell][1 : 1 + len(actions.choices)] -= actions.low[: len(actions.choices)]
        try:
            found[cell][0] = policy.value(observation, mask) if has_values else np.nan
        except NotImplementedError:
            has_values = False
    if np.isnan(found).all():
        raise InputError("The agent never acts in this slice of the states. Choose another with --at.")

    values, *components = np.moveaxis(found, -1, 0).reshape(-1, *(1, 1, *shape)[-3:])
    choices = [
        [f"{low + index:g}" for index in range(n)]
        for low, n in zip(actions.low, actions.choices, strict=False)
    ]
    if actions.choices.tolist() == [len(space.legend.actions)]:
        choices = [list(space.legend.actions)]
    unmasked = actions.mask_width and not (callable(mask_of) or space.mask_dims)
    firsts = {part.columns.start for part in actions.parts}  # every part is shown before any is shown twice
    kept = sorted(sorted(range(actions.width), key=lambda column: column not in firsts)[:_MOST_COMPONENTS])
    kept = [] if predicts and has_values else kept
    names = [
        "action" + "".join(f"[{key!r}]" for key in path) + (f"[{index}]" if part.width > 1 else "")
        for path, part, _ in actions.parts
        for index in range(part.width)
    ]
    return Map(
        axes, {name: point[d] for d, name in enumerate(space.names) if d not in dims},
        values if has_values else None, [components[c] for c in kept], [names[c] for c in kept],
        [choices[c] for c in kept if c < len(choices)],
        downward=bool(space.grid) and list(dims[1:2]) == [0],
        notes=["The map ignores the action masks, which only the environment knows."] if unmasked else [],
    )  # fmt: skip
