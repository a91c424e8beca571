import json
from pathlib import Path

import pytest

from advkey.audit.description import flat_settings
from advkey.data.profiles import profile_for
from advkey.defenses import diversified, pseudorandom
from advkey.defenses.schedule import Schedule
from advkey.manifests.model import TrainedFile
from advkey.manifests.records import TrainedSettings
from advkey.reporting.charts import charts
from advkey.reporting.formats import FORMATS, render
from advkey.reporting.metrics import summarise
from advkey.store.manifest import Manifest
from advkey.threat import LEVELS

PROFILE = profile_for(None, (1, 28, 28))


def settings(defense=pseudorandom, rule=(), epochs=4, **options):
    design = defense.design(PROFILE, 10, **options)
    design.rule.update(rule)
    schedule = Schedule("lenet", None, epochs, 50, "adam", 1 / epochs, "none", "none")
    stored = TrainedSettings(schedule, None, design, "context", None)
    return flat_settings(TrainedFile(Path(), Manifest("model"), None, stored))


@pytest.fixture
def models(evaluation):
    def build(*each, runs=(), clean="cc"):
        return [
            evaluation(clean, *runs, model=f"id{n}", setup=f"s{n}", settings=own)
            for n, own in enumerate(each)
        ]

    return build


def suffixes(evaluations):
    return [row.name.removeprefix("pseudorandom ×3") for row in summarise(evaluations)]


@pytest.mark.parametrize(
    ("each", "told"),
    [
        ([settings(), settings(rule={"name": "other"})], [", rule distance", ", rule other"]),
        ([settings(code_bits=8), settings(code_bits=16)], [", code bits 8", ", code bits 16"]),
        ([settings(), settings(epochs=9)], [", epochs 4", ", epochs 9"]),
        ([settings(), settings(members=5)], [", trained members 3", ", trained members 5"]),
        (
            [settings(diversified), settings(diversified, transform="dct/flip")],
            [", region v+h+d", ", region all"],
        ),
        (
            [settings(), settings(rule={"tau": 1.5}), settings(epochs=9)],
            [", tau 0, epochs 4", ", tau 1.5, epochs 4", ", tau 0, epochs 9"],
        ),
        ([settings()], [""]),
        ([settings(), settings()], [" id0", " id1"]),
        ([settings(), None], ["", " id1"]),
    ],
)
def test_a_name_holds_only_what_tells_models_apart(models, each, told):
    assert suffixes(models(*each)) == told


@pytest.mark.parametrize("format", FORMATS)
def test_every_format_tells_settings_apart(models, format):
    report = render(models(settings(code_bits=8), settings(code_bits=16)), format, width=200)
    assert "code bits 8" in report
    assert "code bits 16" in report


def test_each_design_gets_its_own_line_against_members(evaluation):
    sweep = [
        evaluation(
            "cc",
            {"answers": "wc"},
            model=f"{bits}-{members}",
            setup=f"{bits}-{members}",
            members=members,
            settings=settings(code_bits=bits, members=members),
        )
        for bits in (8, 16)
        for members in (1, 2)
    ]
    (chart,) = (chart for chart in charts(summarise(sweep)) if chart.x_label == "members")
    assert [(series.name, len(series.points)) for series in chart.series] == [
        ("pseudorandom, code bits 8, white-box (key)", 2),
        ("pseudorandom, code bits 16, white-box (key)", 2),
    ]


def test_eight_models_at_five_levels_read_at_80_columns(models):
    runs = [{"answers": "w" * 199 + "c", "knows": level, "partial": True} for level in LEVELS]
    each = [settings(code_bits=b, rule={"tau": t}) for b in (8, 16, 24, 32) for t in (0.0, 1.0)]
    eight = models(*each, runs=runs, clean="c" * 200)
    assert max(map(len, render(eight, "table").splitlines())) <= 80
    table = render(eight, "table", details=False).partition("-\n")[2]
    names = [row["name"] for row in json.loads(render(eight, "json")) if row["attack"] == "none"]
    assert [line for line in table.splitlines() if line.startswith("pseudorandom")] == names
    assert table.count("99.50%*") == 8 * 5
