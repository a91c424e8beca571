import subprocess
import sys

from advkey.reporting.text import csv_text, table


def test_figures_align_right_and_parts_stack():
    rows = [["猫", ("5%", "(1–9)")], ["horse", "100%"]]
    assert table(["name", "error"], rows, text_columns=1).splitlines() == [
        "name   error",
        "------ -----",
        "猫        5%",
        "       (1–9)",
        "horse   100%",
    ]


def test_text_wraps_only_when_given_a_width():
    rows = [["x" * 30, "12.5%"]]
    assert "x" * 30 in table(["name", "error"], rows)
    narrow = table(["name", "error"], rows, text_columns=1, width=20)
    assert max(map(len, narrow.splitlines())) == 20
    assert narrow.count("x") == 30


def test_markup_and_control_characters_stay_text():
    assert table(["a"], [["[red]\x1b[2J\n"]]).splitlines()[2] == r"[red]\x1b[2J\n"


def test_csv_defuses_formulas_but_not_numbers():
    cells = ["=1+1", " @x", "-2+3", "-0.5", "-1e-05", "a,b", "\t=1"]
    assert csv_text(["h"], [cells]) == "h\n'=1+1,' @x,'-2+3,-0.5,-1e-05,\"a,b\",\\t=1\n"


def test_heavy_libraries_load_only_where_needed():
    script = (
        "import sys, advkey.reporting.text\n"
        "assert 'pandas' not in sys.modules\n"
        "import advkey.reporting.formats\n"
        "assert not {'torch', 'matplotlib', 'jinja2', 'PIL'} & set(sys.modules)\n"
        "import advkey.reporting.page\n"
        "assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_name_goes_above_its_figures_sooner_than_break_within_a_word():
    rows = [["invalid-class", ("0.50%", "(0.08–2.8)")], ["nic", "7%"]]
    assert table(["model", ("knows", "key")], rows, text_columns=1, width=16).splitlines() == [
        "       knows",
        "         key",
        "  ----------",
        "invalid-class",
        "       0.50%",
        "  (0.08–2.8)",
        "nic",
        "          7%",
    ]
