// The one rule for Ed25519: signatures.md, section 1. The library's own `verify` has a cofactor.

import { ed25519 } from "@noble/curves/ed25519.js";
import { bytesToNumberLE } from "@noble/curves/utils.js";
import { sha512 } from "@noble/hashes/sha2.js";
import { concat, equal } from "./bytes.js";

const { Point } = ed25519;
const P = 2n ** 255n - 19n;
const L = 2n ** 252n + 27742317777372353535851937790883648493n;
const T = 0x05fc536d880238b13933c6d305acdfd5f098eff289f4c345b027b2c28f95e826n;
const SMALL_ORDER = [0n, 1n, P - 1n, T, P - T];

function hasAllowedY(encoding) {
  const y = BigInt.asUintN(255, bytesToNumberLE(encoding));
  return y < P && !SMALL_ORDER.includes(y);
}

/** Returns the key's point, or null if it fails steps 3 to 5. */
export function keyPoint(key) {
  if (key.length !== 32 || !hasAllowedY(key)) return null;
  try {
    return Point.fromBytes(key);
  } catch {
    return null;
  }
}

export function verifySignature(key, message, signature) {
  if (signature.length !== 64) return false;
  const [A, R, S] = [
    keyPoint(key),
    signature.subarray(0, 32),
    bytesToNumberLE(signature.subarray(32)),
  ];
  if (!A || S >= L || !hasAllowedY(R)) return false;
  const k = bytesToNumberLE(sha512(concat(R, key, message))) % L;
  return equal(Point.BASE.multiplyUnsafe(S).add(A.negate().multiplyUnsafe(k)).toBytes(), R);
}
