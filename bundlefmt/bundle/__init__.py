"""Paths, the tree and its ID, the container, and folders, as `spec/bundle.md` states them."""
