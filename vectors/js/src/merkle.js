// Merkle trees as in RFC 9162, under any hash H.

import { concat } from "./bytes.js";

export const leafHash = (H, leaf) => H(concat([0], leaf));
const nodeHash = (H, left, right) => H(concat([1], left, right));

function split(count) {
  let left = 1;
  while (left * 2 < count) left *= 2;
  return left;
}

/** The hash over `count` leaves, of which `hashAt(i)` gives the hashes. */
export function rootOf(H, count, hashAt, first = 0) {
  if (count === 0) return H(new Uint8Array());
  if (count === 1) return hashAt(first);
  const left = split(count);
  return nodeHash(H, rootOf(H, left, hashAt, first), rootOf(H, count - left, hashAt, first + left));
}

/** The root to which an inclusion proof leads, or null if it does not fit the index and count. */
export function provenRoot(H, hash, index, count, proof) {
  if (index >= count) return null;
  const onLeft = [];
  while (count > 1) {
    const left = split(count);
    onLeft.unshift(index < left);
    [index, count] = index < left ? [index, left] : [index - left, count - left];
  }
  if (proof.length !== onLeft.length) return null;
  return proof.reduce(
    (own, other, i) => (onLeft[i] ? nodeHash(H, own, other) : nodeHash(H, other, own)),
    hash,
  );
}
