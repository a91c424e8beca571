import pytest
from typer.main import get_command

from advkey.cli import app


@pytest.mark.parametrize("command", [[], *([name] for name in get_command(app).commands)], ids=str)
def test_every_help_has_an_example(cli, command):
    example = cli(*command, "--help").out.partition("Example:")[2].partition("\n\n")[0]
    assert " ".join(["advkey", *command]) in example
