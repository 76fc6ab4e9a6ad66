"""The Ray actor through which tasks report. It has a file of its own so that it starts without imports."""


class EventQueue:
    def __init__(self) -> None:
        self._batches: list[bytes] = []
        self._stopping = False

    def post(self, batch: bytes) -> bool:
        """Leave a batch of events, and learn whether to stop."""
        self._batches.append(batch)
        return self._stopping

    def collect(self, stopping: bool) -> list[bytes]:
        batches, self._batches, self._stopping = self._batches, [], stopping
        return batches
