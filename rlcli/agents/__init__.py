"""One file for each algorithm, with the base class and the registry. What they share is in `shared`."""
