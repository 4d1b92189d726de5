// Input from the file system, under Node.

import { closeSync, constants, fstatSync, openSync, readSync } from "node:fs";
import { join } from "node:path";
import { MiB } from "./bytes.js";
import { UsageError } from "./findings.js";

/** Longer than any file of a registry may be: 256 entries of 65,535 bytes, with their lengths. */
const REGISTRY_FILE_BYTES = 17 * MiB;

/** Opens a regular file as a source, which the caller closes. */
export function openSource(path) {
  const file = openSync(path, constants.O_RDONLY | constants.O_NONBLOCK);
  const stats = fstatSync(file);
  if (!stats.isFile()) {
    closeSync(file);
    throw new UsageError(`${path} is not a regular file`);
  }
  function read(offset, length) {
    const bytes = new Uint8Array(length);
    for (let done = 0, more; done < length; done += more) {
      more = readSync(file, bytes, done, Math.min(length - done, 1024 * MiB), offset + done);
      if (!more) throw new UsageError(`${path} changed while it was read`);
    }
    return bytes;
  }
  return { name: path, size: stats.size, read, close: () => closeSync(file) };
}

/** Returns at most the first `limit` bytes of a file. */
export function readStart(path, limit) {
  const { size, read, close } = openSource(path);
  try {
    return read(0, Math.min(size, limit));
  } finally {
    close();
  }
}

export function readIfPresent(path, limit) {
  try {
    return readStart(path, limit);
  } catch (error) {
    if (error.code === "ENOENT") return null;
    throw error;
  }
}

export function openRegistry(folder) {
  const read = (path) => readIfPresent(join(folder, path), REGISTRY_FILE_BYTES);
  if (!read("checkpoint")) throw new UsageError(`${folder} is no registry: it has no checkpoint`);
  return { read };
}
