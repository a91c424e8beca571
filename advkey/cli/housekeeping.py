import json
import time
from collections.abc import Sequence
from dataclasses import asdict
from typing import Annotated, Any

from advkey.cli.options import option, taking
from advkey.cli.output import print_document, print_path
from advkey.console import note
from advkey.stages import housekeeping
from advkey.stages.options import Context, signature_of

_SUMMED = {"surrogate": "Attackers' surrogates", "cache": "Caches"}


@taking(*signature_of(Context, "artifacts"))
def list_artifacts(
    as_json: Annotated[bool, option("Print every file as JSON.", "--json")] = False, **context: Any
) -> None:
    """Show your models and results, with their sizes.

    \b
    Example:
      advkey list
    """
    entries = housekeeping.list_artifacts(**context)
    if as_json:
        print(json.dumps([asdict(entry) for entry in entries], indent=2, default=str))
        return
    from advkey.reporting.text import table

    rows = [
        (e.kind, e.name, _size([e]), _made(e), str(e.path))
        for e in entries
        if e.kind not in _SUMMED
    ]
    if rows:
        print_document(table(("kind", "name", "size", "made", "path"), rows), "table")
    for kind, title in _SUMMED.items():
        if own := [entry for entry in entries if entry.kind == kind]:
            print(f"{title}: {len(own):,} file(s), {_size(own)}.")
    spare = [entry for entry in entries if entry.removable]
    note(f"`advkey clean` would free {_size(spare)}." if entries else "There are no artifacts yet.")


@taking(*signature_of(Context, "artifacts"))
def clean(
    dry_run: Annotated[bool, option("Name the files, and remove none.", "--dry-run")] = False,
    **context: Any,
) -> None:
    """Remove caches, surrogates and abandoned work. Your models, results and data stay.

    \b
    Example:
      advkey clean --dry-run
    """
    spare = housekeeping.clean(dry_run=dry_run, **context)
    for entry in spare if dry_run else ():
        print_path(entry.path)
    note(f"{'Would remove' if dry_run else 'Removed'} {len(spare):,} file(s), {_size(spare)}.")


def _size(entries: Sequence[housekeeping.Entry]) -> str:
    from rich.filesize import decimal

    return decimal(sum(entry.bytes for entry in entries))


def _made(entry: housekeeping.Entry) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(entry.path.stat().st_mtime))
