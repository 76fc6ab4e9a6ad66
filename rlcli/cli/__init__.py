"""The command line: parsing and printing, nothing else."""

import gc

from rlcli.processes import SHORT_SPINS, default_variables


@default_variables(SHORT_SPINS)
def main() -> None:
    # Importing Numba or torch makes a great many long-lived objects. Searching them for garbage at
    # start-up and again at exit would cost a fifth of a short run.
    gc.set_threshold(200_000)
    from rlcli.cli.app import app

    try:
        app(prog_name="rlcli")
    finally:
        gc.freeze()
