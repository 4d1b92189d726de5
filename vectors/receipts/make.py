"""Write the vectors from the spec, with the `rfc8785` package and no code from bundlefmt."""

import json
import random
import struct
from hashlib import sha256
from pathlib import Path

import rfc8785

START = "0" * 64


def canonical():
    texts = {
        "Keys are sorted at every level; space goes.": '{ "b": [1, {"d": 2, "c": 3}], "a": null }',
        "Keys sort by UTF-16 units.": '{"\\ufb01": 1, "\\ud83c\\udf0d": 2, "\\u00e9": 3, "z": 4}',
        "Little is escaped.": '"\\u0008\\u001F\\/\\u007f\\u2028\\u0022\\\\"',
        "Text is not normalised.": '["e\\u0301", "\\u00e9"]',
        "Whole numbers have no fraction.": "[10.0, 1e2, -0.0, -0, 9007199254740991]",
        "Exponents begin at 1e21 and below 1e-6.": "[1e20, 1e21, 0.000001, 0.0000001, 0.00001]",
        "The shortest digits that give the double.": "[0.10000000000000001, 2.50, 5e-324]",
        "Empty containers.": '{"a": {}, "": []}',
    }
    for comment, text in texts.items():
        form = rfc8785.dumps(json.loads(text))
        yield {"comment": comment, "input": text, "output": form.decode(), "sha256": hashed(form)}
    refused = {
        "A repeated key.": '{"a": 1, "a": 1}',
        "A repeated key, whose quotes escapes make up for.": '{"a": 1, "a": "\\u0022\\u0022"}',
        "A lone surrogate.": '"\\ud800"',
        "NaN.": "[NaN]",
        "A number beyond a double.": "[1e999]",
        "An integer that a double would round.": "[9007199254740993]",
    }
    for comment, text in refused.items():
        yield {"comment": comment, "input": text, "output": None}


def numbers():
    draw = random.Random(8785)
    values = [draw.uniform(-1, 1) * 10.0**power for power in range(-9, 25) for _ in range(2)]
    values += [1.7976931348623157e308, 2.0**53, 2.0**68, 999999999999999900000.0]
    return {struct.pack(">d", value).hex(): rfc8785.dumps(value).decode() for value in values}


def hashed(data):
    return sha256(data).hexdigest()


def link(receipt):
    return hashed(rfc8785.dumps(receipt))


def chain(count=4, numbered=True, **changes):
    """Return linked receipts. `changes` go into the second before it is linked."""
    receipts = []
    for number in range(1, count + 1):
        receipt = {
            "runId": "run-1",
            "sourceCommit": "ab" * 20,
            "benchmarkMapSha256": hashed(b"map"),
            "corpusSha256": hashed(b"corpus"),
            "problemId": f"p{number}",
            "promptSha256": hashed(b"prompt %d" % number),
            "modelId": "mod\u00e8le-1",
            "toolPolicy": "none",
            "attemptNumber": 1,
            "answerSha256": hashed(b"answer %d" % number),
            "judgePanelSha256": hashed(b"[]"),
            "rawScore": number * 2.5,
            "timestamp": "2026-05-16T19:44:44Z",
            "prev_receipt_hash": link(receipts[-1]) if receipts else START,
        }
        receipt |= ({"sequence": number} if numbered else {}) | (changes if number == 2 else {})
        receipts.append({key: value for key, value in receipt.items() if value is not None})
    return receipts


def text(receipts, end="\n"):
    return "".join(json.dumps(receipt) + end for receipt in receipts)


def head(receipts):
    return f"{len(receipts)}:{link(receipts[-1])}"


def chains():
    a, b, c, d = good = chain()
    bare = chain(numbered=False)

    def holds(comment, content, receipts=good, **more):
        return {"comment": comment, "text": content, "head": head(receipts), **more}

    def fails(comment, content, code, line, **more):
        return {"comment": comment, "text": content, "code": code, "line": line, **more}

    yield holds("Lines need not be canonical.", text(good))
    yield holds("Canonical lines.", "".join(rfc8785.dumps(r).decode() + "\n" for r in good))
    yield holds("A BOM, CRLF and blank lines.", "\ufeff" + text(good, "\r\n\r\n"))
    yield holds("No final line feed.", text(good)[:-1])
    yield holds("No sequence numbers.", text(bare), bare)
    yield holds("A field of one's own.", text(own := chain(seed={"b": 1e-7, "a": []})), own)
    yield holds("It extends an earlier head.", text(good), extends=head([a, b]))
    yield fails("Edited.", text([a, b | {"rawScore": 9}, c, d]), "chain.edited", 2)
    yield fails("A field added.", text([a, b | {"x": 1}, c, d]), "chain.edited", 2)
    relinked = b | {"prev_receipt_hash": "1" * 64}
    yield fails("A link edited.", text([a, relinked, c, d]), "chain.edited", 2)
    yield fails("A wrong sequence.", text(chain(sequence=3)), "chain.edited", 2)
    yield fails("Dropped.", text([a, c, d]), "chain.dropped", 2)
    yield fails("The first dropped.", text([b, c, d]), "chain.dropped", 1)
    yield fails("Dropped, with no sequence.", text([bare[0], *bare[2:]]), "chain.broken", 2)
    yield fails("Reordered.", text([a, c, b, d]), "chain.reordered", 2)
    yield fails("Doubled.", text([a, b, b, c, d]), "chain.inserted", 3)
    yield fails("Inserted, linked.", text([a, b | {"problemId": "x"}, b, c]), "chain.inserted", 3)
    yield fails("Inserted, not linked.", text([a, relinked, b, c]), "chain.inserted", 2)
    yield fails("Torn.", text(good)[:-40], "chain.torn", 4)
    yield fails("Cut.", text([a, b, c]), "chain.cut", 3, extends=head(good))
    yield fails("Rewritten.", text(chain(rawScore=9)), "chain.rewritten", 4, extends=head(good))
    yield fails("A gap in attempts.", text(chain(attemptNumber=2)), "receipt.attempt", 2)
    yield fails("An attempt twice.", text(chain(problemId="p1")), "receipt.attempt", 2)
    for comment, change in {
        "No timestamp.": {"timestamp": None},
        "No corpus digest.": {"corpusSha256": None},
        "No model or solver.": {"modelId": None},
        "A negative score.": {"rawScore": -1},
        "A digest in capitals.": {"answerSha256": "A" * 64},
    }.items():
        yield fails(comment, text(chain(**change)), "receipt.malformed", 2)
    twice = text(good).replace('"rawScore": 5.0', '"rawScore": 9, "rawScore": 5.0')
    yield fails("A repeated key.", twice, "receipt.malformed", 2)


if __name__ == "__main__":
    files = {"canonical": list(canonical()), "numbers": numbers(), "chains": list(chains())}
    for name, value in files.items():
        Path(__file__).with_name(f"{name}.json").write_text(json.dumps(value, indent=1) + "\n")
