"""What computes a function approximator. `base` is the seam; no engine knows an algorithm."""
