"""Small data sets and quick models, for tests of what users are told through the commands."""

import html
import json
import re

import numpy as np
import pytest

import advkey


@pytest.fixture
def rows():
    def rows(*results, **wanted):
        every = json.loads(advkey.report(*results, format="json"))
        return [row for row in every if row.items() >= wanted.items()]

    return rows


@pytest.fixture
def verdict():
    """The paragraphs of a page's first verdict, as text."""

    def verdict(*results):
        article = re.search(
            r"<article>(.*?)</article>", advkey.report(*results, format="html"), re.S
        )
        paragraphs = re.findall(r"<p.*?>(.*?)</p>", article[1], re.S)
        return [html.unescape(re.sub("<.*?>", "", paragraph)) for paragraph in paragraphs]

    return verdict


@pytest.fixture
def audited():
    def audited(model, **options):
        return advkey.evaluate(model, advkey.attack(model, **{"quick": True, **options}))

    return audited


@pytest.fixture
def archive(tmp_path):
    def archive(**arrays):
        np.savez(path := tmp_path / f"{len(list(tmp_path.glob('*.npz')))}.npz", **arrays)
        return path

    return archive


@pytest.fixture
def noise():
    generator = np.random.default_rng(0)
    return lambda *shape: generator.integers(0, 256, shape, np.uint8)


@pytest.fixture(scope="session")
def plain(trained):
    return trained(defense="plain")
