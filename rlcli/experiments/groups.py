"""A group: one config on several seeds, written as pending runs and then trained side by side."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rlcli.compiling import timing_compilation
from rlcli.config import secrets
from rlcli.config.base import budget
from rlcli.config.sources import Draft, Overrides, parse_override
from rlcli.errors import DamagedFile, InputError, JobError
from rlcli.evaluation.policy import PathLike
from rlcli.experiments.execution.dispatcher import Dispatcher, Options, dispatching, require_count
from rlcli.experiments.execution.jobs import Job
from rlcli.experiments.folders import MOST_RUNS, Marker, holding, is_experiment, kind_of, write_marker
from rlcli.experiments.group_changes import Changes, owed_changes, store_changes, stored_changes
from rlcli.experiments.results import GroupResult, SweepResult
from rlcli.store import trust as trusting
from rlcli.store.folder import RunFolder, RunRecord, claim_folder, find_runs
from rlcli.text import count
from rlcli.training.lifecycle import label_for, write_pending
from rlcli.training.provenance import new_record
from rlcli.training.run import Run
from rlcli.training.watcher import Watcher

_SEED_LIMIT = 2**63


@dataclass(frozen=True)
class Plan:
    """A config that is known to assemble."""

    config: dict[str, Any]
    record: RunRecord
    label: str
    secrets: Changes  # the overrides that give a run what its folder may not hold

    @property
    def env_id(self) -> str:
        return str(self.config["env"]["id"])

    def seeds(self, how_many: int, skipping: int = 0) -> range:
        require_count("seeds", how_many)
        first = self.config["seed"] + skipping
        if how_many > MOST_RUNS or first + how_many > _SEED_LIMIT:
            raise InputError(f"Too many seeds: a group holds up to {MOST_RUNS:,}, each below 2**63.")
        return range(first, first + how_many)

    def job(self, group: Path, seed: int, trusted: bool) -> Job:
        record = self.record
        return Job(
            group / f"seed-{seed}",
            seed,
            record.threads,
            record.device,
            trusted,
            self.secrets,
            record.single_copy,
        )

    def write(self, group: Path, seeds: range, trusted: bool = True) -> list[Job]:
        """Add the runs that `group` lacks, and return a job for each seed.

        A config that the caller gave just now is trusted, as it is for a single run.
        """
        jobs = [self.job(group, seed, trusted) for seed in seeds]
        for job in jobs:
            if not (folder := RunFolder(job.folder)).record_file.exists():
                folder.path.mkdir(parents=True, exist_ok=True)
                write_pending(folder, self.config | {"seed": job.seed}, self.record)
        if not is_experiment(group):
            write_marker(group, Marker(kind="group"))
        return jobs


def plan(draft: Draft, options: Options) -> Plan:
    device = draft.values.get("device")
    on_a_clusters_gpu = options.ray is not None and device == "cuda"  # this machine need not have one
    if on_a_clusters_gpu:
        draft.values["device"] = "cpu"
    with (
        timing_compilation((options.watcher or Watcher()).notice),
        Run(draft, options.env, options.trust) as run,
    ):
        config, record, label = run.config.to_dict(), new_record(run), label_for(draft, run)
        held = dict(secrets.held_in(run.config.model_dump()))
        run.remember_as_trusted()
    if on_a_clusters_gpu:
        config["device"] = record.device = "cuda"
        record.threads = 1
    return Plan(config, record, label, held)


def train_group(draft: Draft, seeds: int, out: PathLike | None, options: Options) -> GroupResult:
    made = plan(draft, options)
    wanted = made.seeds(seeds)
    with dispatching(options, [made.env_id]) as dispatcher, holding(folder := claim(out, made.label)):
        config = made.config
        length = budget(config["steps"], config["stop"]["seconds"])
        what = f"Training {config['agent']['name']} on {made.env_id} for {length}, {count(seeds, 'seed')}"
        with whole_or_gone(folder):
            jobs = made.write(folder, wanted)
        run_stage(dispatcher, folder, what, jobs)
        dispatcher.conclude(result := GroupResult.read(folder), seeds)
    return result


def claim(out: PathLike | None, label: str) -> Path:
    return claim_folder(None if out is None else Path(out), label)


@contextmanager
def whole_or_gone(folder: Path) -> Iterator[None]:
    """Fill a folder that was just claimed. With runs missing, it would resume as a smaller one."""
    try:
        yield
    except OSError as error:
        shutil.rmtree(folder, ignore_errors=True)
        raise JobError(f"Cannot write {folder}: {error.strerror}. Nothing was trained or kept.") from None


def run_stage(dispatcher: Dispatcher, folder: Path, what: str, jobs: list[Job]) -> None:
    """Seed by seed, so that a sweep that is stopped early has as many seeds of each setting."""
    if jobs:
        at_once = min(len(jobs), *map(dispatcher.room_for, jobs))
        dispatcher.watcher.planned(
            folder, f"{what}, {at_once} at a time{dispatcher.pool.place}", len(jobs), "run"
        )
        dispatcher.run(sorted(jobs, key=lambda job: job.seed))


def stored_configs(folder: Path, trust: bool) -> dict[RunFolder, dict[str, Any]]:
    """The config of each run below `folder`, once the caller has consented to all that they name."""
    trusting.require(trust, folder, trusting.links_in(folder))
    configs = {member: member.config() for member in find_runs(folder)}
    named = (name for config in configs.values() for name in trusting.unfamiliar(config))
    trusting.require(trust, folder, list(dict.fromkeys(named)))
    return configs


def stored_job(member: RunFolder, config: dict[str, Any], trust: bool, overrides: Overrides = ()) -> Job:
    if not isinstance(seed := config.get("seed"), int):
        raise DamagedFile(f"{member.config_file} has no whole-number 'seed'.")
    record = member.record()
    return Job(member.path, seed, record.threads, record.device, trust, overrides, record.single_copy)


def _by_key(overrides: Overrides) -> Changes:
    words = [overrides] if isinstance(overrides, str) else overrides
    return dict(words if isinstance(words, Mapping) else map(parse_override, words))


def resume_runs(folder: Path, overrides: Overrides, options: Options) -> GroupResult | SweepResult:
    """Finish a group or a sweep. With overrides, its finished runs take them too."""
    result_type = SweepResult if kind_of(folder) == "sweep" else GroupResult
    if not (configs := stored_configs(folder, options.trust)):
        raise InputError(f"{folder} holds no runs.")
    given = _by_key(overrides)
    swept = {part.partition("=")[0] for member in configs for part in member.path.parent.name.split(",")}
    if result_type is SweepResult and "steps" in swept and "steps" in given:
        raise InputError(
            f"The groups of {folder} are named for their steps. Start a new sweep to change them."
        )
    env_ids = [config["env"].get("id") for config in configs.values()]
    with holding(folder), dispatching(options, env_ids) as dispatcher:
        # Stored before any run starts, so that a stop cannot keep them from the seeds that were waiting.
        earlier = {group: stored_changes(group) for group in {member.path.parent for member in configs}}
        for group, changes in earlier.items():
            store_changes(group, changes | secrets.hidden(given))
        owed = owed_changes(configs)
        jobs = [
            stored_job(member, config, options.trust, owed.get(member, {}) | given)
            for member, config in configs.items()
            if given or member in owed or member.record().status != "finished"
        ]
        if not jobs:
            dispatcher.watcher.notice(f"{folder} has already finished. Add steps=N to train it further.")
        run_stage(dispatcher, folder, f"Resuming {len(jobs):,} of {count(len(configs), 'run')}", jobs)
        refused = dispatcher.refusal_of_all(len(jobs))
        if refused or not (dispatcher.stop.wanted or dispatcher.failures):
            for group, changes in earlier.items():
                store_changes(group, changes if refused and given else {})
        dispatcher.conclude(result := result_type.read(folder), len(jobs))
    return result
