"""Where the runs of an experiment are carried out: local processes or a Ray cluster."""
