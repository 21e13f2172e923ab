"""Engines that release 0.1.0 pickled name this module."""

from elbowroom.engine.api import Engine

__all__ = ["Engine"]
