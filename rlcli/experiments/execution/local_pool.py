"""Long-lived worker processes on this machine."""

import _thread
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import wait
from queue import SimpleQueue
from typing import Any

from rlcli.engines.backend import usable_cores
from rlcli.experiments.execution.jobs import Event, Job, LiveCode, Outcome, Relay, perform
from rlcli.processes import start_process
from rlcli.signals import stop_signals
from rlcli.training.loop import Callback

_POLL_SECONDS = 0.1
_ORPHAN_SECONDS = 20  # that a worker gets for saving, once its parent has gone
_RUNS_ON_A_GPU = 4  # each has its own CUDA context
_UNSAFE_TO_FORK = {"torch", "jax", "tensorflow", "ray"}  # their threads and devices do not survive it
_STOP = "stop"


def _can_fork() -> bool:
    """A forked worker starts with everything imported, where a new interpreter takes a second."""
    return (
        sys.platform == "linux" and threading.active_count() == 1 and not _UNSAFE_TO_FORK & set(sys.modules)
    )


class _Service:
    """The worker's side. A thread listens to the parent, so that it is heard in the middle of a run."""

    def __init__(self, pipe: Any) -> None:
        self._pipe, self._sending = pipe, threading.Lock()
        self._inbox: SimpleQueue[Any] = SimpleQueue()
        self._stopping = False

    def serve(self, code: LiveCode, has_callback: bool) -> None:
        for number in stop_signals():  # in force between runs, and while one is assembled
            signal.signal(number, self._note_signal)
        threading.Thread(target=self._listen, daemon=True).start()
        while job := self._inbox.get():
            relay = Relay(job.folder, self._send, lambda: self._stopping)
            relay.tell("ended", perform(job, job.folder, code, relay, self._answer if has_callback else None))
            self._stopping = False

    def _note_signal(self, *_: object) -> None:
        self._stopping = True

    def _send(self, event: Event) -> None:
        with self._sending, suppress(OSError):
            self._pipe.send(event)

    def _answer(self, _row: object) -> bool:
        """What the caller's callback made of the row just sent."""
        if (answer := self._inbox.get()) is None:
            self._inbox.put(None)
        return bool(answer)

    def _listen(self) -> None:
        with suppress(EOFError, OSError):
            while True:
                if (message := self._pipe.recv()) == _STOP:
                    _thread.interrupt_main()
                else:
                    self._inbox.put(message)
        self._inbox.put(None)  # the parent has finished, or was killed
        _thread.interrupt_main()
        time.sleep(_ORPHAN_SECONDS)
        os._exit(1)


def _work(pipe: Any, parents_pipes: list[Any], code: LiveCode | bytes, has_callback: bool) -> None:
    for inherited in parents_pipes:  # or the parent's death would close none of them
        inherited.close()
    _Service(pipe).serve(pickle.loads(code) if isinstance(code, bytes) else code, has_callback)


@dataclass(eq=False)
class _Worker:
    process: Any
    pipe: Any
    job: Job | None = None

    def send(self, message: object) -> None:
        with suppress(OSError):  # its death is reported with the events
            self.pipe.send(message)


class LocalPool:
    place = ""

    def __init__(self, code: LiveCode, callback: Callback | None) -> None:
        self._code, self._callback = code, callback
        self._workers: list[_Worker] = []
        if not _can_fork():
            code.pickled()  # so that it is refused before any folder exists

    def room_for(self, job: Job) -> int:
        room = max(1, usable_cores() // max(1, job.threads))
        return room if job.device == "cpu" else min(room, _RUNS_ON_A_GPU)

    def submit(self, job: Job) -> None:
        worker = next((worker for worker in self._workers if not worker.job), None) or self._start()
        worker.job = job
        worker.send(job)

    def _start(self) -> _Worker:
        ours, theirs = multiprocessing.Pipe()
        has_callback = self._callback is not None
        if _can_fork():
            pipes = [ours, *(worker.pipe for worker in self._workers)]
            given = (theirs, pipes, self._code, has_callback)
            process = multiprocessing.get_context("fork").Process(target=_work, args=given)
            process.start()
        else:
            process = start_process(_work, theirs, [], self._code.pickled(), has_callback)
        theirs.close()
        self._workers.append(worker := _Worker(process, ours))
        return worker

    def events(self) -> list[Event]:
        ready = wait([worker.pipe for worker in self._workers], _POLL_SECONDS)
        events = []
        for worker in list(self._workers):
            if worker.pipe in ready:
                try:
                    event = worker.pipe.recv()
                except (EOFError, OSError):
                    events += self._bury(worker)
                else:
                    events.append(self._hear(worker, event))
            elif not worker.process.is_alive() and not worker.pipe.poll():  # a child of its holds the pipe
                events += self._bury(worker)
        return events

    def _hear(self, worker: _Worker, event: Event) -> Event:
        if event.kind == "ended":
            worker.job = None
        elif event.kind == "logged" and self._callback and worker.job:
            worker.send(bool(self._callback(event.value | {"seed": worker.job.seed})))
        return event

    def _bury(self, worker: _Worker) -> list[Event]:
        self._workers.remove(worker)
        worker.pipe.close()
        worker.process.join()
        status = worker.process.exitcode
        cause = f"signal {-status}, {signal.strsignal(-status)}" if status < 0 else f"exit status {status}"
        died = Outcome(f"its process died ({cause})")
        return [Event(worker.job.folder, "ended", died)] if worker.job else []

    def stop(self) -> None:
        for worker in self._workers:
            worker.send(_STOP)

    def close(self) -> None:
        for worker in self._workers:
            worker.pipe.close()
        for worker in self._workers:
            worker.process.join(1 if worker.job else None)
            if worker.process.is_alive():  # the caller gave up waiting for its run
                import psutil

                psutil.Process(worker.process.pid).kill()
                worker.process.join()
