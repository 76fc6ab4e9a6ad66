"""The MLP in Numba and BLAS, on the CPU."""
