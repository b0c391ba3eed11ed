"""Actors from wherever they were trained, as one kind of graph."""

from rl2mcu.codegen.importers.load import load_actor

__all__ = ["load_actor"]
