"""`start_from`: the policy that a run begins with, and the settings that come with it."""

from typing import Any

from rlcli.agents.registry import schema_for
from rlcli.config import references
from rlcli.config.base import Schedule
from rlcli.config.schema import AgentSettings, Config
from rlcli.config.sources import Draft
from rlcli.config.validation import validate
from rlcli.errors import InputError
from rlcli.evaluation.policy import Policy, load
from rlcli.store.retention import policy_for_seed
from rlcli.text import setting

# Falling schedules begin lower: enough to notice a change and to follow it, without losing the policy.
_GENTLER_STARTS = {
    "epsilon": lambda start: min(start, 0.2),
    "target_std": lambda start: min(start, 0.1),
    "lr": lambda start: start / 2,
}


def load_start(config: Config, trust: bool) -> Policy:
    assert config.start_from
    return load(policy_for_seed(references.located(config.start_from), config.seed), trust=trust)


def fitted_to(start: Policy, draft: Draft, config: Config) -> Config:
    """`config` with the settings that give the starting policy's weights their meaning.

    They replace those of a file, which was written for training from scratch. An override that
    contradicts them is refused.
    """
    theirs, ours = start.config.agent.model_dump(mode="json"), config.agent.model_dump(mode="json")
    agent = draft.values["agent"] = dict(AgentSettings.as_mapping(draft.values["agent"]))
    for key in config.agent.of_the_weights:
        if key in theirs and key in ours:
            _require_no_override(draft, ("agent", key), ours[key], theirs[key])
            agent[key] = theirs[key]
    for key, gentler in _GENTLER_STARTS.items():
        schedule = getattr(config.agent, key, None)
        if (
            isinstance(schedule, Schedule)
            and schedule.start > schedule.end
            and not _is_override(draft, ("agent", key))
        ):
            agent[key] = ours[key] | {"start": max(schedule.end, gentler(schedule.start))}
    return validate(draft, schema_for)


def _is_override(draft: Draft, key: tuple[str, ...]) -> bool:
    return any(known[: len(key)] == key and place == "override" for known, place in draft.places.items())


def _require_no_override(draft: Draft, key: tuple[str, ...], ours: Any, theirs: Any) -> None:
    if isinstance(ours, dict) and isinstance(theirs, dict) and draft.places.get(key) != "override":
        for name in ours.keys() & theirs.keys():
            _require_no_override(draft, (*key, name), ours[name], theirs[name])
    elif ours not in (theirs, "auto") and _is_override(draft, key):
        raise InputError(
            f"{'.'.join(key)} is {setting(ours)}, but the starting policy has {setting(theirs)}. "
            "Leave it out, or train without --from."
        )
