"""Run a command in this terminal, as if nothing stood between it and the shell."""

import os
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import NoReturn

import click

from toolstitch.base.errors import quoted

# A terminal sends these to the whole process group, and many agents quit on a second Ctrl-C.
_FROM_THE_KEYBOARD = ("SIGINT", "SIGQUIT", "SIGBREAK")
_PASSED_ON = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2")
# For each signal number on its input, it says whether that signal has come since it was last asked.
_WITNESS = """
import os, signal
while asked := os.read(0, 1):
    has_come = asked[0] in signal.sigpending()
    if has_come:
        signal.sigwait(asked)
    os.write(1, b"y" if has_come else b"n")
"""


class _NotStartedError(click.ClickException):
    """The command cannot be run. The exit status is the one that a shell gives."""

    exit_code = 126


class _NotFoundError(_NotStartedError):
    exit_code = 127


def run_to_its_end(command: Sequence[str], environment: Mapping[str, str], meanwhile: Callable[[], object]) -> int:
    """Run the command and pass signals on to it. Returns its status, or minus the signal that ended it.

    `meanwhile` is called once the command has started. If that fails, the command is ended.
    """
    from_the_keyboard = _heeded(_FROM_THE_KEYBOARD)
    heeded = [*from_the_keyboard, *_heeded(_PASSED_ON)]
    early: list[int] = []
    for number in heeded:
        signal.signal(number, lambda received, _: early.append(received))
    with _watching_the_group(heeded) as group_got:
        child = _start(command, environment)

        def pass_on(received: int, _frame: object) -> None:
            has_it = received in from_the_keyboard and group_got(received) and _is_in_our_group(child)
            if not has_it:
                child.send_signal(received)

        for number in heeded:
            signal.signal(number, pass_on)
        for received in early:
            # The command was not there to get it, whatever the witness saw.
            group_got(received)
            child.send_signal(received)
        try:
            meanwhile()
        except BaseException:
            child.terminate()
            # It may have to put the terminal back, before the error is shown.
            with suppress(subprocess.TimeoutExpired):
                child.wait(timeout=5)
            child.kill()
            raise
        while True:
            # A signal that another thread took, or that came just before the wait, would not interrupt it.
            with suppress(subprocess.TimeoutExpired):
                return child.wait(timeout=1)


@contextmanager
def _watching_the_group(numbers: Sequence[signal.Signals]) -> Iterator[Callable[[int], bool]]:
    """Yields a test of whether a signal went to the whole process group, or only to this process.

    A signal does not say which, so a second member of the group stands by as a witness.
    """
    if sys.platform == "win32":
        yield lambda _: True
        return
    # It inherits the mask, so these wait there until it is asked.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, numbers)
    try:
        command = [sys.executable, "-I", "-S", "-c", _WITNESS]
        witness = subprocess.Popen(command, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)

    def group_got(number: int) -> bool:
        assert witness.stdin
        assert witness.stdout
        with suppress(BrokenPipeError, ValueError):
            witness.stdin.write(bytes([number]))
            return witness.stdout.read(1) != b"n"
        return True

    with witness:
        yield group_got


def _is_in_our_group(child: subprocess.Popen[bytes]) -> bool:
    with suppress(ProcessLookupError):
        return sys.platform == "win32" or os.getpgid(child.pid) == os.getpgrp()
    return True


def _heeded(names: Sequence[str]) -> list[signal.Signals]:
    """The named signals that are not ignored. One that is, as under nohup, stays so for the command."""
    return [each for each in signal.Signals if each.name in names and signal.getsignal(each) is not signal.SIG_IGN]


def _start(command: Sequence[str], environment: Mapping[str, str]) -> subprocess.Popen[bytes]:
    try:
        # The shell's descriptors, such as those of `<(...)`, are the command's. Python's own are never inherited.
        return subprocess.Popen(command, env=environment, close_fds=False)
    except FileNotFoundError:
        raise _not_found(command[0]) from None
    except OSError as error:
        raise _NotStartedError(f"The command {quoted(command[0])} cannot be run: {error.strerror}.") from None


def require(program: str) -> None:
    """Fail as `run_to_its_end` would, before the user is asked anything or a model is loaded."""
    if not shutil.which(program, os.F_OK):
        raise _not_found(program)


def _not_found(program: str) -> _NotFoundError:
    # What follows an equals sign may be a key.
    message = f"The command {quoted(program.partition('=')[0])} was not found."
    if " " in program or "=" in program:
        message += " No shell reads it: give its arguments as separate words, and set variables with `env`."
    return _NotFoundError(message)


def exit_as(status: int) -> NoReturn:
    if status == -signal.SIGINT:
        from toolstitch.report.log import flush_log

        # A shell leaves its loop or script only if Ctrl-C really ended the program.
        flush_log()
        signal.signal(signal.SIGINT, signal.SIG_DFL)
        signal.raise_signal(signal.SIGINT)
    sys.exit(status if status >= 0 else 128 - status)
