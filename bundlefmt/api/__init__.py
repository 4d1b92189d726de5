"""Whole jobs. This layer hands each lower one what it needs from the others."""
