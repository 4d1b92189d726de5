// File proofs: disclosure.md, section 1.

import { KiB, MiB, equal, fromHex, utf8 } from "./bytes.js";
import { Stop, fail, failed, passed, unchecked } from "./findings.js";
import { HASHES, KNOWN_ID, entryHash, idOf } from "./id.js";
import { provenRoot } from "./merkle.js";
import { pathFault } from "./paths.js";
import { decodeText } from "./text.js";

const isText = (value) => typeof value === "string" && value.isWellFormed();
const isHash = (value) => isText(value) && /^[0-9a-f]{64}$/.test(value);
const isInteger = (value) => Number.isSafeInteger(value) && value >= 0;

const MEMBERS = Object.entries({
  kind: isText,
  version: isText,
  id: (value) => isText(value) && KNOWN_ID.test(value),
  path: (value) => isText(value) && !pathFault(utf8(value)),
  size: isInteger,
  digest: isHash,
  position: isInteger,
  entries: isInteger,
  hashes: (value) => Array.isArray(value) && value.every(isHash),
});

function parseJson(bytes) {
  try {
    return bytes.length <= 64 * KiB ? JSON.parse(decodeText(bytes)) : null;
  } catch {
    return null;
  }
}

/** Steps 1 to 4. Returns the entry that the proof shows to be in its ID. */
export function readFileProof(bytes) {
  const subject = "the file proof";
  const proof = parseJson(bytes);
  if (proof?.kind !== "bundlefmt/file-proof") fail("member.malformed", subject, "is no file proof");
  if (proof.version !== "1")
    throw new Stop(unchecked("member.version", subject, "is of a version that is not known"));
  if (Object.keys(proof).length !== MEMBERS.length || !MEMBERS.every(([key, ok]) => ok(proof[key])))
    fail("member.malformed", subject, "has a member that is missing, unknown or not valid");
  const { id, path, size, position, entries } = proof;
  const [, hash] = KNOWN_ID.exec(id);
  const [H, digest] = [HASHES.get(hash), fromHex(proof.digest)];
  const leaf = entryHash(H, size, digest, utf8(path));
  const root = provenRoot(H, leaf, position, entries, proof.hashes.map(fromHex));
  if (!root || idOf(hash, entries, root) !== id)
    fail("member.proof", subject, "does not lead to its ID");
  return { id, path, size, digest, H };
}

/** Step 5. */
export async function checkMember(source, { path, size, digest, H }, progress) {
  const differs = failed("member.content", source.name, `is not the file ${path} of the proof`);
  if (source.size !== size) return differs;
  const hasher = H.create();
  for (let at = 0; at < size; at += MiB) {
    hasher.update(await source.read(at, Math.min(MiB, size - at)));
    progress?.(at, size);
  }
  if (!equal(hasher.digest(), digest)) return differs;
  return passed("member.content", source.name, `is the file ${path} of this ID`);
}
