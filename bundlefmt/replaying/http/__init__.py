"""Recording model calls and serving them again (spec/replay.md, section 7)."""
