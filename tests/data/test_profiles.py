from math import comb

import pytest

from advkey.data.catalog import CATALOG
from advkey.data.profiles import profile_for

CLASS_COUNTS = {"cifar100": 100, "gtsrb": 43}


@pytest.mark.parametrize("name", CATALOG)
def test_each_named_set_has_a_code_for_every_class(name):
    profile = profile_for(name, (3, 32, 32))
    assert comb(profile.code_bits, profile.code_weight) >= CLASS_COUNTS.get(name, 10)


@pytest.mark.parametrize(
    ("shape", "linf"), [((1, 20, 30), 0.1), ((3, 64, 64), 8 / 255), ((1, 128, 128), 4 / 255)]
)
def test_unknown_data_is_not_mirrored_and_gets_a_budget_by_shape(shape, linf):
    profile = profile_for(None, shape)
    assert (profile.size, profile.code_bits, profile.mirror) == (None, None, False)
    assert profile.eps["linf"] == linf
