"""Where agents keep what has happened: replay, rollouts and episodes."""
