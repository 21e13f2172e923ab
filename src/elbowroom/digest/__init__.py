"""Folding: what to remember of old turns, when to fold them, and how the digest reads. No I/O."""
