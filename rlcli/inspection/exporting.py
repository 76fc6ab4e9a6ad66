"""`rlcli.export`."""


def export(*arguments: object, **options: object) -> None:
    raise NotImplementedError
