from pathlib import Path
from typing import Annotated

import advkey
from advkey.cli.options import option
from advkey.cli.output import print_path


def keygen(
    bits: Annotated[int | None, option("128 (the default), 192 or 256.")] = None,
    key: Annotated[
        Path | None,
        option(
            "Where to put it. Default: ADVKEY_KEY, or your config folder.",
            "-o",
            "--output",
            "--key",
        ),
    ] = None,
) -> None:
    """Create the secret key. An existing key is kept, never replaced.

    \b
    Example:
      advkey keygen --bits 128
    """
    print_path(advkey.keygen(bits=bits, key=key))
