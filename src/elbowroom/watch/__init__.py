"""Rules that watch a running agent and say when to compact, hand off or stop.

A hook applies them at every tool call, so they import almost nothing and keep their state in plain values.
"""
