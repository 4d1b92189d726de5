// Byte strings, and their strict spellings as text.

export { bytesToHex as toHex, hexToBytes as fromHex } from "@noble/hashes/utils.js";

export const KiB = 2 ** 10;
export const MiB = 2 ** 20;

const encoder = new TextEncoder();
const decoder = new TextDecoder("utf-8", { fatal: true, ignoreBOM: true });
const lenient = new TextDecoder("utf-8", { ignoreBOM: true });

export const utf8 = (text) => encoder.encode(text);
export const fromBadUtf8 = (bytes) => lenient.decode(bytes);
export const view = (bytes) => new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
export const equal = (a, b) => a.length === b.length && compare(a, b) === 0;
export const startsWith = (bytes, start) => equal(bytes.subarray(0, start.length), start);

/** Returns the text, or null if the bytes are not UTF-8. A leading U+FEFF is kept. */
export function fromUtf8(bytes) {
  try {
    return decoder.decode(bytes);
  } catch (error) {
    if (error instanceof TypeError) return null;
    throw error;
  }
}

/** Returns a short byte string as one character a byte, to serve as the key of a Map. */
export const asKey = (bytes) => String.fromCharCode.apply(null, bytes);

export function compare(a, b) {
  const shared = Math.min(a.length, b.length);
  for (let i = 0; i < shared; i++) if (a[i] !== b[i]) return a[i] - b[i];
  return a.length - b.length;
}

export function concat(...parts) {
  const joined = new Uint8Array(parts.reduce((sum, part) => sum + part.length, 0));
  let at = 0;
  for (const part of parts) {
    joined.set(part, at);
    at += part.length;
  }
  return joined;
}

/** Cuts bytes into pieces of one width. */
export const pieces = (bytes, width) =>
  Array.from({ length: bytes.length / width }, (_, i) =>
    bytes.subarray(i * width, (i + 1) * width),
  );

export function u64(number) {
  const bytes = new Uint8Array(8);
  for (let i = 7; number > 0; i--, number = Math.floor(number / 256)) bytes[i] = number % 256;
  return bytes;
}

export const u32 = (number) => u64(number).subarray(4);

export function toBase64(bytes) {
  let text = "";
  for (let at = 0; at < bytes.length; at += 3072)
    text += btoa(asKey(bytes.subarray(at, at + 3072)));
  return text;
}

/** Returns the bytes, or null unless the text is exactly their encoding. */
export function fromBase64(text) {
  if (text.length % 4 || !/^[A-Za-z0-9+/]*={0,2}$/.test(text)) return null;
  const binary = atob(text);
  return btoa(binary) === text ? Uint8Array.from(binary, (c) => c.charCodeAt(0)) : null;
}

const CRC_TABLE = Int32Array.from({ length: 256 }, (_, value) => {
  for (let bit = 0; bit < 8; bit++) value = value & 1 ? 0xedb88320 ^ (value >>> 1) : value >>> 1;
  return value;
});

export function crc32(bytes) {
  let crc = -1;
  for (let i = 0; i < bytes.length; i++) crc = CRC_TABLE[(crc ^ bytes[i]) & 255] ^ (crc >>> 8);
  return ~crc >>> 0;
}
