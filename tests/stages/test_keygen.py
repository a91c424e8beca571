import pytest

from advkey.store.keyfile import find_key


@pytest.fixture(autouse=True)
def no_key_yet(monkeypatch, tmp_path):
    monkeypatch.delenv("ADVKEY_KEY_HEX")
    monkeypatch.setenv("ADVKEY_KEY", str(tmp_path / "keys" / "key.safetensors"))


def test_a_key_is_private_and_is_kept(cli):
    path = cli("keygen", "--bits", 128).path
    first = path.read_bytes()
    assert path.stat().st_mode & 0o777 == 0o600
    again = cli("keygen", "--bits", 128)
    assert (again.path, "Keeping" in again.err) == (path, True)
    cli("keygen", "--bits", 256, "-o", path).assert_refused("never replaced")
    assert path.read_bytes() == first
    assert [file.name for file in path.parent.iterdir()] == [path.name]


def test_bits(cli):
    cli("keygen", "--bits", 100).assert_refused("128, 192 or 256")
    assert find_key(cli("keygen", "--bits", 192).path).bits == 192


def test_another_file_is_not_replaced(cli, tmp_path):
    (tmp_path / "notes").write_text("mine")
    cli("keygen", "-o", tmp_path / "notes").assert_refused("not an advkey artifact")
    assert (tmp_path / "notes").read_text() == "mine"


def test_inspect_shows_the_fingerprint_and_not_the_key(cli):
    key = find_key(path := cli("keygen").path)
    for shown in (cli("inspect", path).out, cli("inspect", path, "--json").out):
        assert key.fingerprint in shown
        assert key.secret.hex() not in shown


def test_a_missing_key_names_keygen(cli, digits):
    cli("encode-dataset", digits).assert_refused("advkey keygen")


def test_a_key_pasted_as_a_path_is_not_echoed(cli, digits):
    result = cli("encode-dataset", digits, "--key", "ab" * 16)
    result.assert_refused("ADVKEY_KEY_HEX")
    assert "abab" not in result.err
