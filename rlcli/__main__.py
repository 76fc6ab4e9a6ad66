import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first on the path, and it may be someone else's run.
    # It stays if rlcli itself came from there, since child processes must find rlcli too.
    if not sys.flags.safe_path and sys.path[0] != os.path.dirname(os.path.dirname(__file__)):
        del sys.path[0]
    from rlcli.cli import main

    main()
