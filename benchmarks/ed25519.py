"""Pure Ed25519 against the `ecdsa` package, which is pure Python too. Needs `ecdsa`."""

import os
import random
import sys
import time

import ecdsa

from bundlefmt.core import ed25519

TARGET = 2.0
ROUNDS = 7
COUNT = 100


def cases(keys):
    chance = random.Random(keys)
    signers = [ed25519.signer(chance.randbytes(32)) for _ in range(keys)]
    for number in range(COUNT):
        key, sign = signers[number % keys]
        message = chance.randbytes(200)
        yield key, message, sign(message)


def peer_key(key):
    return ecdsa.VerifyingKey.from_string(key, ecdsa.Ed25519)


def compare(label, inputs, peer):
    """Print the least CPU time of each, over interleaved rounds, and say if the target is met."""
    best = {}
    for _ in range(ROUNDS):
        for verify in (ed25519.verify, peer):
            start = time.process_time()
            for each in inputs:
                verify(*each)
            spent = (time.process_time() - start) / len(inputs) * 1000
            best[verify] = min(spent, best.get(verify, spent))
    ours, theirs = best.values()
    print(f"{label}: {ours:.2f} ms, ecdsa {theirs:.2f} ms, {theirs / ours:.1f} times as fast")
    return theirs / ours >= TARGET


def main():
    os.environ["BUNDLEFMT_BACKEND"] = "pure"
    # There are more keys than the library keeps, so each is new to it in every round.
    fresh = compare(
        "verify, a new key each time",
        list(cases(COUNT)),
        lambda key, message, signature: peer_key(key).verify(signature, message),
    )
    inputs = list(cases(1))
    prepared = peer_key(inputs[0][0])
    prepared.precompute()
    known = compare(
        "verify, one key with a table",
        inputs,
        lambda _, message, signature: prepared.verify(signature, message),
    )
    print(f"target: {TARGET:g} times as fast, {'met' if fresh and known else 'MISSED'}")
    return 0 if fresh and known else 1


if __name__ == "__main__":
    sys.exit(main())
