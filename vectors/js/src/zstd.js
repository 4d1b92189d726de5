// Compressed frames: bundle.md, section 5.5. The library decodes blocks; the rules are here.

import { ZSTDDecoder } from "zstddec";
import { KiB, MiB, crc32, fromHex, startsWith } from "./bytes.js";
import { fail } from "./findings.js";

const MAGIC = fromHex("28b52ffd");
const RLE_BLOCK = 1;
const decoder = new ZSTDDecoder();

const littleEndian = (bytes) => bytes.reduceRight((sum, byte) => sum * 256 + byte, 0);

/** Returns the header's length and Window_Size, or null if the header is not allowed. */
function readHeader(bytes, length) {
  const descriptor = bytes[4];
  if (!startsWith(bytes, MAGIC) || descriptor & 0x1f) return null;
  const single = descriptor & 0x20;
  const start = single ? 5 : 6;
  const width = [single ? 1 : 0, 2, 4, 8][descriptor >> 6];
  const end = start + width;
  if (width === 0 || end > bytes.length) return null;
  if (littleEndian(bytes.subarray(start, end)) + (width === 2 ? 256 : 0) !== length) return null;
  const window = single ? length : 2 ** (7 + (bytes[5] >> 3)) * (8 + (bytes[5] & 7));
  return window <= 16 * MiB ? { end, window } : null;
}

/** Whether the blocks keep to Block_Maximum_Size, and the last one ends where the bytes do. */
function blocksFit(bytes, { end: at, window }) {
  while (at + 3 <= bytes.length) {
    const header = littleEndian(bytes.subarray(at, at + 3));
    const size = header >> 3;
    if (size > Math.min(window, 128 * KiB)) return false;
    at += 3 + (((header >> 1) & 3) === RLE_BLOCK ? 1 : size);
    if (header & 1) return at === bytes.length;
  }
  return false;
}

/** Step 20. The caller gives the finding its subjects. */
export async function decodeFrame(bytes, { length, checksum }) {
  if (crc32(bytes) !== checksum) fail("frame.checksum", "", "lies in a damaged frame");
  const header = readHeader(bytes, length);
  if (!header) fail("frame.header", "", "lies in a frame whose zstd header is not allowed");
  await decoder.init();
  // On an error the library returns no bytes, and a frame is never empty.
  const content = blocksFit(bytes, header) ? decoder.decode(bytes, length) : null;
  if (content?.length !== length) fail("frame.data", "", "lies in a frame that does not decode");
  return content;
}
