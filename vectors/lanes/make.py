"""Write trace_hash.json. Each canonical text is spelled out here, with no code from `bundlefmt`."""

import hashlib
import json
from pathlib import Path

DEEP = "[" * 63 + "]" * 63

# Name, the turn as JSON text, and its canonical form.
VALID = [
    ("empty", "{}", "{}"),
    (
        "typical",
        '{"text": "At dawn.", "vault_hits": 1, "sources": [{"ref": "7", "kind": "vault"}],'
        ' "pack_mutation_proposal": null}',
        '{"pack_mutation_proposal":null,"sources":[{"kind":"vault","ref":"7"}],'
        '"text":"At dawn.","vault_hits":1}',
    ),
    ("unhashed-fields", '{"text": "a", "trace_hash": "", "meta": {"ms": 1e99}}', '{"text":"a"}'),
    ("unhashed-only-at-the-top", '{"a": {"meta": 1}}', '{"a":{"meta":1}}'),
    ("zero-is-not-absent", '{"text": "a", "vault_hits": 0}', '{"text":"a","vault_hits":0}'),
    ("null-is-not-absent", '{"text": "a", "vault_hits": null}', '{"text":"a","vault_hits":null}'),
    ("lists-keep-their-order", '{"a": [2, 1, true, false]}', '{"a":[2,1,true,false]}'),
    ("noise", '{"x": 0.30000000000000004}', '{"x":0.3}'),
    ("ninth-place", '{"x": [0.1234567894, 0.1234567896]}', '{"x":[0.123456789,0.12345679]}'),
    ("carry", '{"x": 9.9999999999}', '{"x":10}'),
    ("whole-floats", '{"x": [1.0, 1e2, 100, -20.0]}', '{"x":[1,100,100,-20]}'),
    (
        "no-exponent",
        '{"x": [1e-9, 1.5e-7, 1e15]}',
        '{"x":[0.000000001,0.00000015,1000000000000000]}',
    ),
    ("no-negative-zero", '{"x": [-0.0, -1e-12, 5e-324]}', '{"x":[0,0,0]}'),
    # 1/1024 and 3/1024 are exact ties. JavaScript's toFixed rounds the first one up.
    ("ties-to-even", '{"x": [0.0009765625, 0.0029296875]}', '{"x":[0.000976562,0.002929688]}'),
    # As doubles, the first is a little below its decimal text and the second a little above.
    ("near-ties", '{"x": [1.5e-9, 2.5e-9]}', '{"x":[0.000000001,0.000000003]}'),
    ("largest", '{"x": -9007199254740991}', '{"x":-9007199254740991}'),
    (
        "escapes",
        r'{"text": "\"\\\/\b\f\n\r\t\u0000\u001F\u007f\u2028"}',
        r'{"text":"\"\\/\b\f\n\r\t\u0000\u001f' + '\x7f\u2028"}',
    ),
    ("not-normalised", r'{"text": "\u00e9e\u0301"}', '{"text":"\u00e9e\u0301"}'),
    (
        "keys-by-code-point",
        r'{"\ud83d\ude00": 1, "\uff5e": 2, "a": 3, "B": 4, "10": 5, "9": 6}',
        '{"10":5,"9":6,"B":4,"a":3,"\uff5e":2,"\U0001f600":1}',
    ),
    ("deepest", f'{{"x": {DEEP}}}', f'{{"x":{DEEP}}}'),
]
INVALID = [
    ("too-large", '{"x": 9007199254740992}'),
    ("too-large-float", '{"x": -1e16}'),
    ("infinite", '{"x": 1e999}'),
    ("lone-surrogate", r'{"text": "\ud800"}'),
    ("too-deep", f'{{"x": [{DEEP}]}}'),
]


def vectors():
    valid = [
        {
            "name": name,
            "turn": turn,
            "canonical": form,
            "trace_hash": hashlib.sha256(form.encode()).hexdigest(),
        }
        for name, turn, form in VALID
    ]
    return {"valid": valid, "invalid": [{"name": name, "turn": turn} for name, turn in INVALID]}


if __name__ == "__main__":
    text = json.dumps(vectors(), indent=2) + "\n"
    Path(__file__).with_name("trace_hash.json").write_bytes(text.encode())
