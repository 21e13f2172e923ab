"""Carry work out of a host's log: across its own compaction, or into a new session of any host.

No model is called, and nothing runs in the background. The logs and git are read when they are needed.
"""
