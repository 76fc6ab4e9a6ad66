"""`rlcli init`: a config to start from, and the settings of the agents that are installed."""

import inspect
import json
import os
import re
from pathlib import Path

from rlcli.agents import registry
from rlcli.config import documenting, references
from rlcli.config.sources import Draft
from rlcli.config.validation import validate
from rlcli.errors import InputError
from rlcli.store.outputs import PathLike

_PAGE_HEAD = """\
# Settings

Every key of a config. A nested mapping changes only the keys that it names, and an override spells
the path with dots: `agent.network.hidden=[256,256]`.

This page is generated: `rlcli init --reference > docs/settings.md`.

"""


def init(file: PathLike | None = None, *, env: str, agent: str) -> Path:
    """Write a commented config, once the agent has been seen to fit the environment. It never overwrites."""
    from rlcli.training.run import Run

    def draft() -> Draft:
        return Draft({"env": env, "agent": agent}, places={("env",): "--env", ("agent",): "--agent"})

    config = validate(draft(), registry.schema_for)
    with Run(draft()) as run:
        names = {"agent.name": config.agent.name, "env.id": run.config.env.id}
    if network := getattr(run.config.agent, "network", None):  # its defaults depend on the observations
        config = config.model_copy(update={"agent": config.agent.model_copy(update={"network": network})})
    stem = "_".join(re.sub(r"-v\d+$", "", name.rpartition(":")[2]) for name in names.values())
    path = Path(file or re.sub(r"\W+", "_", stem).lower() + ".yaml").expanduser()
    for key, name in names.items():  # relative to the config, so that the folder can be moved
        source, _, last = name.rpartition(":")
        if source.endswith(".py"):
            names[key] = f"{os.path.relpath(source, path.parent.resolve())}:{last}"
    if config.python_path:
        names["python_path"] = os.path.relpath(config.python_path, path.parent.resolve())
    text = documenting.template(config, names)
    if os.path.lexists(path):
        raise InputError(f"{path} already exists, and rlcli never overwrites. Name another file.")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("x", encoding="utf-8") as opened:
            opened.write(text)
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}.") from None
    return path


def editor_schema(agent: str) -> str:
    """The JSON Schema of a config, with the keys of every installed agent and of `agent`."""
    own = [agent] if references.is_reference(agent) else []
    schemas = dict(map(registry.schema_for, [*registry.available(), *own]))
    return json.dumps(documenting.json_schema(schemas), indent=2) + "\n"


def settings_page() -> str:
    classes = {name: registry.agent_class(name) for name in registry.BUILT_IN}
    agents = {name: (found.Settings, inspect.getdoc(found) or "") for name, found in classes.items()}
    return _PAGE_HEAD + documenting.markdown(agents)
