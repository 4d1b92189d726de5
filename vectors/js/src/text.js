// Text files that people mail and edit, and text that is safe to show.

import { fromUtf8 } from "./bytes.js";

/** Returns the text of a file in UTF-8, or in UTF-16 with a byte order mark; else null. */
export function decodeText(bytes) {
  const encoding = { 0xfffe: "utf-16le", 0xfeff: "utf-16be" }[bytes[0] * 256 + bytes[1]];
  if (!encoding) return fromUtf8(bytes)?.replace(/^\ufeff/, "") ?? null;
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return null;
  }
}

// These loop, since a pattern that is anchored at the end takes quadratic time on long runs.
export function trimEnd(text, characters) {
  let end = text.length;
  while (end > 0 && characters.includes(text[end - 1])) end--;
  return text.slice(0, end);
}

export function trim(text, characters) {
  let start = 0;
  while (start < text.length && characters.includes(text[start])) start++;
  return trimEnd(text.slice(start), characters);
}

export const splitLines = (text) => text.split(/\r\n|\r|\n/);

/** signatures.md, section 3, steps 1 to 3. */
export const contentLines = (text) =>
  splitLines(text)
    .map((line) => trim(line, " \t\ufeff"))
    .filter((line) => line && !line.startsWith("#"));

/** Writes as escapes whatever could steer a terminal, reorder a line or hide in it. */
export const printable = (text) =>
  text.replace(/[\p{Cc}\p{Cf}\p{Cs}\p{Zl}\p{Zp}]/gu, (character) => {
    const hex = character.codePointAt(0).toString(16);
    return hex.length > 4 ? `\\U${hex.padStart(8, "0")}` : `\\u${hex.padStart(4, "0")}`;
  });

export const plural = (count, noun) =>
  `${count.toLocaleString("en-US")} ${noun}${Number(count) === 1 ? "" : "s"}`;

/** Writes POSIX seconds as a date, or as they are after the year 9999. */
export const date = (time) =>
  time > 253402300799
    ? `POSIX time ${time}`
    : new Date(Number(time) * 1000).toISOString().replace("T", " ").replace(".000Z", " UTC");
