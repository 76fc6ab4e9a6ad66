"""Many runs at once: groups of seeds, sweeps and tuning."""
