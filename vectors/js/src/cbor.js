// Deterministic CBOR: spec/README.md.

import { compare, concat, fromUtf8, u64 } from "./bytes.js";

const MAX_DEPTH = 32;
const SIMPLE = new Map([
  [0xf4, false],
  [0xf5, true],
  [0xf6, null],
]);
const LEAST = [24n, 1n << 8n, 1n << 16n, 1n << 32n];

class Malformed extends Error {}

export class Tagged {
  constructor(tag, value) {
    this.tag = tag;
    this.value = value;
  }
}

export const isBytes = (value, length = value?.length) =>
  value instanceof Uint8Array && value.length === length;

/**
 * Returns the one item that the bytes encode, or undefined. Integers are BigInts and maps are
 * Maps. `budget` bounds the number of items, and with it the memory that they take.
 */
export function decode(bytes, budget = Infinity) {
  let at = 0;

  function must(holds) {
    if (!holds) throw new Malformed();
  }

  function take(length) {
    must(length <= bytes.length - at);
    return bytes.subarray(at, (at += Number(length)));
  }

  function argument(low) {
    if (low < 24) return BigInt(low);
    must(low < 28);
    const value = take(1 << (low - 24)).reduce((sum, byte) => (sum << 8n) | BigInt(byte), 0n);
    must(value >= LEAST[low - 24]);
    return value;
  }

  function map(count, depth) {
    const pairs = new Map();
    for (let before = null; count > 0; count--) {
      const start = at;
      must(bytes[at] >> 5 <= 3);
      const key = item(depth);
      const encoded = bytes.subarray(start, at);
      must(!before || compare(before, encoded) < 0);
      before = encoded;
      pairs.set(key, item(depth));
    }
    return pairs;
  }

  function item(depth) {
    must(budget-- > 0 && depth <= MAX_DEPTH);
    const [head] = take(1);
    if (SIMPLE.has(head)) return SIMPLE.get(head);
    const major = head >> 5;
    must(major < 7);
    const number = argument(head & 31);
    if (major === 0) return number;
    if (major === 1) return -1n - number;
    if (major === 2) return take(number);
    if (major === 3) return fromUtf8(take(number)) ?? must(false);
    if (major === 6) return new Tagged(number, item(depth + 1));
    if (major === 5) return map(number, depth + 1);
    const items = [];
    while (items.length < number) items.push(item(depth + 1));
    return items;
  }

  try {
    const value = item(0);
    return at === bytes.length ? value : undefined;
  } catch (error) {
    if (error instanceof Malformed) return undefined;
    throw error;
  }
}

export function encodeBytes(bytes) {
  const { length } = bytes;
  if (length < 24) return concat([0x40 + length], bytes);
  const scale = LEAST.findLastIndex((least) => length >= least);
  return concat([0x58 + scale], u64(length).subarray(8 - (1 << scale)), bytes);
}
