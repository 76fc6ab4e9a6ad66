"""MLPs, CNNs and users' modules in torch, on any device."""

from rlcli.processes import SHORT_SPINS, default_variables

with default_variables(SHORT_SPINS):
    import torch  # noqa: F401
