import inspect
import re

import pytest
from typer.main import get_command

import advkey
from advkey import console
from advkey.cli import app


@pytest.mark.parametrize("command", [[], *([name] for name in get_command(app).commands)], ids=str)
def test_every_help_has_an_example(cli, command):
    example = cli(*command, "--help").out.partition("Example:")[2].partition("\n\n")[0]
    assert " ".join(["advkey", *command]) in example


@pytest.mark.parametrize("command", get_command(app).commands)
def test_every_command_can_be_verbose(cli, command):
    assert "--verbose" in cli(command, "--help").out


def test_detail_is_behind_verbose_and_a_surrogate_is_named_as_the_attackers(cli, trained):
    model = trained(defense="plain")
    options = ("--knows", "nothing,key", "--samples", 2, "--eps", 0.4, "--quick", "--force")
    brief, full = (cli("attack", model, *options, *more).err for more in ([], ["--verbose"]))
    assert "White-box (key): 2 of 2 images are broken." in brief
    assert "apgd" in full and "apgd" not in brief
    assert not re.search(r"^(Training|Member)", brief + full, re.MULTILINE)


@pytest.mark.parametrize("name", [name for name in advkey.__all__ if name.islower()])
def test_a_public_function_documents_its_parameters(name):
    if callable(function := getattr(advkey, name)):
        parameters = inspect.signature(function).parameters
        assert [each for each in parameters if f" {each}: " not in function.__doc__] == []


def test_a_log_hears_of_long_work(capsys, monkeypatch):
    monkeypatch.setattr(console, "_SILENCE", -1)
    with console.overall_progress("Attacking"):
        console.report_done(0.25)
    assert capsys.readouterr().err == "Attacking: about 25% done.\n"
