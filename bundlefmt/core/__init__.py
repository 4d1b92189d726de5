"""Hashes, Merkle trees, signatures and CBOR, on bytes alone and the standard library alone."""
