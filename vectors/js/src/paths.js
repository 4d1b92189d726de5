// Paths: bundle.md, section 2.

import { compare, fromBadUtf8, fromUtf8, startsWith, utf8 } from "./bytes.js";
import { fail } from "./findings.js";

const SLASH = 0x2f;

/** Returns the code and sentence of the first rule that the bytes of a path break, or null. */
export function pathFault(bytes) {
  const path = fromUtf8(bytes);
  if (path === null) return ["path.encoding", "is not UTF-8"];
  if (/[\0-\x1f\x7f-\x9f\\]/.test(path))
    return ["path.character", "holds a control character or a backslash"];
  if (/(^|\/)\.{0,2}(\/|$)/.test(path))
    return ["path.part", 'has a part that is empty, "." or ".."'];
  if (bytes.length > 4096) return ["path.length", "is over 4,096 bytes long"];
  const parts = path.split("/");
  if (bytes.length > 255 && parts.some((part) => utf8(part).length > 255))
    return ["path.length", "has a part of over 255 bytes"];
  if (parts.length > 128) return ["path.depth", "has over 128 parts"];
  if (path.normalize("NFC") !== path) return ["path.normal-form", "is not in Unicode NFC"];
  return null;
}

const refuse = (path, code, message) => fail(code, fromBadUtf8(path.subarray(0, 8192)), message);

export function checkPath(path) {
  const fault = pathFault(path);
  if (fault) refuse(path, ...fault);
}

export function checkPathList(count, pathAt) {
  const order = (i) => compare(pathAt(i - 1), pathAt(i));
  for (let i = 1; i < count; i++)
    if (order(i) === 0) refuse(pathAt(i), "path.duplicate", "is listed twice");
  for (let i = 1; i < count; i++)
    if (order(i) > 0) refuse(pathAt(i), "path.order", "is out of order");
  // The earlier paths that begin the current one. A conflict with any but the longest would have
  // been met at the longest.
  const prefixes = [];
  for (let i = 0; i < count; i++) {
    const path = pathAt(i);
    while (prefixes.length && !startsWith(path, prefixes.at(-1))) prefixes.pop();
    if (prefixes.length && path[prefixes.at(-1).length] === SLASH)
      refuse(path, "path.conflict", "lies below a file");
    prefixes.push(path);
  }
}
