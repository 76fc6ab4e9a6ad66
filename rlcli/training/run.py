"""Assembling a run: everything is made and checked here, before any folder exists."""

from contextlib import ExitStack, closing, suppress
from functools import partial
from typing import Any, Self

import numpy as np

from rlcli.agents.registry import agent_class, schema_for
from rlcli.agents.shared.neural import NeuralSettings
from rlcli.config import reader, references
from rlcli.config.schema import AgentSettings, Config, EnvSettings, NetworkSettings
from rlcli.config.sources import Draft
from rlcli.config.validation import validate
from rlcli.engines.architecture import layers_after
from rlcli.engines.backend import choose_backend
from rlcli.envs.check import check
from rlcli.envs.describe import threshold_of
from rlcli.envs.making import FROM_PYTHON, Factory, Recipe
from rlcli.envs.stepping import Environments
from rlcli.errors import InputError, NotFinite
from rlcli.evaluation.playing import require_same_spaces
from rlcli.evaluation.policy import Policy, build_agent, load, reading
from rlcli.spaces import Spaces
from rlcli.state import State, Stateful, generator
from rlcli.store import trust as trusting
from rlcli.store.checkpoints import Checkpoint
from rlcli.store.folder import RunFolder

_SAMPLE_STEPS = 1000


def _make_elsewhere(settings: dict[str, Any], python_path: str | None, factory: Factory | None) -> Any:
    if python_path:
        references.search_in(references.located(python_path))
    return Recipe(EnvSettings.model_validate(settings), factory).make()


class Run:
    """A validated config with its environments and its agent. Close it, or use it in a `with`."""

    def __init__(
        self,
        draft: Draft,
        factory: Factory | None = None,
        trust: bool = False,
        stored: Checkpoint | None = None,
    ) -> None:
        """`stored` is the state that will be restored, if the run is being resumed."""
        if factory:
            given = draft.values.get("env")
            draft.values["env"] = (given if isinstance(given, dict) else {}) | {"id": FROM_PYTHON}
        if draft.label == "config" and RunFolder(draft.folder).record_file.exists():  # a stored run's own
            trusting.require(trust, draft.folder, trusting.named_by(draft.values, with_env=True))
        config = validate(draft, schema_for)
        try:
            self.recipe = Recipe(config.env, factory)
        except InputError as error:
            key = ("env", "kwargs") if str(error).startswith("env.kwargs") else ("env", "id")
            raise InputError(f"{draft.place(key)}: {error}") from None
        self.config: Config = config.model_copy(update={"env": self.recipe.settings})
        if config.env.kwargs or config.env.wrappers:  # a resume must be able to read them back
            reader.parse(reader.dump(self.config.to_dict()), f"{draft.origin}, once resolved")
        with ExitStack() as opened:  # closes what was made if assembling fails
            self._open = opened
            self.eval_env = opened.enter_context(closing(self.recipe.make()))
            self.spaces = check(self.eval_env)
            self._fit_network_to_images(draft)
            self._assemble(trust, stored)
            self._open = opened.pop_all()

    def _fit_network_to_images(self, draft: Draft) -> None:
        """Behind a CNN, the network settings that the config leaves out are that CNN's usual ones."""
        agent, images = self.config.agent, self.spaces.observations.images
        if images and isinstance(agent, NeuralSettings):
            given = NetworkSettings.as_mapping(AgentSettings.as_mapping(draft.values["agent"]).get("network"))
            usual = {key: value for key, value in layers_after(images).items() if key not in given}
            agent = agent.model_copy(update={"network": agent.network.model_copy(update=usual)})
            self.config = self.config.model_copy(update={"agent": agent})

    def _assemble(self, trust: bool, stored: Checkpoint | None) -> None:
        config = self.config
        self.threshold = threshold_of(self.eval_env)
        self.eval_cap = None if config.env.max_episode_steps else config.eval.max_steps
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
        elif (policy := getattr(config.agent, "policy", None) or "random") != "random":
            self.followed = load(references.located(policy), trust=trust)
            require_same_spaces(self.followed.spaces, self.spaces, "agent.policy")

        self.generators = Stateful()
        if self.backend.engine == "torch":
            from rlcli.engines.torch.state import TorchGenerators, repeatable_convolutions

            self._open.enter_context(repeatable_convolutions())
            seed = int(generator(config.seed, "torch").integers(2**63))
            self.generators = TorchGenerators(seed, self.backend.device)
        sample = None if stored else self._sample_observations
        self.agent = build_agent(config, self.spaces, self.backend, self.followed, True, sample)

    def _sample_observations(self) -> np.ndarray:
        rng = generator(self.config.seed, "sample")
        envs = Environments([self.eval_env], self.spaces, rng)
        seen = []
        with suppress(NotFinite):  # training will meet it too, and name the step
            envs.reset()
            for _ in range(_SAMPLE_STEPS):
                seen.append(envs.observations.copy())
                if envs.step(self.spaces.actions.random(envs.masks, rng)).ended:
                    envs.reset_ended()
        return np.concatenate(seen) if seen else np.zeros_like(envs.observations)

    def open_environments(self) -> Environments:
        config = self.config
        make: Any = self.recipe.make
        if config.env.subprocess:
            from rlcli.envs.remote import RemoteEnv

            make = partial(
                RemoteEnv,
                partial(_make_elsewhere, config.env.model_dump(), config.python_path, self.recipe.factory),
            )
        copies = [self._open.enter_context(closing(make())) for _ in range(config.env.num_envs)]
        return Environments(copies, self.spaces, generator(config.seed, "episodes"), config.log.info)

    def header(self) -> dict[str, Any]:
        """What a checkpoint says of itself. It holds no time or place, so equal runs write equal files."""
        return {
            "steps": self.agent.steps,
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
