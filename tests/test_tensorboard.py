"""What TensorBoard's own readers see of a run that is resumed while they are open."""

from pathlib import Path

import pytest
from fixtures import tiny
from tensorboard.backend.event_processing import event_accumulator, plugin_event_accumulator

import rlcli
from rlcli.store.folder import RunFolder

TAG = "time/time_elapsed"  # differs each time a step is taken, so a stale point shows
READERS = {
    plugin_event_accumulator.EventAccumulator: lambda reader: [
        (event.step, event.tensor_proto.float_val[0]) for event in reader.Tensors(TAG)
    ],
    event_accumulator.EventAccumulator: lambda reader: [(e.step, e.value) for e in reader.Scalars(TAG)],
}


@pytest.mark.parametrize("kind", READERS)
def test_an_open_reader_follows_each_resume_with_one_curve(kind):
    def check(last_step):
        logged = [(row["step"], pytest.approx(row[TAG])) for row in RunFolder(Path("run")).metrics()]
        assert logged[-1][0] == last_step
        for reader in (kept_open, kind("run/tensorboard")):
            assert READERS[kind](reader.Reload()) == logged

    def crash(row):
        if row["step"] == 160:  # two rows after the last checkpoint
            raise RuntimeError("crash")

    with pytest.raises(RuntimeError, match="crash"):
        rlcli.train(tiny.config(), out="run", callback=crash)
    [events] = Path("run/tensorboard").iterdir()
    events.rename(events.with_name("events.out.tfevents.9999999999.0.rlcli"))  # by a clock that is ahead
    kept_open = kind("run/tensorboard")
    check(160)
    rlcli.resume("run", callback=lambda row: True)
    check(140)
    rlcli.resume("run")
    check(240)
