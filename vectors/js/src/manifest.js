// The manifest: bundle.md, section 5.6, steps 9 to 19.

import { MiB, asKey, compare, equal, fromBadUtf8, pieces, toHex, utf8, view } from "./bytes.js";
import { decode, isBytes } from "./cbor.js";
import { Stop, fail, unchecked } from "./findings.js";
import { HASHES, entryHash, idOf } from "./id.js";
import { rootOf } from "./merkle.js";
import { checkPath, checkPathList } from "./paths.js";
import { plural } from "./text.js";

/** A manifest that has passed every step. Entries are numbered in path order. */
export class Manifest {
  #name;
  #paths;
  #starts;
  #sizes;
  #digests;
  #withheld;

  constructor(bytes, payloadLength, limits, name) {
    this.#name = name;
    const [hash, paths, sizes, digests, withheld, frames] = readColumns(bytes, name);
    this.hash = hash;
    this.H = HASHES.get(hash);
    this.count = sizes.length / 8;
    this.#paths = paths;
    this.#sizes = view(sizes);
    this.#digests = digests;
    this.#checkLimits(limits);
    this.#readPaths();
    this.#readContents(pieces(withheld, 32));
    this.#readFrames(view(frames), payloadLength);
  }

  #pathBytes = (i) => this.#paths.subarray(this.#starts[i], this.#starts[i + 1] - 1);
  path = (i) => fromBadUtf8(this.#pathBytes(i));
  size = (i) => this.#sizes.getUint32(8 * i) * 2 ** 32 + this.#sizes.getUint32(8 * i + 4);
  digest = (i) => this.#digests.subarray(32 * i, 32 * i + 32);
  isWithheld = (i) => this.#withheld.has(this.twin[i]);

  id() {
    const hashAt = (i) => entryHash(this.H, this.size(i), this.digest(i), this.#pathBytes(i));
    return idOf(this.hash, this.count, rootOf(this.H, this.count, hashAt));
  }

  #checkLimits(limits) {
    const over = (code, what) =>
      new Stop(unchecked(code, this.#name, `has ${what}, which is over this reader's limit`));
    if (this.count === 0) fail("manifest.empty", this.#name, "has no files");
    if (this.count > limits.entries) throw over("limit.entries", plural(this.count, "file"));
    let total = 0n;
    for (let i = 0; i < this.count; i++) total += this.#sizes.getBigUint64(8 * i);
    if (total > limits.size) throw over("limit.size", plural(total, "byte"));
    // The limit is below 2^53, so every sum from here on is exact.
    this.total = Number(total);
  }

  #readPaths() {
    const miscounted = () => fail("manifest.columns", this.#name, "has not one path for each file");
    this.#starts = new Float64Array(this.count + 1);
    for (let i = 0; i < this.count; i++) {
      const end = this.#paths.indexOf(0, this.#starts[i]);
      if (end < 0) miscounted();
      this.#starts[i + 1] = end + 1;
      checkPath(this.#pathBytes(i));
    }
    if (this.#starts[this.count] !== this.#paths.length) miscounted();
    checkPathList(this.count, this.#pathBytes);
  }

  /** Sets `twin`, the first entry with each entry's digest, and `stored`, the stream's entries. */
  #readContents(withheld) {
    if (withheld.some((digest, i) => i && compare(withheld[i - 1], digest) >= 0))
      fail("withheld.order", this.#name, "lists withheld digests out of order, or twice");
    const firsts = new Map();
    this.twin = new Uint32Array(this.count);
    for (let i = 0; i < this.count; i++) {
      const key = asKey(this.digest(i));
      if (!firsts.has(key)) firsts.set(key, i);
      this.twin[i] = firsts.get(key);
      if (this.size(i) !== this.size(this.twin[i]))
        fail("layout.twin", this.path(i), "has the digest of a file of another size");
    }
    this.#withheld = new Set();
    for (const digest of withheld) {
      const first = firsts.get(asKey(digest));
      if (first === undefined || this.size(first) === 0)
        fail("withheld.digest", this.#name, `withholds ${toHex(digest)}, which names no content`);
      this.#withheld.add(first);
    }
    const empty = this.H(new Uint8Array());
    this.stored = [];
    for (const i of firsts.values()) {
      if (this.size(i) === 0 && !equal(this.digest(i), empty))
        fail("content.digest", this.path(i), "is empty, but has another digest");
      if (this.size(i) > 0 && !this.#withheld.has(i)) this.stored.push(i);
    }
  }

  #readFrames(table, payloadLength) {
    this.frameCount = table.byteLength / 12;
    this.frame = (n) => ({
      length: table.getUint32(12 * n),
      storedLength: table.getUint32(12 * n + 4),
      checksum: table.getUint32(12 * n + 8),
    });
    const stream = this.stored.reduce((sum, i) => sum + this.size(i), 0);
    let [at, payload, next, contentEnd] = [0, 0, 0, 0];
    for (let n = 0; n < this.frameCount; n++) {
      const { length, storedLength, checksum } = this.frame(n);
      const refuse = (code, message) => fail(code, this.#name, `frame ${n} ${message}`);
      if (storedLength === 0 || storedLength > length || length > 16 * MiB)
        refuse("frame.length", "has lengths that are out of range");
      if (storedLength === length && checksum) refuse("frame.raw", "is raw, but has a checksum");
      const end = at + length;
      if (end > stream) refuse("layout.content", "goes past the end of the contents");
      const beginsWhole = at === contentEnd;
      if (beginsWhole) contentEnd += this.size(this.stored[next++]);
      if (end > contentEnd) {
        while (contentEnd < end) contentEnd += this.size(this.stored[next++]);
        if (!beginsWhole || end !== contentEnd)
          refuse("layout.straddle", "holds part of one file, and more");
      }
      at = end;
      payload += storedLength;
    }
    if (at !== stream) fail("layout.content", this.#name, "has frames that lack some contents");
    if (payload !== payloadLength)
      fail("layout.payload", this.#name, "has frames that do not add up to its payload");
  }
}

function readColumns(bytes, name) {
  const items = decode(bytes, 7);
  const [hash, ...columns] = Array.isArray(items) ? items : [];
  const named = typeof hash === "string" && utf8(hash).length <= 32;
  if (!named || columns.length !== 5 || !columns.every((column) => isBytes(column)))
    fail("manifest.encoding", name, "has a manifest that is not the CBOR of the format");
  if (!HASHES.has(hash))
    throw new Stop(unchecked("manifest.hash", name, `uses the hash "${hash}", which is not known`));
  const [, sizes, digests, withheld, frames] = columns.map((column) => column.length);
  if (sizes % 8 || withheld % 32 || frames % 12 || digests !== 4 * sizes || withheld > digests)
    fail("manifest.columns", name, "has a manifest whose columns do not agree in length");
  return items;
}
