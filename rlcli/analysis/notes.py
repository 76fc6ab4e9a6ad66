"""What a reader must know before trusting the figures."""

from collections.abc import Iterator

from rlcli import text
from rlcli.analysis.groups import Group, partition
from rlcli.analysis.runs import StoredRun
from rlcli.analysis.settings import CAP, file_named
from rlcli.analysis.tasks import Task


def outcome(run: StoredRun) -> str:
    """Why a run has no score."""
    if run.record.status == "finished":
        return "finished with no finite score"
    if run.record.status == "pending":
        return "pending"
    return f"{run.record.status} at step {run.record.steps:,}"


def _seeds(runs: list[StoredRun]) -> str:
    seeds = [str(seed) for seed in dict.fromkeys(run.seed for run in runs)]
    return f"seed{'s' * (len(seeds) > 1)} {text.listing(seeds, 8)}"


def _group_notes(group: Group) -> Iterator[str]:
    unscored = [run for run in group.runs if run.score is None]
    for runs in partition(unscored, lambda run: run.record.status):
        record = runs[0].record
        what = outcome(runs[0]) if len(runs) == 1 or record.status == "finished" else record.status
        note = f"{group.name}: not counting {_seeds(runs)}, {what}."
        if record.status == "failed":
            note += " The mean of the rest may be too kind." if group.seeds else ""
            note += f" The error: {text.shorten(record.error.strip(), 200)}" if record.error else ""
        elif record.status in ("pending", "interrupted", "killed"):
            note += " `rlcli resume` finishes what is left."
        yield note
    if capped := [run.record for run in group.finished if run.record.capped]:
        episodes = sum(len(run.record.returns) for run in group.finished)
        caps = text.listing([text.number(cap) for cap in dict.fromkeys(record.cap for record in capped)])
        yield (
            f"{group.name}: {sum(record.capped for record in capped):,} of {episodes:,} final episodes were "
            f"stopped at the cap of {caps} steps ({CAP}), so their returns are partial."
        )
    if sampled := [run for run in group.finished if run.record.actions == "sampled"]:
        which = "" if len(sampled) == group.seeds else f" for {_seeds(sampled)}"
        yield f"{group.name}: scored by sampling actions from the policy{which}, not greedily."
    if diagnosed := [run for run in group.finished if run.record.diagnosis]:
        first = f"Seed {diagnosed[0].seed}: " * (len(diagnosed) > 1) + diagnosed[0].record.diagnosis[0]
        yield f"{group.name}: a diagnosis for {_seeds(diagnosed)}. {text.shorten(first, 400)}"
    if group.repeats:
        paths = text.listing([str(run.path) for run in group.repeats])
        yield f"{group.name}: a seed counts once, so not counting {_seeds(group.repeats)} again in {paths}."


def task_notes(task: Task) -> Iterator[str]:
    for group in task.groups:
        yield from _group_notes(group)
    for baseline in task.baselines:
        if baseline.capped:
            yield f"{baseline.name}: {text.count(baseline.capped, 'episode')} stopped at the cap ({CAP})."
    budgets = partition((group for group in task.groups if group.seeds), lambda group: group.budget)
    if len(budgets) > 1:
        each = [f"{part[0].budget} for {text.listing([g.name for g in part])}" for part in budgets]
        yield f"Budgets are unequal on {task.name}: {'; '.join(each)}."


def edit_notes(groups: list[Group], rescored: bool) -> Iterator[str]:
    """Why runs that name the same file are kept apart."""
    for key in dict.fromkeys(key for group in groups for key in group.settings if file_named(key)):
        by_version = {group.settings[key]: group.name for group in groups if key in group.settings}
        if len(by_version) > 1:
            which = text.listing(list(by_version.values()))
            kind = "task" if key.startswith("env.") and not rescored else "method"
            yield f"{file_named(key)} has different contents in {which}, so each version is another {kind}."
