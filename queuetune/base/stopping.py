"""Ending long work from outside: on Ctrl-C, a client's disconnect, a deadline or a shutdown."""

import signal
import threading
import weakref
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from typing import ParamSpec, TypeVar

import numpy as np

P = ParamSpec("P")
T = TypeVar("T")


class StoppedError(Exception):
    """The work was ended because its `Stop` was set. It has no result."""


class Stop:
    """A flag that any thread or signal handler may set, and that a running kernel can read.

    Setting a stop sets its children. Setting a child leaves the parent alone.
    """

    def __init__(self, parent: "Stop | None" = None) -> None:
        self.flag = np.zeros(1, np.bool_)
        self._children: set[weakref.ref[Stop]] = set()
        # Keeps the chain from a grandparent alive.
        self._parent = parent
        if parent is not None:
            parent._children.add(weakref.ref(self, parent._children.discard))
            if parent.is_set():
                self.set()

    def set(self) -> None:
        self.flag[0] = True
        for reference in self._children.copy():
            if (child := reference()) is not None:
                child.set()

    def is_set(self) -> bool:
        return bool(self.flag[0])

    def check(self) -> None:
        """Raise StoppedError if the stop is set."""
        if self.is_set():
            raise StoppedError("The work was stopped.")


_current: ContextVar[Stop | None] = ContextVar("stop", default=None)


def current_stop() -> Stop:
    """The stop of the innermost `stopping` block. Outside any, a new one that nobody else holds."""
    return _current.get() or Stop()


@contextmanager
def stopping(stop: Stop) -> Iterator[Stop]:
    """Simulations inside the block raise StoppedError once `stop` is set.

    It replaces an outer block's stop. To obey both, pass `Stop(current_stop())`.
    """
    token = _current.set(stop)
    try:
        yield stop
    finally:
        _current.reset(token)


def under(stop: Stop, function: Callable[P, T]) -> Callable[P, T]:
    """`function`, obeying `stop` on whichever thread calls it. Thread pools inherit no stop."""

    def call(*arguments: P.args, **keywords: P.kwargs) -> T:
        with stopping(stop):
            return function(*arguments, **keywords)

    return call


@contextmanager
def stopped_on_exit() -> Iterator[Stop]:
    """A child of the current stop that is set when the block ends, however it ends.

    Enter it inside a thread pool's `with`, so that Ctrl-C does not wait for the pool's work.
    """
    stop = Stop(current_stop())
    try:
        yield stop
    finally:
        stop.set()


@contextmanager
def ctrl_c_postponed() -> Iterator[None]:
    """A first Ctrl-C takes effect when the block ends, and a second one at once."""
    usual = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(usual):
        yield
        return
    signal.signal(signal.SIGINT, lambda *_: signal.signal(signal.SIGINT, usual))
    try:
        yield
    finally:
        was_pressed = signal.signal(signal.SIGINT, usual) is usual
    if was_pressed:
        signal.raise_signal(signal.SIGINT)


def run_interruptibly(native: Callable[[], None], stop: Stop) -> None:
    """Call native code that releases the GIL and returns early once `stop` is set.

    Python handles signals only on the main thread and between its own steps, so there the call
    goes to another thread, and Ctrl-C sets `stop`. Raises StoppedError if anything else does.
    """
    stop.check()
    if threading.current_thread() is not threading.main_thread():
        native()
    else:
        with ThreadPoolExecutor(1) as pool:
            try:
                pool.submit(native).result()
            except BaseException:
                stop.set()
                raise
    stop.check()
