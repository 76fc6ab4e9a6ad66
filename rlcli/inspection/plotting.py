"""`rlcli.plot`."""


def plot(*arguments: object, **options: object) -> None:
    raise NotImplementedError
