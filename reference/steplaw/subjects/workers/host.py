"""The worker's side: loads the subject, and takes it through the cases that it is sent."""

import ctypes
import faulthandler
import gc
import os
import pickle
import signal
import sys
import threading
import time
import traceback
import zlib
from contextlib import ExitStack, suppress
from multiprocessing.connection import Connection
from typing import NoReturn

from steplaw.cases.case import Case, Frame, Stop, Trace
from steplaw.errors import CheckError
from steplaw.loading import loaded
from steplaw.rules.lookup import rule_named
from steplaw.subjects.adapter import AdaptedSubject
from steplaw.subjects.libraries import adapted
from steplaw.subjects.workers import messages
from steplaw.subjects.workers.messages import CaseEnded, Request, Target, Use
from steplaw.subjects.workers.runtimes import seed_generators, survives_fork

HEARTBEAT = 0.02  # seconds between signs of life, during steps that are not seen
THREAD_GRACE = 0.25  # seconds in which a thread may still finish
_DEBUGGER_EVENTS = frozenset({"builtins.breakpoint", "pdb.Pdb"})


class _Ended(KeyboardInterrupt):
    """Raised in the subject, so that its `finally` blocks release the locks that it holds."""


def _end(*_: object) -> NoReturn:
    raise _Ended


def main(descriptor: int, target: Target | None = None) -> NoReturn:
    """A forked host has its target already, and a new interpreter is sent it."""
    try:
        signal.signal(signal.SIGTERM, _end)
        connection = Connection(descriptor)
        os.set_inheritable(descriptor, False)
        _detach_streams()
        Host(connection).serve(target)
    except (EOFError, ConnectionError, _Ended):
        pass
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)  # a forked process must never return to its parent's code


def _detach_streams() -> None:
    """Standard output belongs to the report."""
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr = open(2, "w", 1, errors="backslashreplace", closefd=False)  # noqa: SIM115
    faulthandler.disable()


class Host:
    def __init__(self, connection: Connection) -> None:
        self._connection = connection
        self._subjects: dict[Use, AdaptedSubject] = {}
        self._tag, self._last_heard = 0, 0.0
        self._has_left_thread = False
        self._libc = ctypes.CDLL(None)

    def serve(self, target: Target | None) -> None:
        sys.addaudithook(self._watch_for_debugger)
        if target is None:
            pickled = self._connection.recv_bytes()
            try:
                target, prepare = pickle.loads(pickled)
                prepare()
            except Exception:
                return self._send(messages.Unpicklable())
        self._target = target
        with ExitStack() as stack:
            try:
                self._value = stack.enter_context(loaded(target.subject))
            except CheckError as error:
                return self._send(error)
            self._send(messages.Loaded())
            while True:
                request = self._connection.recv()
                if request.cases and survives_fork() and not target.placement.is_gpu:
                    self._fork_runner(request)
                else:
                    self._answer(request)

    def _fork_runner(self, request: Request) -> None:
        """Each batch gets a new runner, so that no result depends on what ran before it.

        A runner that has loaded a framework is kept, since the next would load it again.
        """
        finished, finish = os.pipe()
        gc.freeze()  # or else a runner's collections would copy every page
        if (runner := os.fork()) == 0:
            self._answer(request)
            while not survives_fork():
                self._answer(self._connection.recv())
            os.write(finish, b".")
            os._exit(0)
        try:
            status = os.waitstatus_to_exitcode(os.waitpid(runner, 0)[1])
        except _Ended:  # once the host has gone, the runner is killed before it can clean up
            with suppress(ChildProcessError):
                os.waitpid(runner, 0)
            raise
        os.write(finish, b"!")
        if os.read(finished, 1) != b".":
            self._send(messages.RunnerEnded(status))
        os.close(finished)
        os.close(finish)

    def _answer(self, request: Request) -> None:
        self._tag, self._has_left_thread = request.tag, False
        try:
            if request.use not in self._subjects:
                self._subjects[request.use] = self._adapted(request.use)
            subject = self._subjects[request.use]
            if not request.cases:
                self._send(subject.offer)
            for case in request.cases:
                self._send(ended := self._run(subject, case))
                if ended.stop and ended.stop.ends_process:
                    threading.Event().wait()  # for the oracle to replace this worker
        except CheckError as error:
            self._send(error)

    def _adapted(self, use: Use) -> AdaptedSubject:
        rule = use.rule if isinstance(use.rule, str) else pickle.loads(use.rule)
        target, keywords = self._target, {**self._target.keywords, **dict(use.keywords)}
        return adapted(
            rule_named(rule, dict(use.choices)),
            target.name,
            self._value,
            keywords,
            target.placement,
        )

    def _run(self, subject: AdaptedSubject, case: Case) -> CaseEnded:
        seed_generators(zlib.crc32(case.id.encode()))
        threads = set(threading.enumerate())
        try:
            trace = subject.run(case, self._pass_on)
        except _Ended:
            raise
        except KeyboardInterrupt:  # the user's own never reaches a worker's process group
            trace = Trace([], Stop("crashed", "KeyboardInterrupt"))
        self._libc.fflush(None)  # what C has printed would be lost at the exit
        return CaseEnded(trace.stop, self._leaves_thread(threads), trace.after_stop)

    def _pass_on(self, frame: Frame | None) -> None:
        if frame or time.monotonic() - self._last_heard > HEARTBEAT:
            self._send(frame)

    def _leaves_thread(self, before: set[threading.Thread]) -> bool:
        """Once in a batch is enough, since finding out takes time."""
        started = [each for each in set(threading.enumerate()) - before if _blocks_exit(each)]
        if not started or self._has_left_thread:
            return False
        gc.collect()  # an instance may end its thread as it goes
        started[0].join(THREAD_GRACE)
        self._has_left_thread = started[0].is_alive()
        return self._has_left_thread

    def _watch_for_debugger(self, event: str, _: object) -> None:
        if event in _DEBUGGER_EVENTS:
            self._send(messages.DebuggerWanted())
            threading.Event().wait()

    def _send(self, value: object) -> None:
        self._connection.send((self._tag, value))
        self._last_heard = time.monotonic()


def _blocks_exit(thread: threading.Thread) -> bool:
    """Python itself ends the threads of an executor."""
    pools = sys.modules.get("concurrent.futures.thread")
    return not thread.daemon and thread not in getattr(pools, "_threads_queues", ())
