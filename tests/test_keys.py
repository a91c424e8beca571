import hashlib
import hmac

import numpy as np
import pytest

from advkey.keys import Key, KeyStream

KEY = Key(bytes(range(16)))


def test_a_subkey_is_the_hmac_of_length_prefixed_fields():
    message = b"\0\0\0\x08advkey/1\0\0\0\x03ctx\0\0\0\x05codes\0\0\0\x012"
    assert KEY.subkey("ctx", "codes", 2) == hmac.digest(KEY.secret, message, "sha256")


def test_every_field_separates_subkeys():
    asked = [("ab", "c", 0), ("a", "bc", 0), ("ab", "c", 1), ("ab", "d", 0)]
    assert len({KEY.subkey(*fields) for fields in asked}) == len(asked)


def test_the_stream_is_shake_of_the_subkey_and_a_counter():
    stream = KeyStream(b"seed")
    for draw in (1, 2):
        assert stream.bytes(9) == hashlib.shake_256(b"seed" + draw.to_bytes(8)).digest(9)


def test_known_draws():
    stream = KeyStream(b"seed")
    assert KEY.fingerprint == "6edac6f787067a45"
    assert stream.permutation(8).tolist() == [2, 0, 5, 7, 6, 3, 4, 1]
    assert stream.signs(6).tolist() == [-1, -1, 1, -1, -1, -1]
    assert stream.uniform(2).tolist() == [0.844204111905798, 0.40940166261724664]
    assert stream.normal(2).tolist() == pytest.approx([1.51906106, 1.42173857])


def test_draws_have_the_right_distributions():
    stream = KeyStream(b"moments")
    normal, signs = stream.normal(40_000), stream.signs(40_000)
    assert np.allclose([normal.mean(), normal.std(), signs.mean()], [0, 1, 0], atol=0.02)


def test_a_key_does_not_print_itself():
    assert repr(KEY) == "Key()"
