"""Assembling a run: everything is made and checked here, before any folder exists."""

import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, suppress
from operator import eq
from typing import Any, Self

import numpy as np

from rlcli.agents.registry import agent_class, schema_for
from rlcli.agents.shared.neural import NeuralSettings
from rlcli.config import reader, references
from rlcli.config.schema import AgentSettings, NetworkSettings
from rlcli.config.sources import Draft, without_places
from rlcli.config.validation import validate
from rlcli.engines.architecture import layers_after
from rlcli.engines.backend import choose_backend
from rlcli.envs import identity
from rlcli.envs.describe import require_same_spaces
from rlcli.envs.making import FROM_PYTHON, Factory
from rlcli.envs.seeding import global_generators
from rlcli.envs.stepping import Environments
from rlcli.errors import DamagedFile, InputError, NotFinite
from rlcli.evaluation.playing import Actor, AgentActor, RandomActor
from rlcli.evaluation.policy import Policy, build_agent, load, reading
from rlcli.spaces import Spaces, Transition
from rlcli.state import State, Stateful, generator
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.folder import RunFolder
from rlcli.training.environments import RunEnvironments
from rlcli.training.stopping import require_able_to_fire, with_recorded_pace
from rlcli.training.warm_start import fitted_to, load_start

_SAMPLE_STEPS = 1000
_SAMPLE_SHARE = 0.2  # of a time budget, at most


class Run:
    """A validated config with its environments and its agent. Close it, or use it in a `with`."""

    def __init__(
        self,
        draft: Draft,
        factory: Factory | None = None,
        trust: bool = False,
        stored: Checkpoint | None = None,
        clock: Callable[[], float] = time.perf_counter,
        resuming: bool = False,
    ) -> None:
        """`resuming` says that the draft is a run's own resolved config, and `stored` is its saved state."""
        self.clock, self._began = clock, clock()
        self.sample_cut: int | None = None  # the steps of the sample, if a time budget cut it short
        if factory:
            given = draft.values.get("env")
            draft.values["env"] = (given if isinstance(given, dict) else {}) | {"id": FROM_PYTHON}
        is_stored = draft.label == "config" and RunFolder(draft.folder).record_file.exists()
        if is_stored:
            trusting.require(trust, draft.folder, trusting.unfamiliar(draft.values, draft.folder))
        config = validate(draft, schema_for)
        self.start = load_start(config, trust) if config.start_from and not stored else None
        is_resolved = resuming or (is_stored and draft.place(("start_from",)) != "override")
        if self.start and not is_resolved:
            config = fitted_to(self.start, draft, config)
        self.config = with_recorded_pace(config)
        self._is_users_own = not (is_stored or draft.is_stored or (trust and self.start))
        with ExitStack() as opened:  # closes what was made if assembling fails
            self._open = opened
            self.envs = RunEnvironments(self.config, draft, factory, opened)
            self.config = config = self.envs.resolved(self.config)
            if config.env.kwargs or config.env.wrappers:  # a resume must be able to read them back
                reader.parse(reader.dump(config.to_dict()), f"{draft.origin}, once resolved")
            self.spaces, self.threshold = self.envs.spaces, self.envs.scoring.threshold
            self._fit_network_to_images(draft)
            self._assemble(trust, stored)
            if not stored:
                self._require_an_update()
                require_able_to_fire(config)
            self.task_files = self.envs.digests(config)
            if known := stored and stored.header["task_files"]:  # other data is what the environment wrote
                self._keep_files(lambda name: name in known or name.endswith(".py"))
            self.agent_files = identity.agent_files(config.to_dict())
            self._open = opened.pop_all()
        self.assembly_seconds = clock() - self._began

    def _fit_network_to_images(self, draft: Draft) -> None:
        """Behind a CNN, the network settings that the config leaves out are that CNN's usual ones."""
        agent, images = self.config.agent, self.spaces.observations.images
        if images and isinstance(agent, NeuralSettings):
            given = NetworkSettings.as_mapping(AgentSettings.as_mapping(draft.values["agent"]).get("network"))
            usual = {key: value for key, value in layers_after(images).items() if key not in given}
            usual |= {"layer_norm": agent.network.layer_norm} if agent.needs_layer_norm else {}
            agent = agent.model_copy(update={"network": agent.network.model_copy(update=usual)})
            self.config = self.config.model_copy(update={"agent": agent})

    def _assemble(self, trust: bool, stored: Checkpoint | None) -> None:
        config = self.config
        self.backend = choose_backend(
            config.agent,
            agent_class(config.agent.name).engines,
            self.spaces,
            config.env.num_envs,
            config.hardware,
        )
        self._open.enter_context(self.backend.limited_threads())

        self.followed: Policy | None = None
        if stored:
            with reading(stored.path):
                trained = Spaces(stored.header["spaces"])
                inner = stored.header["followed"] and Checkpoint(
                    stored.path, stored.header["followed"], stored.state["followed"]
                )
            require_same_spaces(trained, self.spaces, "this run")
            self.spaces, self.followed = trained, Policy(inner, trust) if inner else None
        elif (prediction := config.agent.prediction) and prediction.checkpoint:
            self.followed = load(references.located(prediction.checkpoint), trust=trust)
            self._lay_out_as(self.followed, "agent.policy")
        if self.start:
            self._lay_out_as(self.start, "the starting policy")

        self.generators = Stateful()
        if self.backend.engine == "torch":
            from rlcli.engines.torch.state import TorchGenerators, repeatable_convolutions

            self._open.enter_context(repeatable_convolutions())
            seed = int(generator(config.seed, "torch").integers(2**63))
            self.generators = TorchGenerators(seed, self.backend.device)
        sample = None if stored or self.start else self._sample_observations
        self.agent = build_agent(
            config.agent, self.spaces, self.backend, self.followed, config.seed, config.env.num_envs, sample
        )
        if self.start:
            self._take_over(self.start)

    def _lay_out_as(self, policy: Policy, what: str) -> None:
        """Its network reads rows as its own run calibrated them."""
        require_same_spaces(policy.spaces, self.spaces, what)
        self.spaces = Spaces(
            self.spaces.description | {"observation": policy.spaces.description["observation"]}
        )

    def _take_over(self, start: Policy) -> None:
        source = getattr(start.agent, "own", start.agent)
        try:
            self.agent.start_from(source)
        except (DamagedFile, KeyError) as error:
            raise InputError(
                f"{self.config.agent.name} cannot start from {start.checkpoint.path}, a policy of "
                f"{start.config.agent.name}: {error}. Use an agent with the same kind of network."
            ) from None
        actor = AgentActor(start.agent, sampled=True)
        self.agent.after_warm_start(lambda: self._sample(actor))

    def _require_an_update(self) -> None:
        config = self.config
        needed, keys = config.agent.first_update(config.env.num_envs)
        if config.steps + config.env.num_envs <= needed:
            raise InputError(
                f"{config.agent.name} could never learn: its first update would come after {needed:,} steps, "
                f"but steps is {config.steps:,}. Raise steps, or lower {keys}."
            )

    def _sample(self, actor: Actor) -> Iterator[Transition]:
        """A short rollout on one copy, which is no part of training."""
        rng, stop = generator(self.config.seed, "sample"), self.config.stop
        envs = Environments([self.envs.to_sample()], self.spaces, rng)
        with global_generators(self.config.seed), suppress(NotFinite):  # training will name the step of that
            envs.reset()
            actor.begin_episode()
            for taken in range(1, dict(stop.pace or ()).get(0, _SAMPLE_STEPS) + 1):
                yield (step := envs.step(actor.act(envs.observations, envs.masks, rng)))
                if step.ended:
                    envs.reset_ended()
                    actor.begin_episode()
                if (
                    stop.seconds
                    and not stop.pace
                    and self.clock() - self._began > _SAMPLE_SHARE * stop.seconds
                ):
                    self.sample_cut = taken
                    break

    def _sample_observations(self) -> np.ndarray:
        seen = [step.observations.copy() for step in self._sample(RandomActor(self.spaces))]
        return np.concatenate(seen or [Transition(self.spaces, 1).observations])

    def open_environments(self) -> None:
        """From here until `close`, the global generators follow the run's seed."""
        self._open.enter_context(
            global_generators(int(generator(self.config.seed, "global").integers(2**32)))
        )
        self.envs.open(self.spaces)

    def remember_as_trusted(self) -> None:
        if self._is_users_own:
            trusting.remember(self.config.to_dict())

    def forget_outputs(self) -> None:
        """A file that has been written during the run is no part of its task."""
        if any(not name.endswith(".py") for name in self.task_files):
            self._keep_files(self.envs.digests(self.config).__contains__)

    def _keep_files(self, wanted: Callable[[str], bool]) -> None:
        self.task_files = {name: digest for name, digest in self.task_files.items() if wanted(name)}

    def has_task_of(self, header: dict[str, Any]) -> bool:
        """Whether a checkpoint's score was earned on what this run is scored on."""
        validation = (
            without_places(config["eval"].get("env")) for config in (header["config"], self.config.to_dict())
        )
        return not identity.changes(header["task_files"], self.task_files) and eq(*validation)

    def differs_from(self, header: dict[str, Any], *keys: str) -> bool:
        now = self.config.to_dict()
        return any(header["config"][key] != now[key] for key in keys)

    def header(self) -> dict[str, Any]:
        """What a checkpoint says of itself. It holds no time or place, so equal runs write equal files."""
        return {
            "steps": self.agent.steps,
            "horizon": self.config.horizon.steps,
            "task_files": self.task_files,
            "engine": self.backend.engine,
            "threshold": self.threshold,
            "config": self.config.to_dict(),
            "spaces": self.spaces.description,
            "followed": self.followed and self.followed.checkpoint.header,
        }

    def policy_state(self) -> State:
        return {"policy": self.agent.policy_state(), "followed": self.followed and self.followed.state()}

    def close(self) -> None:
        self._open.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
