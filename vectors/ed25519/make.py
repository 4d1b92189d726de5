"""Write cases.json: the edge cases of the acceptance rule (spec/signatures.md, section 1).

The arithmetic here is the textbook affine kind and shares nothing with the library. Each verdict
follows from how its case is built.
"""

import hashlib
import json
import sys
from itertools import count
from pathlib import Path

P = 2**255 - 19
L = 2**252 + 27742317777372353535851937790883648493
D = -121665 * pow(121666, -1, P) % P
ZERO = (0, 1)


def add(a, b):
    (x1, y1), (x2, y2) = a, b
    product = D * x1 * x2 * y1 * y2
    x = (x1 * y2 + x2 * y1) * pow(1 + product, -1, P)
    return x % P, (y1 * y2 + x1 * x2) * pow(1 - product, -1, P) % P


def times(n, point):
    result = ZERO
    for bit in bin(n)[2:]:
        result = add(result, result)
        if bit == "1":
            result = add(result, point)
    return result


def with_y(y):
    """Return the point with this y and an even x, or None."""
    square = (y * y - 1) * pow(D * y * y + 1, -1, P) % P
    root = pow(square, (P + 3) // 8, P)
    for x in (root, root * pow(2, (P - 1) // 4, P) % P):
        if x * x % P == square:
            return (P - x if x & 1 else x), y
    return None


def little(n):
    return n.to_bytes(32, "little")


def encode(point):
    return little(point[1] | (point[0] & 1) << 255)


def challenge(r, key, message):
    return int.from_bytes(hashlib.sha512(r + key + message).digest(), "little")


B = with_y(4 * pow(5, -1, P) % P)
T = next(
    small
    for y in count(2)
    if (point := with_y(y)) and times(4, small := times(L, point)) != ZERO  # Of order 8.
)
TORSION = [times(n, T) for n in range(8)]
SECRET, NONCE = (int.from_bytes(hashlib.sha256(word).digest()) % L for word in (b"a", b"r"))
A, R = times(SECRET, B), times(NONCE, B)


def case(comment, valid, key, r, secret=SECRET, nonce=NONCE, when=lambda k: True, extra=0):
    """Sign the first message whose unreduced challenge meets `when`."""
    message = next(m for n in count() if when(challenge(r, key, m := b"message %d" % n)))
    s = (nonce + challenge(r, key, message) * secret) % L + extra
    return {
        "comment": comment,
        "key": key.hex(),
        "message": message.hex(),
        "signature": (r + little(s)).hex(),
        "valid": valid,
    }


def small_order_encodings():
    """Yield all 14, each with the multiple of T that a lax decoder takes it for."""
    for n, (x, y) in enumerate(TORSION):
        for spelled in (y, y + P) if y < 19 else (y,):
            for sign in (0, 1) if x == 0 else (x & 1,):
                yield n, little(spelled | sign << 255)


def cancels(k):
    return k % L % 8 == 0


def cases():
    key, r = encode(A), encode(R)
    good = case("An ordinary signature.", True, key, r)
    yield good
    yield good | {"comment": "Another message.", "message": "00", "valid": False}
    for size, signature in ((63, good["signature"][:-2]), (65, good["signature"] + "00")):
        yield good | {"comment": f"{size} bytes.", "signature": signature, "valid": False}
    yield good | {"comment": "A key of 31 bytes.", "key": good["key"][:-2], "valid": False}
    yield case("S + L. The equation holds.", False, key, r, extra=L)
    yield case("S + 8L, which sets a top bit. The equation holds.", False, key, r, extra=8 * L)
    yield case("R with the other sign of x.", False, key, encode((P - R[0], R[1])))
    outside = little(next(y for y in count(2) if not with_y(y)))
    yield case("A is not on the curve.", False, outside, r)
    yield case("R is not on the curve.", False, key, outside)
    large = little(P + next(y for y in count(2) if with_y(y)))
    yield case("A has y >= p, and is not of small order.", False, large, r)
    yield case("R has y >= p, and is not of small order.", False, key, large)

    mixed = encode(add(A, T))
    for n, small in small_order_encodings():
        comment = "A has small order. The equation holds, with no private key."
        yield case(comment, False, small, r, secret=0, when=cancels)
        comment = "R has small order. The equation holds for the point that R stands for."
        yield case(comment, False, mixed, small, nonce=0, when=lambda k, n=n: (k % L + n) % 8 == 0)

    for n in range(1, 8):
        mixed_r = encode(add(R, TORSION[n]))
        yield case("R has mixed order. Only the cofactored equation holds.", False, key, mixed_r)
        comment = "A and R have mixed order, and their small parts cancel."
        yield case(comment, True, mixed, mixed_r, when=lambda k, n=n: (k % L + n) % 8 == 0)
    for comment, valid, when in (
        ("The equation holds.", True, lambda k: cancels(k) and k % 8 == 0),
        ("It holds only if k is reduced mod L.", True, lambda k: cancels(k) and k % 8),
        ("It holds only if k is not reduced.", False, lambda k: k % 8 == 0 and not cancels(k)),
        ("It holds only with [L - k]A for [k](-A).", False, lambda k: (L - k % L) % 8 == 0),
        ("Only the cofactored equation holds.", False, lambda k: k % L % 8 == 1 and k % 8),
    ):
        yield case(f"A has mixed order. {comment}", valid, mixed, r, when=when)


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    (folder / "cases.json").write_bytes(json.dumps(list(cases()), indent=1).encode() + b"\n")
