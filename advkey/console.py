"""Notes and progress bars. They go to stderr, because stdout belongs to scripts."""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple


class _Part(NamedTuple):
    """A stretch of the overall bar, which runs from 0 to 1."""

    move_to: Callable[[float], None]
    start: float
    width: float


class _Speech(NamedTuple):
    is_verbose: bool = False
    subject: str = ""  # of one stage among many, whose notes must say which it is


_speech = ContextVar("speech", default=_Speech())  # noqa: B039 (a tuple is immutable)
_SILENCE = 120  # seconds, after which a log gets a line in place of the bar
_NO_BAR = _Part(lambda _: None, 0, 0)
_part = ContextVar("part", default=_NO_BAR)
_shown: ContextVar[Any] = ContextVar("shown", default=None)


def printable(text: str) -> str:
    """Escape control characters, so that a file or class name cannot drive the terminal."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)


def note(message: str) -> None:
    """Print what the user must see, such as a warning."""
    if sys.stderr is not None:  # closed, and `print` would fall back on stdout
        subject = _speech.get().subject
        print(printable(f"{subject}: " * bool(subject) + message), file=sys.stderr, flush=True)


def status(message: str) -> None:
    """Print how a stage is getting on. Within a recipe, that is a detail."""
    (detail if _speech.get().subject else note)(message)


def detail(message: str) -> None:
    """Print what only `--verbose` asks for."""
    if _speech.get().is_verbose:
        note(message)


def verbosely(is_verbose: bool) -> AbstractContextManager[None]:
    return _setting(_speech, _Speech(is_verbose))


def concerning(subject: str) -> AbstractContextManager[None]:
    """Within the block, notes name `subject`, and a stage's status is a detail."""
    return _setting(_speech, _speech.get()._replace(subject=subject))


@contextmanager
def progress(description: str, total: int) -> Iterator[Callable[[float], None]]:
    """Show a bar while the block runs, and yield the function that advances it."""
    with _display() as display:
        task = display.add_task(printable(description), total=total)
        try:
            yield partial(display.advance, task)
        finally:
            display.remove_task(task)


@contextmanager
def overall_progress(description: str) -> Iterator[None]:
    """One bar for work of many parts, which `in_turn` and `report_done` move from within."""
    reached, told = 0.0, time.monotonic()
    is_logged = not (sys.stderr and sys.stderr.isatty())

    def move_to(share: float) -> None:
        nonlocal reached, told
        if share > reached:
            advance(share - reached)
            reached = share
            if time.monotonic() > told + _SILENCE and is_logged and share < 0.99:
                status(f"{description}: about {share:.0%} done.")
                told = time.monotonic()

    with progress(description, 1) as advance, _setting(_part, _Part(move_to, 0, 1)):
        try:
            yield
        finally:
            reached = float("inf")  # after an error, a part may outlive the bar


def in_turn[Item](items: Sequence[Item], weights: Sequence[float] | None = None) -> Iterator[Item]:
    """The items, each with its share of the part of the overall bar that is at work."""
    whole, weights = _part.get(), weights or [1] * len(items)
    start, unit = whole.start, whole.width / (sum(weights) or 1)
    for item, weight in zip(items, weights, strict=True):
        with _setting(_part, _Part(whole.move_to, start, weight * unit)):
            yield item
        whole.move_to(start := start + weight * unit)


def report_done(share: float) -> None:
    """Of the part that is at work."""
    part = _part.get()
    part.move_to(part.start + share * part.width)


@contextmanager
def _setting[Item](variable: ContextVar[Item], value: Item) -> Iterator[None]:
    before = variable.get()
    variable.set(value)
    try:
        yield
    finally:
        variable.set(before)  # not `reset`, as a generator may be closed in another context


@contextmanager
def _display() -> Iterator[Any]:
    """The one on the terminal, which bars within bars share."""
    if (shown := _shown.get()) is not None:
        yield shown
        return
    from rich import progress as bars
    from rich.console import Console

    console = Console(stderr=True)
    display = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(),
        bars.TaskProgressColumn(),
        bars.TimeRemainingColumn(),
        console=console,
        transient=True,
        redirect_stdout=False,
        refresh_per_second=4,
        speed_estimate_period=600,
        disable=not console.is_terminal,
    )
    with display, _setting(_shown, display):
        yield display
