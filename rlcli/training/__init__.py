"""One run: assembling it, the loop, stopping and resuming."""
