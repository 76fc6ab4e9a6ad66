"""The run's folder: checkpoints, metrics, locks and trust."""
