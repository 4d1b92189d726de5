"""Write the bundle vectors: `python vectors/bundle/make.py [FOLDER]`.

It follows spec/bundle.md and imports nothing from bundlefmt, so the two can be held against each
other. It needs the packages `cbor2` and `blake3`. Compressed frames are put together by hand, so
no byte depends on a zstd release.
"""

import hashlib
import json
import struct
import sys
from pathlib import Path
from zlib import crc32

import blake3
import cbor2

HASHES = {"sha256": hashlib.sha256, "blake3": blake3.blake3}
MIB = 1 << 20


def digest(data, hash="sha256"):
    return HASHES[hash](data).digest()


def tree_hash(leaves, hash):
    if len(leaves) == 1:
        return digest(b"\x00" + leaves[0], hash)
    split = 1
    while 2 * split < len(leaves):
        split *= 2
    return digest(b"\x01" + tree_hash(leaves[:split], hash) + tree_hash(leaves[split:], hash), hash)


def in_order(files):
    return sorted((path.encode(), content) for path, content in files.items())


def leaves_of(files, hash):
    return [struct.pack(">Q", len(c)) + digest(c, hash) + path for path, c in in_order(files)]


def bundle_id(files, hash="sha256"):
    leaves = leaves_of(files, hash)
    bound = b"bundlefmt id\0" + struct.pack(">I", 1) + hash.encode() + b"\0"
    bound += struct.pack(">Q", len(leaves)) + tree_hash(leaves, hash)
    return f"bf1-{hash}-{digest(bound, hash).hex()}"


def raw(content):
    return len(content), content, 0


def compressed(size, stored):
    return size, stored, crc32(stored)


def zstd(runs, header=None):
    """Return a zstd frame with one run-length block for each (byte, count)."""
    size = sum(count for _, count in runs)
    frame = b"\x28\xb5\x2f\xfd" + (header or b"\xa0" + struct.pack("<I", size))
    for number, (byte, count) in enumerate(runs, start=1):
        frame += (count << 3 | 2 | (number == len(runs))).to_bytes(3, "little") + byte
    return frame


def plain_frames(contents):
    """Section 5.7."""
    frames, small = [], b""
    for content in dict.fromkeys(contents):
        if len(small) + len(content) > MIB:
            frames, small = [*frames, small], b""
        if len(content) > MIB:
            frames += [content[at : at + MIB] for at in range(0, len(content), MIB)]
        else:
            small += content
    return [raw(frame) for frame in [*frames, small] if frame]


def checked(fields):
    return fields + struct.pack(">I", crc32(fields))


def container(payload, manifest, version=1, offset=None, length=None):
    offset = 16 + len(payload) if offset is None else offset
    length = len(manifest) if length is None else length
    header = checked(b"\x89BFM\r\n\x1a\n" + struct.pack(">I", version))
    footer = checked(struct.pack(">QQI", offset, length, crc32(manifest))) + b"\x89BFMend\n"
    return header + payload + manifest + footer


def parts(entries, hash="sha256", frames=None, hidden=(), **columns):
    """Return the payload and the manifest's items for (path, content) pairs, taken as given."""
    entries = in_order(entries) if isinstance(entries, dict) else entries
    if frames is None:
        frames = plain_frames(content for _, content in entries if content not in hidden)
    items = {
        "name": hash,
        "paths": b"".join(path + b"\0" for path, _ in entries),
        "sizes": b"".join(struct.pack(">Q", len(content)) for _, content in entries),
        "digests": b"".join(digest(content, hash) for _, content in entries),
        "withheld": b"".join(sorted(digest(content, hash) for content in hidden)),
        "table": b"".join(struct.pack(">III", n, len(stored), crc) for n, stored, crc in frames),
    }
    return b"".join(stored for _, stored, _ in frames), list((items | columns).values())


def build(entries, **options):
    payload, items = parts(entries, **options)
    return container(payload, cbor2.dumps(items))


def flip(data, at):
    changed = bytearray(data)
    changed[at] ^= 1
    return bytes(changed)


# A content is given as runs of (text, count), so that a large one stays short.
EXAMPLE = {"a.txt": b"hello\n", "b/c.txt": b"world\n", "b/d.txt": b"hello\n"}
TREES = {
    "example": ("The example of section 9.", {p: [(c, 1)] for p, c in EXAMPLE.items()}),
    "one-empty-file": ("No payload and no frames.", {"empty": []}),
    "order": (
        "Byte order: not by folder, not by letter case, and not by UTF-16 code unit.",
        {
            path: [(path.encode(), 1)]
            for path in ["B", "a b", "a.txt", "a/b", "a0", "\uff5e", "\U0001f600"]
        },
    ),
    "names": (
        "Names that are legal, however they look. A leading U+FEFF is part of the name.",
        {
            path: [(b"x", 1)]
            for path in [
                *["-n", "...", ".git/HEAD", "100%.txt", "A.txt", "a%0Ab", "a.txt", "caf\xe9"],
                *["task:subject=x,model=y/r.json", "\ufeffmark", "__proto__"],
            ]
        },
    ),
    "leading-mark": ("The first path begins with U+FEFF.", {"\ufeffa": [(b"x", 1)]}),
    "longest": (
        "A part of 255 bytes, a path of 4,096 bytes, and a path of 128 parts.",
        {
            "p" * 255: [(b"1", 1)],
            ("q" * 240 + "/") * 16 + "q" * 240: [(b"2", 1)],
            "r/" * 127 + "r": [(b"3", 1)],
        },
    ),
    "frames": (
        "Frames fill to exactly 1 MiB; a large file owns its frames; a twin ends no frame.",
        {
            "a": [(b"a", MIB - 1)],
            "b": [(b"b", 1)],
            "c": [(b"c", 1)],
            "d": [(b"0123456789", 250_000)],
            "e": [(b"e", 10)],
            "f": [(b"0123456789", 250_000)],
            "g": [(b"g", 10)],
            "h": [(b"h", MIB)],
            "i": [],
        },
    ),
}

RUNS = [(b"x", 300), (b"y", 200)]
XY = {"x": b"x" * 300, "y": b"y" * 200}
GOOD = build(EXAMPLE)
PAYLOAD, ITEMS = parts(EXAMPLE)
MANIFEST = cbor2.dumps(ITEMS)
SIZE_500 = struct.pack("<I", 500)
BIG = [(b"z", 1 << 17)] * 128


def packed(stored, size=500, files=XY):
    return build(files, frames=[compressed(size, stored)])


def named(*paths):
    return build([(path, b"x") for path in paths])


# Containers that no plain writer makes, and that every reader must accept.
VALID = {
    "compressed": ("Two files share a zstd frame.", XY, packed(zstd(RUNS))),
    "window-largest": ("A window of 16 MiB.", XY, packed(zstd(RUNS, b"\x80\x70" + SIZE_500))),
    "size-in-two-bytes": (
        "The two-byte size field counts from 256.",
        XY,
        packed(zstd(RUNS, b"\x60" + struct.pack("<H", 244))),
    ),
    "frame-largest": (
        "A frame of 16 MiB.",
        {"z": b"z" * 16 * MIB},
        packed(zstd(BIG), 16 * MIB, {"z": b"z" * 16 * MIB}),
    ),
    "mixed-frames": (
        "One file in raw and compressed frames of any size, and then another.",
        XY,
        build(XY, frames=[raw(b"x"), compressed(299, zstd([(b"x", 299)])), raw(b"y" * 200)]),
    ),
}

FAILED, OPEN = "failed", "not checked"
INVALID = {
    "header-magic": ("header.magic", "One bit of the magic differs.", flip(GOOD, 1)),
    "header-empty": ("header.magic", "An empty file.", b""),
    "header-checksum": ("header.checksum", "Damage to the version is not news.", flip(GOOD, 10)),
    "header-version": ("header.version", "Version 2.", container(PAYLOAD, MANIFEST, version=2)),
    "footer-cut": ("footer.missing", "The last byte is missing.", GOOD[:-1]),
    "footer-cut-in-header": ("footer.missing", "Only five bytes are left.", GOOD[:5]),
    "footer-padded": ("footer.missing", "A byte follows the footer.", GOOD + b"\n"),
    "footer-checksum": ("footer.checksum", "The footer's own checksum differs.", flip(GOOD, -9)),
    "footer-two-bundles": ("footer.position", "Two whole bundles in one file.", GOOD + GOOD),
    "footer-gap": (
        "footer.position",
        "A byte lies between manifest and footer.",
        GOOD[:-32] + b"\0" + GOOD[-32:],
    ),
    "footer-in-header": (
        "footer.position",
        "The manifest is said to begin inside the header.",
        container(b"", MANIFEST, offset=15, length=len(MANIFEST) + 1),
    ),
    "footer-wraps": (
        "footer.position",
        "The sum is right only modulo 2^64.",
        container(b"", MANIFEST, offset=(1 << 63) + 16, length=(1 << 63) + len(MANIFEST)),
    ),
    "manifest-checksum": ("manifest.checksum", "A path differs.", flip(GOOD, GOOD.index(b"a.txt"))),
    **{
        f"manifest-{name}": ("manifest.encoding", comment, container(PAYLOAD, manifest))
        for name, comment, manifest in [
            ("absent", "It has no bytes.", b""),
            ("long-head", "The array's head takes two bytes.", b"\x98\x06" + MANIFEST[1:]),
            ("indefinite", "An array of indefinite length.", b"\x9f" + MANIFEST[1:] + b"\xff"),
            ("tagged", "A tag encloses the array.", b"\xd9\xd9\xf7" + MANIFEST),
            ("trailing", "A byte follows the array.", MANIFEST + b"\0"),
            ("cut", "The last column runs past the end.", MANIFEST[:-1]),
            ("seven-items", "An item too many.", cbor2.dumps([*ITEMS, b""])),
            (
                "text-paths",
                "Paths as text.",
                cbor2.dumps([ITEMS[0], ITEMS[1].decode(), *ITEMS[2:]]),
            ),
            (
                "name-not-utf8",
                "A hash name of bad UTF-8.",
                MANIFEST.replace(b"sha256", b"sha25\xff"),
            ),
            ("name-long", "A hash name of 33 bytes.", cbor2.dumps(["h" * 33, *ITEMS[1:]])),
            ("huge-column", "A column of 2^62 bytes.", MANIFEST[:8] + b"\x5b\x40" + bytes(7)),
        ]
    },
    "manifest-hash": ("manifest.hash", "A hash that is not known.", build(EXAMPLE, name="sha3")),
    **{
        f"columns-{name}": ("manifest.columns", comment, build(EXAMPLE, **columns))
        for name, comment, columns in [
            ("sizes", "A byte after the last size.", {"sizes": ITEMS[2] + b"\0"}),
            ("digests", "A digest too many.", {"digests": ITEMS[3] + bytes(32)}),
            ("paths-few", "A path too few.", {"paths": b"a.txt\0b/c.txt\0"}),
            ("paths-many", "A path too many.", {"paths": ITEMS[1] + b"c\0"}),
            ("paths-open", "Bytes after the last NUL.", {"paths": ITEMS[1] + b"c"}),
            ("withheld", "Part of a withheld digest.", {"withheld": bytes(31)}),
            ("withheld-many", "More withheld digests than entries.", {"withheld": bytes(128)}),
            ("frames", "A byte after the last frame.", {"table": ITEMS[5] + b"\0"}),
        ]
    },
    "manifest-empty": ("manifest.empty", "No entries.", build({})),
    "limit-size": (
        "limit.size",
        "Withheld content counts, and two sizes of 2^63 do not wrap to 0.",
        build({"a": b"x", "b": b"x"}, hidden=[b"x"], sizes=struct.pack(">QQ", 1 << 63, 1 << 63)),
    ),
    "limit-entries": ("limit.entries", "Three entries, under a limit of two.", GOOD),
    "path-not-utf8": ("path.encoding", "Latin-1.", named(b"caf\xe9")),
    "path-overlong": ("path.encoding", "A slash in two bytes.", named(b"a\xc0\xafb")),
    "path-surrogate": ("path.encoding", "An encoded surrogate.", named(b"\xed\xa0\x80")),
    "path-backslash": ("path.character", "A backslash.", named(b"a\\b")),
    "path-newline": ("path.character", "A line feed.", named(b"a\n")),
    "path-delete": ("path.character", "U+007F.", named(b"a\x7f")),
    "path-c1": ("path.character", "U+009B, a control outside ASCII.", named(b"a\xc2\x9b")),
    "path-empty": ("path.part", "A path of no bytes.", named(b"")),
    "path-absolute": ("path.part", "A leading slash.", named(b"/a")),
    "path-final-slash": ("path.part", "A final slash.", named(b"a/")),
    "path-double-slash": ("path.part", "An empty part inside.", named(b"a//b")),
    "path-dot": ("path.part", "A part that is a dot.", named(b"a/./b")),
    "path-parent": ("path.part", "A part that is two dots.", named(b"../a")),
    "path-long-part": ("path.length", "128 letters, 256 bytes.", named("\xe9".encode() * 128)),
    "path-long": ("path.length", "4,097 bytes.", named((b"q" * 240 + b"/") * 16 + b"q" * 241)),
    "path-deep": ("path.depth", "129 parts.", named(b"r/" * 128 + b"r")),
    "path-decomposed": ("path.normal-form", "e and U+0301.", named("cafe\u0301".encode())),
    "path-duplicate": ("path.duplicate", "One path twice.", named(b"a", b"a")),
    "path-order": ("path.order", "Sorted folder by folder.", named(b"a/b", b"a.txt")),
    "path-order-utf16": (
        "path.order",
        "Sorted by UTF-16 code unit.",
        named("\U0001f600".encode(), "\uff5e".encode()),
    ),
    "path-conflict": (
        "path.conflict",
        "The two are not neighbours.",
        named(b"a", b"a.txt", b"a/b"),
    ),
    "withheld-order": (
        "withheld.order",
        "The digests descend.",
        build(XY, frames=[], withheld=b"".join(sorted(map(digest, XY.values()), reverse=True))),
    ),
    "withheld-twice": (
        "withheld.order",
        "One digest twice.",
        build(XY, hidden=[XY["x"]], withheld=digest(XY["x"]) * 2),
    ),
    "withheld-unknown": ("withheld.digest", "No entry has it.", build(XY, hidden=[b"other"])),
    "withheld-empty": ("withheld.digest", "An empty file.", build({"a": b""}, hidden=[b""])),
    "withheld-stored": (
        "layout.content",
        "Withheld content is stored all the same.",
        build(XY, hidden=[XY["y"]], frames=[raw(XY["x"]), raw(XY["y"])]),
    ),
    "twin-size": (
        "layout.twin",
        "A second path has the first one's digest and another size.",
        build({"a": b"xy", "b": b"xy"}, sizes=struct.pack(">QQ", 2, 1)),
    ),
    "twin-stored": (
        "layout.content",
        "One content is stored twice.",
        build({"a": b"xy", "b": b"xy"}, frames=[raw(b"xy"), raw(b"xy")]),
    ),
    "content-missing": ("layout.content", "A frame too few.", build(XY, frames=[raw(XY["x"])])),
    "straddle-end": (
        "layout.straddle",
        "A frame holds one file and the start of the next.",
        build(XY, frames=[raw(XY["x"] + b"y"), raw(b"y" * 199)]),
    ),
    "straddle-start": (
        "layout.straddle",
        "A frame holds the end of one file and all of the next.",
        build(XY, frames=[raw(b"x" * 299), raw(b"x" + XY["y"])]),
    ),
    "payload-gap": (
        "layout.payload",
        "A byte lies between payload and manifest.",
        container(PAYLOAD + b"\0", MANIFEST),
    ),
    "payload-overlap": (
        "layout.payload",
        "The last frame runs into the manifest.",
        container(PAYLOAD[:-1], MANIFEST),
    ),
    "frame-empty": (
        "frame.length",
        "A frame of no bytes.",
        build(XY, frames=[raw(b""), raw(XY["x"] + XY["y"])]),
    ),
    "frame-grown": (
        "frame.length",
        "A compressed frame is longer than its content.",
        packed(zstd([(b"x", 3)]), 3, {"x": b"xxx"}),
    ),
    "frame-large": (
        "frame.length",
        "One byte over 16 MiB.",
        packed(zstd([*BIG, (b"z", 1)]), 16 * MIB + 1, {"z": b"z" * (16 * MIB + 1)}),
    ),
    "frame-raw-checksum": (
        "frame.raw",
        "A raw frame has a checksum, though a true one.",
        packed(XY["x"] + XY["y"]),
    ),
    "frame-checksum": (
        "frame.checksum",
        "The window size changed, and the frame decodes as before.",
        flip(packed(zstd(RUNS, b"\x80\x38" + SIZE_500)), 16 + 5),
    ),
    **{
        f"zstd-{name}": ("frame.header", comment, packed(stored))
        for name, comment, stored in [
            ("skippable", "A skippable frame comes first.", b"P*M\x18" + bytes(4) + zstd(RUNS)),
            ("no-size", "No content size.", zstd(RUNS, b"\x00\x38")),
            ("other-size", "Another content size.", zstd(RUNS, b"\xa0" + struct.pack("<I", 501))),
            ("dictionary", "A dictionary field, though 0.", zstd(RUNS, b"\xa1\0" + SIZE_500)),
            ("checksum", "The checksum flag.", zstd(RUNS, b"\xa4" + SIZE_500) + bytes(4)),
            ("unused-bit", "The unused bit is set.", zstd(RUNS, b"\xb0" + SIZE_500)),
            ("window", "A window of 18 MiB.", zstd(RUNS, b"\x80\x71" + SIZE_500)),
        ]
    },
    **{
        f"zstd-{name}": ("frame.data", comment, packed(stored))
        for name, comment, stored in [
            ("trailing", "A byte follows the frame.", zstd(RUNS) + b"\0"),
            ("second-frame", "An empty frame follows.", zstd(RUNS) + b"(\xb5/\xfd \0\1\0\0"),
            ("cut", "The last block is cut.", zstd(RUNS)[:-1]),
            ("unfinished", "No block is marked as the last.", flip(zstd(RUNS), -4)),
            (
                "longer",
                "It yields more than it says.",
                zstd([*RUNS, (b"y", 1)], b"\xa0" + SIZE_500),
            ),
            ("shorter", "It yields less than it says.", zstd(RUNS[:1], b"\xa0" + SIZE_500)),
        ]
    },
    "content-raw": ("content.digest", "A byte of two twins differs.", flip(GOOD, 16)),
    "content-compressed": (
        "content.digest",
        "A sound frame holds other bytes.",
        packed(zstd([(b"x", 300), (b"z", 200)])),
    ),
    "content-empty": (
        "content.digest",
        "An empty file has another digest.",
        build({"a": b""}, digests=digest(b"x")),
    ),
    "id-mismatch": ("id.mismatch", "A whole bundle, and not the one expected.", GOOD),
}
NOT_CHECKED = {"header.version", "manifest.hash", "limit.size", "limit.entries"}
EXTRA = {
    "limit-entries": {"max_entries": 2},
    "id-mismatch": {"expect_id": bundle_id(XY)},
    "content-raw": {"subjects": ["a.txt", "b/d.txt"]},
    "content-compressed": {"subjects": ["y"]},
    "frame-checksum": {"subjects": ["x", "y"]},
    "path-conflict": {"subjects": ["a/b"]},
}


def audit_path(leaves, index, hash):
    """RFC 9162, section 2.1.3.1."""
    if len(leaves) == 1:
        return []
    split = 1 << (len(leaves) - 1).bit_length() - 1
    if index < split:
        return [*audit_path(leaves[:split], index, hash), tree_hash(leaves[split:], hash)]
    return [*audit_path(leaves[split:], index - split, hash), tree_hash(leaves[:split], hash)]


def file_proof(files, index, hash="sha256"):
    path, content = in_order(files)[index]
    return {
        "kind": "bundlefmt/file-proof",
        "version": "1",
        "id": bundle_id(files, hash),
        "path": path.decode(),
        "size": len(content),
        "digest": digest(content, hash).hex(),
        "position": index,
        "entries": len(files),
        "hashes": [node.hex() for node in audit_path(leaves_of(files, hash), index, hash)],
    }


def members():
    """Yield the vectors of spec/disclosure.md, section 1."""
    five = {f"caf\xe9/{n}": b"x" * n for n in range(5)}
    for files, hash in [(five, "sha256"), (EXAMPLE, "blake3"), ({"a": b"a"}, "sha256")]:
        for index, (_, content) in enumerate(in_order(files)):
            comment = f"Entry {index} of {len(files)}."
            proof = file_proof(files, index, hash)
            yield {
                "comment": comment,
                "proof": proof,
                "file_hex": content.hex(),
                "status": "passed",
            }
    good = file_proof(five, 2)
    for comment, change, content, code in [
        ("Another kind.", {"kind": "proof"}, b"xx", "member.malformed"),
        ("A newer version.", {"version": "2"}, b"xx", "member.version"),
        ("A member too many.", {"note": ""}, b"xx", "member.malformed"),
        ("An ID in capitals.", {"id": good["id"].upper()}, b"xx", "member.malformed"),
        ("A size as text.", {"size": "2"}, b"xx", "member.malformed"),
        ("A negative position.", {"position": -1}, b"xx", "member.malformed"),
        ("A short hash.", {"hashes": ["00", *good["hashes"][1:]]}, b"xx", "member.malformed"),
        ("An invalid path, truly proven.", file_proof({"../a": b"a"}, 0), b"a", "member.malformed"),
        ("Another path.", {"path": "results"}, b"xx", "member.proof"),
        ("Another position.", {"position": 3}, b"xx", "member.proof"),
        ("A position past the end.", {"position": 5}, b"xx", "member.proof"),
        ("Another count, under which the root is the same.", {"entries": 6}, b"xx", "member.proof"),
        ("A hash too few.", {"hashes": good["hashes"][:-1]}, b"xx", "member.proof"),
        ("A hash too many.", {"hashes": [*good["hashes"], "0" * 64]}, b"xx", "member.proof"),
        ("Another file of that size.", {}, b"xy", "member.content"),
        ("The file and one byte more.", {}, b"xxx", "member.content"),
    ]:
        expected = {"status": OPEN if code == "member.version" else FAILED, "code": code}
        yield {"comment": comment, "proof": good | change, "file_hex": content.hex(), **expected}


def vectors():
    """Return every file of the vectors by name."""
    files, trees, bundles = {}, [], []

    def add(name, comment, data, **expected):
        files[f"{name}.bundle"] = data
        bundles.append({"bundle": f"{name}.bundle", "comment": comment, **expected})

    for name, (comment, spec) in TREES.items():
        tree = {path: b"".join(text * n for text, n in runs) for path, runs in spec.items()}
        runs = [
            {"path": path, "runs": [{"hex": text.hex(), "times": n} for text, n in spec[path]]}
            for path in spec
        ]
        trees.append({"name": name, "comment": comment, "files": runs})
        for hash in HASHES:
            data, id = build(tree, hash=hash), bundle_id(tree, hash)
            trees[-1][hash] = {"id": id, "plain_sha256": digest(data).hex()}
            if len(data) < MIB:
                add(f"valid/{name}.{hash}", comment, data, status="passed", id=id)
    for name, (comment, tree, data) in VALID.items():
        add(f"valid/{name}", comment, data, status="passed", id=bundle_id(tree))
    for name, hidden in [("some", [b"hello\n"]), ("all", [b"hello\n", b"world\n"])]:
        add(
            f"valid/withheld-{name}",
            "The example with content withheld. It keeps its ID.",
            build(EXAMPLE, hidden=hidden),
            status=OPEN,
            code="content.withheld",
            subjects=[path for path, content in EXAMPLE.items() if content in hidden],
            id=bundle_id(EXAMPLE),
        )
    for name, (code, comment, data) in INVALID.items():
        status = OPEN if code in NOT_CHECKED else FAILED
        add(f"invalid/{name}", comment, data, status=status, code=code, **EXTRA.get(name, {}))
    for name, index in {"trees": trees, "bundles": bundles, "members": list(members())}.items():
        files[f"{name}.json"] = json.dumps(index, indent=1).encode() + b"\n"
    return files


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).parent
    for name, data in vectors().items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(data)
