"""A policy that is not learning: loading it, playing it and scoring it."""
