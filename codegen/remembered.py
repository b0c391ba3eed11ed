"""What a search for the arithmetic found, so that later commands on that policy need none."""

import hashlib
import json
import pickle
from dataclasses import astuple
from functools import cache
from pathlib import Path

import numpy as np

from rl2mcu.cache import CacheEntry
from rl2mcu.codegen.design import CodeDesign, Stimuli
from rl2mcu.codegen.fixed.lower import Arithmetic
from rl2mcu.codegen.ir.graph import Array


class Remembered:
    """The key holds all that the search reads. The actor's source is known by its outputs."""

    def __init__(self, design: CodeDesign, stimuli: Stimuli) -> None:
        actor, box = stimuli.choosing.actor, design.box
        drawn = filter(None, (stimuli.choosing, stimuli.unseen, stimuli.recorded))
        numbers = [(each.inputs, each.expected) for each in drawn], box.low, box.high
        read = actor.graph.ops, actor.graph.results, actor.features, design.allowed, numbers
        digest = hashlib.sha256(pickle.dumps(read)).hexdigest()
        recipe = digest, actor.rig, design.signals, design.arithmetic, stimuli.brief, _generator()
        self._entry = CacheEntry("searches", recipe, "found.json")

    def read(self) -> tuple[Arithmetic, int, Array] | None:
        """The arithmetic, the hash of its weights, and the largest errors found in them."""
        if not (kept := self._entry.read()):
            return None
        (cpu, bits, encoding, pairs, raised), hashed, errors = json.loads(kept)
        arithmetic = Arithmetic(cpu, tuple(bits), encoding, tuple(pairs), raised)
        return arithmetic, hashed, np.array(errors)

    def write(self, arithmetic: Arithmetic, hashed: int, errors: Array) -> None:
        self._entry.write(json.dumps([astuple(arithmetic), hashed, errors.tolist()]).encode())


@cache
def _generator() -> str:
    """A digest of the code generator itself."""
    files = sorted(Path(__file__).parent.rglob("*.*"))
    source = b"".join(path.read_bytes() for path in files if "__pycache__" not in path.parts)
    return hashlib.sha256(source + np.__version__.encode()).hexdigest()
