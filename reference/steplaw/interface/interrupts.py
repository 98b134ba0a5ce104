"""Two ways to keep Ctrl-C, or any other signal's handler, from leaving a change half made."""

# The functions of `signal` wrap these in enums, which costs more than a small tensor's step.
from _signal import NSIG, getsignal, signal
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from threading import current_thread, main_thread
from types import FrameType
from typing import TypeAlias

Handler: TypeAlias = Callable[[int, FrameType | None], object]


@contextmanager
def signals_held() -> Iterator[None]:
    """For quick work. The handler of a signal that arrives meanwhile is called at its end."""
    if current_thread() is not main_thread():  # no handler runs in another
        yield
        return
    every = enumerate(map(getsignal, range(1, NSIG)), 1)
    handlers = {number: handler for number, handler in every if callable(handler)}
    arrived: dict[int, FrameType | None] = {}
    try:
        _install(dict.fromkeys(handlers, arrived.setdefault))
        yield
    finally:
        _install(handlers)
        if arrived:
            with ExitStack() as calls:  # it makes each call, even after one has raised
                for number, frame in arrived.items():
                    calls.callback(handlers[number], number, frame)


@contextmanager
def undone_on_error(undo: Callable[[], None]) -> Iterator[None]:
    """For work that may take too long to make Ctrl-C wait."""
    try:
        yield
    except GeneratorExit:  # an interrupt came just outside the work, which is whole or not begun
        raise
    except BaseException:
        with signals_held():
            undo()
        raise


def _install(handlers: Mapping[int, Handler]) -> None:
    try:
        for number, handler in handlers.items():
            signal(number, handler)
    except BaseException:  # one of the user's handlers has raised, between two of these calls
        for number, handler in handlers.items():
            signal(number, handler)
        raise
