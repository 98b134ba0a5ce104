"""The oracle's side: hands out batches of cases, and reads the traces back in their order."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace
from itertools import count, islice
from typing import Any, Self

from steplaw.cases.case import Case, Frame, Run, Stop, Trace
from steplaw.errors import CheckError
from steplaw.protocol.group import PATIENCE, ending
from steplaw.rules.rule import Rule
from steplaw.running.subject import Offer, Subject
from steplaw.subjects.workers import messages
from steplaw.subjects.workers.messages import CaseEnded, Request, Target, Use
from steplaw.subjects.workers.starting import HostProcess, ways_to_start

BATCH, MOST_AHEAD = 64, 400  # cases
STEP_TIMEOUT = 30.0  # seconds, by default
# To be killed while it builds an extension would leave PyTorch's lock file, and hang later imports.
LEAST_TIME_TO_LOAD, LONGEST_BUILD = 60.0, 1800.0
CELLS_PER_TIMEOUT, LONGEST_IN_TIMEOUTS = 1 << 17, 100
TIME_FOR_HANGS, FEWEST_HANGS = 120.0, 3  # seconds of waiting, after which the rest is not run


class NoWorkerError(Exception):
    """The subject has reached a breakpoint or cannot be sent, so it has to run in this process."""


class _LostError(Exception):
    def __init__(self, stop: Stop) -> None:
        self.stop = stop


class Worker:
    """One host, started when it is needed and again after it is lost."""

    def __init__(self, target: Target, timeout: float | None) -> None:
        self._target, self._timeout = target, timeout or STEP_TIMEOUT
        self._time_to_load = max(timeout, LEAST_TIME_TO_LOAD) if timeout else LONGEST_BUILD
        self._host: HostProcess | None = None
        self._tags, self._tag = count(1), 0
        self._inbox = deque[tuple[int, object]]()
        self._ended = 0  # the cases whose last message is in the inbox

    def offer(self, use: Use) -> Offer:
        self._send(use, ())
        offer: Offer = self._while_loading()
        return offer

    def begin(self, use: Use, cases: Iterable[Case]) -> None:
        self._use, self._cases = use, deque(cases)
        self._send(use, tuple(self._cases))

    def next_trace(self) -> Trace:
        """Of the cases begun. If a case has ended the process, the others go on in a new one."""
        case, trace = self._cases.popleft(), Trace([])
        cells = case.huge_size or sum(param.values.size for param in case.params)
        timeout = self._timeout * min(1 + cells // CELLS_PER_TIMEOUT, LONGEST_IN_TIMEOUTS)
        try:
            while not isinstance(reply := self._receive(timeout), CaseEnded):
                if isinstance(reply, Frame):
                    trace.frames.append(reply)
            trace.stop, trace.leaves_thread = reply.stop, reply.leaves_thread
            trace.after_stop = reply.after_stop
            if reply.stop and reply.stop.ends_process:
                self.end()
        except _LostError as lost:
            trace.stop = lost.stop
        if trace.stop and trace.stop.ends_process and self._cases:
            self._send(self._use, tuple(self._cases))
        return trace

    def has_finished(self) -> bool:
        """Whether every trace can be read at once. It does not wait."""
        while self._host and self._host.has_spoken(0):
            self._inbox.append(message := self._read_message())
            self._ended += message[0] == self._tag and isinstance(message[1], CaseEnded)
        return self._ended == len(self._cases)

    def end(self) -> int:
        host, self._host = self._host, None
        return host.end() if host else 0

    def _start(self) -> None:
        for pickled in ways_to_start(self._target):
            self._host, self._tag = HostProcess(self._target, pickled), 0
            if not isinstance(self._while_loading(), messages.Unpicklable):
                return
            self.end()
        raise NoWorkerError

    def _while_loading(self) -> Any:
        try:
            return self._receive(self._time_to_load)
        except _LostError as lost:
            raise CheckError(f"{self._target.name} fails to load: {lost.stop.message}") from None

    def _send(self, use: Use, cases: tuple[Case, ...]) -> None:
        if self._host is None:
            self._inbox.clear()
            self._start()
        assert self._host is not None
        self._tag, self._ended = next(self._tags), 0
        with suppress(ConnectionError):  # reading will tell what has become of it
            self._host.connection.send(Request(self._tag, use, cases))

    def _receive(self, timeout: float) -> object:
        """Passes over the replies to earlier requests."""
        while True:
            tag, reply = self._next_message(timeout)
            if isinstance(reply, messages.DebuggerWanted):
                raise NoWorkerError
            if isinstance(reply, messages.RunnerEnded):
                raise _LostError(_death(reply.status))
            if tag == self._tag and isinstance(reply, CheckError):
                raise reply
            if tag == self._tag:
                return reply

    def _next_message(self, timeout: float) -> tuple[int, object]:
        if self._inbox:
            return self._inbox.popleft()
        host, start = self._host, time.monotonic()
        deadline = start + timeout
        assert host is not None
        while not host.has_spoken(PATIENCE):
            if host.has_ended() and not host.has_spoken(0):
                raise _LostError(_death(self.end()))
            if deadline < time.monotonic() < start + LONGEST_BUILD and host.is_building():
                deadline = time.monotonic() + timeout
            if time.monotonic() > deadline:
                self.end()
                message = f"it does not return within {timeout:g} s"
                raise _LostError(Stop("timed-out", message, "a time-out", ends_process=True))
        return self._read_message()

    def _read_message(self) -> tuple[int, object]:
        assert self._host is not None
        try:
            message: tuple[int, object] = self._host.connection.recv()
        except Exception:  # the end of the socket, or half a message
            time.sleep(PATIENCE)  # so that the status is its own, and not that of the kill
            return self._tag, messages.RunnerEnded(self.end())
        return message


def _portable(rule: Rule) -> str | bytes:
    if not rule.is_own:
        return rule.name
    import cloudpickle

    pickled: bytes = cloudpickle.dumps(replace(rule))  # without all that it has worked out
    return pickled


def _death(status: int) -> Stop:
    message = f"the process {ending(status)}"
    return Stop("crashed", message, message, ends_process=True)


class Workers:
    def __init__(self, target: Target, timeout: float | None) -> None:
        self.name, self.timeout = target.name, timeout or STEP_TIMEOUT
        self.all = [Worker(target, timeout) for _ in range(target.jobs)]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for worker in self.all:
            worker.end()


class WorkerSubject(Subject):
    def __init__(self, rule: Rule, keywords: Mapping[str, object], workers: Workers) -> None:
        self._use = Use(_portable(rule), tuple(rule.requested.items()), tuple(keywords.items()))
        self._workers = workers.all
        self.name, self.offer = workers.name, workers.all[0].offer(self._use)
        self._hangs, self._has_stepped = 0, False
        self._most_hangs = max(FEWEST_HANGS, TIME_FOR_HANGS / workers.timeout)

    def run(self, case: Case) -> Trace:
        self._workers[0].begin(self._use, [case])
        return self._workers[0].next_trace()

    def runs(self, cases: Iterable[Case]) -> Iterator[Run]:
        """The batches, and so the traces, do not depend on the number of workers."""
        batches, built = _batches(cases), deque[list[Case]]()
        begun, done = deque[tuple[Worker, list[Case]]](), deque[Run]()

        def build_next() -> bool:
            if sum(map(len, built)) < MOST_AHEAD and (batch := next(batches, None)):
                built.append(batch)
                return True
            return False

        def begin_next(worker: Worker) -> None:
            if not self.gave_up and (built or build_next()):
                batch = built.popleft()
                worker.begin(self._use, (run for c in batch for run in (c, *c.controls())))
                begun.append((worker, batch))

        for worker in self._workers:
            begin_next(worker)
        # While the workers are on a long case, the caller judges earlier ones or builds later ones.
        while begun or done:
            is_due = bool(begun) and len(done) < MOST_AHEAD and begun[0][0].has_finished()
            if done and not is_due:
                yield done.popleft()
            elif is_due or not build_next():
                worker, batch = begun.popleft()
                done += [self._read(worker, case) for case in batch if not self.gave_up]
                if self.gave_up:
                    worker.end()
                begin_next(worker)

    def _read(self, worker: Worker, case: Case) -> Run:
        trace = worker.next_trace()
        controls = [worker.next_trace() for _ in case.controls()]
        trace.controls = [] if trace.stop else controls
        run = Run(case, trace)
        self._has_stepped |= run.has_stepped
        self._hangs += sum(bool(t.stop and t.stop.kind == "timed-out") for t in (trace, *controls))
        if self._hangs >= (self._most_hangs if self._has_stepped else FEWEST_HANGS):
            self.gave_up = f"the subject had hung {self._hangs} times, last in {case.id}"
        return run


def _batches(cases: Iterable[Case]) -> Iterator[list[Case]]:
    left = iter(cases)
    while batch := list(islice(left, BATCH)):
        yield batch
