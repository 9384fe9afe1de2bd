"""Turns the first Ctrl-C, SIGTERM or SIGHUP into a request to stop between steps."""

from __future__ import annotations

import contextlib
import os
import signal
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from types import FrameType

_NOTICE = b"\nwherry: finishing this step, then saving. Ctrl-C again exits at once.\n"


@dataclass
class StopRequest:
    signal: int | None = None


@contextlib.contextmanager
def stop_requests() -> Iterator[StopRequest]:
    """Ctrl-C after a request raises KeyboardInterrupt. Only the main thread ever gets a request."""
    request = StopRequest()

    def handle(number: int, _frame: FrameType | None) -> None:
        if request.signal is not None:
            # SIGTERM often comes twice, to the process and to its group, as `timeout` sends it.
            if number == signal.SIGINT:
                raise KeyboardInterrupt
            return
        request.signal = number
        # Not print: the signal may have come in the middle of one.
        with contextlib.suppress(OSError):
            os.write(2, _NOTICE)

    with contextlib.ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
                # nohup asks for the run to outlive its terminal.
                if number == signal.SIGHUP and signal.getsignal(number) == signal.SIG_IGN:
                    continue
                previous = signal.signal(number, handle)
                stack.callback(signal.signal, number, previous or signal.SIG_DFL)
        yield request
