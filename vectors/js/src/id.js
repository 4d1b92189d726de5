// Leaves and IDs: bundle.md, sections 3 and 4.

import { blake3 } from "@noble/hashes/blake3.js";
import { sha256 } from "@noble/hashes/sha2.js";
import { concat, toHex, u32, u64, utf8 } from "./bytes.js";
import { UsageError, failed, passed } from "./findings.js";
import { leafHash } from "./merkle.js";

export const HASHES = new Map([
  ["sha256", sha256],
  ["blake3", blake3],
]);

/** An ID of this format version, and one of any version. */
export const KNOWN_ID = /^bf1-(sha256|blake3)-[0-9a-f]{64}$/;
export const ANY_ID = /^bf[1-9][0-9]{0,8}-[a-z0-9]{1,16}-[0-9a-f]{64,128}$/;

export const entryHash = (H, size, digest, path) => leafHash(H, concat(u64(size), digest, path));

export function idOf(hash, count, root) {
  const message = concat(utf8("bundlefmt id\0"), u32(1), utf8(`${hash}\0`), u64(count), root);
  return `bf1-${hash}-${toHex(HASHES.get(hash)(message))}`;
}

/** Reads an ID as a person gives it. */
export function parseId(text) {
  const id = text.trim().toLowerCase();
  if (KNOWN_ID.test(id) || (ANY_ID.test(id) && !id.startsWith("bf1-"))) return id;
  throw new UsageError(
    `"${text}" is no bundle ID: one is bf1-, a hash's name, - and 64 hex digits`,
  );
}

export const compareIds = (id, expected, subject) =>
  id === expected
    ? passed("id.match", subject, "has the expected ID")
    : failed("id.mismatch", subject, `has the ID ${id}, and not ${expected}`);
