"""MLPs, CNNs and users' modules in torch, on any device."""
