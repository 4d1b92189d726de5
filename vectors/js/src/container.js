// The container: bundle.md, section 5.6. A source has a `name`, a `size` and an async
// `read(offset, length)`. Only the manifest and one frame are in memory at a time.

import { MiB, crc32, equal, fromHex, startsWith, view } from "./bytes.js";
import { Stop, fail, failed, findingOf, passed, unasked, unchecked } from "./findings.js";
import { Manifest } from "./manifest.js";
import { plural } from "./text.js";
import { decodeFrame } from "./zstd.js";

const MAGIC = fromHex("8942464d0d0a1a0a");
const END_MAGIC = fromHex("8942464d656e640a");
const HEADER = 16;
const FOOTER = 32;

export const LIMITS = { entries: 2_000_000, size: 2 ** 40 };

export const bytesSource = (name, bytes) => ({
  name,
  size: bytes.length,
  read: async (offset, length) => bytes.subarray(offset, offset + length),
});

/** Steps 1 to 19. */
export async function readManifest({ name, size, read }, limits) {
  const header = await read(0, Math.min(size, HEADER));
  if (!size || !startsWith(MAGIC, header.subarray(0, 8)))
    fail("header.magic", name, "is no bundle");
  if (size >= HEADER) {
    if (view(header).getUint32(12) !== crc32(header.subarray(0, 12)))
      fail("header.checksum", name, "has a damaged header");
    const version = view(header).getUint32(8);
    if (version !== 1)
      throw new Stop(unchecked("header.version", name, `is of format version ${version}, not 1`));
  }
  const footer = size >= HEADER + FOOTER ? await read(size - FOOTER, FOOTER) : null;
  if (!footer || !equal(footer.subarray(24), END_MAGIC))
    fail("footer.missing", name, "is cut short or padded, or its end is damaged");
  const fields = view(footer);
  if (fields.getUint32(20) !== crc32(footer.subarray(0, 20)))
    fail("footer.checksum", name, "has a damaged footer");
  const [start, length] = [fields.getBigUint64(0), fields.getBigUint64(8)];
  if (start < HEADER || start + length !== BigInt(size - FOOTER))
    fail("footer.position", name, "has a footer that does not describe it");
  if (length > 16 * MiB + 256 * limits.entries)
    throw new Stop(unchecked("limit.manifest", name, "has a manifest over this reader's limit"));
  const bytes = await read(Number(start), Number(length));
  if (fields.getUint32(16) !== crc32(bytes))
    fail("manifest.checksum", name, "has a damaged manifest");
  return new Manifest(bytes, Number(start) - HEADER, limits, name);
}

/** Steps 20 and 21. Returns the first fault of each stored entry that has one. */
async function contentFaults(source, manifest, progress) {
  const faults = new Map();
  const mismatch = failed("content.digest", "", "does not have its digest");
  let [offset, next, entry, left, hasher] = [HEADER, 0, 0, 0, null];
  for (let n = 0; n < manifest.frameCount; n++) {
    const frame = manifest.frame(n);
    let bytes = await source.read(offset, frame.storedLength);
    let fault = null;
    try {
      if (frame.storedLength < frame.length) bytes = await decodeFrame(bytes, frame);
    } catch (error) {
      fault = findingOf(error);
    }
    for (let at = 0; at < frame.length;) {
      if (left === 0) {
        entry = manifest.stored[next++];
        left = manifest.size(entry);
        hasher = manifest.H.create();
      }
      const length = Math.min(left, frame.length - at);
      at += length;
      left -= length;
      if (faults.has(entry)) continue;
      if (fault) faults.set(entry, fault);
      else {
        hasher.update(bytes.subarray(at - length, at));
        if (left === 0 && !equal(hasher.digest(), manifest.digest(entry)))
          faults.set(entry, mismatch);
      }
    }
    offset += frame.storedLength;
    progress?.(offset, source.size);
  }
  return faults;
}

/** Steps 20 to 22. */
export async function checkContents(source, manifest, { allowWithheld, progress }) {
  const faults = await contentFaults(source, manifest, progress);
  const withhold = allowWithheld ? unasked : unchecked;
  const [damaged, withheld] = [[], []];
  for (let i = 0; i < manifest.count; i++) {
    const fault = faults.get(manifest.twin[i]);
    if (fault) damaged.push({ ...fault, subject: manifest.path(i) });
    if (manifest.isWithheld(i))
      withheld.push(withhold("content.withheld", manifest.path(i), "is withheld"));
  }
  if (damaged.length) return damaged.concat(withheld);
  const holds = `${plural(manifest.count, "file")}, ${plural(manifest.total, "byte")}`;
  const whole = withheld.length
    ? `is undamaged: ${holds}, with ${plural(withheld.length, "file")} withheld`
    : `is whole: ${holds}`;
  return [passed("bundle.whole", source.name, whole)].concat(withheld);
}
