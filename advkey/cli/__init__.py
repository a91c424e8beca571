"""The command line: each command parses, calls a stage, and prints."""

import sys
from collections import Counter
from collections.abc import Callable
from itertools import pairwise
from typing import Annotated, Any

import typer
from typer.core import TyperCommand

from advkey.cli import housekeeping, inspect, parameters, predict, report, run
from advkey.cli.options import with_verbose
from advkey.cli.stages import STAGE_COMMANDS
from advkey.console import note
from advkey.errors import AdvkeyError, redact, refuse_pasted_key
from advkey.version import VERSION

_OUT_OF_MEMORY = ("can't allocate memory", "not enough memory", "out of memory", "bad_alloc")


class _Command(TyperCommand):
    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        """Refuse a second value for an option that takes one, where the last would win unseen."""
        given = [] if ctx.resilient_parsing else self.make_parser(ctx).parse_args(list(args))[2]
        for option, count in Counter(given).items():
            if count > 1 and not (option.multiple or getattr(option, "is_flag", False)):
                raise AdvkeyError(f"{option.opts[-1]} is given {count} times. It takes one value.")
        return super().parse_args(ctx, args)


app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,  # its tracebacks can show local variables, keys among them
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
_COMMANDS: list[Callable[..., None]] = [
    *STAGE_COMMANDS,
    report.report,
    predict.predict,
    inspect.inspect,
    parameters.parameters,
    run.run,
    housekeeping.clean,
]
for command in _COMMANDS:
    app.command(cls=_Command)(with_verbose(command))
app.command("list", cls=_Command)(with_verbose(housekeeping.list_artifacts))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"advkey {VERSION}")
        raise typer.Exit


@app.callback()
def _advkey(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Print the version.")
    ] = False,
) -> None:
    """Train image classifiers protected by a secret key, attack them, and see what the key is
    worth. Each stage prints the path that it wrote, and nothing else, on stdout.

    \b
    Example:
      advkey run
    """


def main(arguments: list[str] | None = None) -> None:
    try:
        _refuse_pasted_keys(sys.argv[1:] if arguments is None else arguments)
        app(arguments, prog_name="advkey")
    except AdvkeyError as error:
        note(f"Error: {error}")
        sys.exit(2)
    except OSError as error:
        where = f": {error.filename}" if error.filename else ""
        note(redact(f"Error: {error.strerror or error}{where}."))
        sys.exit(2)
    except (MemoryError, RuntimeError) as error:
        # torch reports a failed allocation as a RuntimeError.
        if isinstance(error, RuntimeError) and not any(w in str(error) for w in _OUT_OF_MEMORY):
            raise
        note("Error: Out of memory. Free some, or use a smaller --size or fewer --samples.")
        sys.exit(2)


def _refuse_pasted_keys(arguments: list[str]) -> None:
    """Before typer, which repeats whatever it cannot place. A context may well be a digest."""
    for previous, argument in pairwise(["", *arguments]):
        if "--context" not in (previous, argument.partition("=")[0]):
            refuse_pasted_key(argument)
