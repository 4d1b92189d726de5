import json
import random
import subprocess
import sys

import pytest

import needs
from bundlefmt.core import ed25519

VECTORS = needs.ROOT / "vectors" / "ed25519"
CASES = json.loads((VECTORS / "cases.json").read_bytes())


def parts(case):
    return [bytes.fromhex(case[field]) for field in ("key", "message", "signature")]


def verdict(key, message, signature):
    try:
        ed25519.verify(key, message, signature)
    except ed25519.SignatureError as error:
        return str(error)
    return "accepted"


def test_the_first_example_of_rfc_8032(backend):
    seed = bytes.fromhex("9d61b19deffd5a60ba844af492ec2cc44449c5697b326919703bac031cae7f60")
    public, sign = ed25519.signer(seed)
    assert public.hex() == "d75a980182b10ab7d54bfed3c964073a0ee172f3daa62325af021a68f707511a"
    assert sign(b"").hex() == (
        "e5564300c360ac729086e2cc806e828a84877f1eb8e5d974d873e06522490155"
        "5fb8821590a33bacc61e39701cf9b46bd25bf5f0595bbe24655141438e7a100b"
    )


def test_the_authors_vectors(backend):
    lines = next(needs.data("standards/ed25519").glob("sign*")).read_text().split()
    assert len(lines) >= 128
    for line in lines:
        secret, public, message, signed = map(bytes.fromhex, line.split(":")[:4])
        key, sign = ed25519.signer(secret[:32])
        assert (key, sign(message)) == (public, signed[:64])
        ed25519.verify(public, message, signed[:64])


@pytest.mark.parametrize("table_after", [1, 10**9], ids=["table", "windows"])
def test_edge_cases(backend, monkeypatch, table_after):
    monkeypatch.setattr(ed25519, "_TABLE_AFTER", table_after)
    ed25519._negated.cache_clear()
    for case in CASES:
        assert (verdict(*parts(case)) == "accepted") == case["valid"], case


def test_the_cases_need_the_shared_checks():
    """Left to itself, the native backend accepts forgeries among them."""
    native = needs.module("cryptography.hazmat.primitives.asymmetric.ed25519")
    case = next(case for case in CASES if case["key"] == "01" + "00" * 31)
    key, _, signature = parts(case)
    assert not case["valid"]
    native.Ed25519PublicKey.from_public_bytes(key).verify(signature, b"any message at all")


def test_both_backends_agree_on_damaged_input(monkeypatch):
    needs.module("cryptography")
    chance = random.Random(1)
    inputs = [parts(case) for case in CASES]
    for _ in range(150):
        key, sign = ed25519.signer(chance.randbytes(32))
        message = chance.randbytes(chance.randrange(1, 200))
        inputs.append([key, message, sign(message)])
        damaged = [bytearray(part) for part in inputs[-1]]
        part = chance.choice(damaged)
        part[chance.randrange(len(part))] ^= 1 << chance.randrange(8)
        inputs.append([bytes(part) for part in damaged])
    verdicts = {}
    for name in ("pure", "auto"):
        monkeypatch.setenv("BUNDLEFMT_BACKEND", name)
        verdicts[name] = [verdict(*each) for each in inputs]
    assert verdicts["pure"] == verdicts["auto"]
    assert verdicts["pure"].count("accepted") == 150 + sum(case["valid"] for case in CASES)


@pytest.mark.parametrize("y", [0, 1, 2, ed25519.P - 1, ed25519.P + 3])
def test_unusable_keys_are_known_without_a_signature(y):
    with pytest.raises(ed25519.SignatureError):
        ed25519.check_key(y.to_bytes(32, "little"))


def test_a_private_key_of_the_wrong_size(backend):
    with pytest.raises(ValueError, match="32 bytes"):
        ed25519.signer(bytes(64))


def test_the_vectors_are_what_their_program_makes(tmp_path):
    subprocess.run([sys.executable, VECTORS / "make.py", tmp_path], check=True)
    assert (tmp_path / "cases.json").read_bytes() == (VECTORS / "cases.json").read_bytes()
