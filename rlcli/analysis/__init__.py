"""Numbers from stored runs: curves, statistics and verdicts. `reports` presents them."""
