"""Render the C for a chain: one function for each shape of layer, and the calls that join them."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

import numpy as np
from jinja2 import Environment, PackageLoader, StrictUndefined

from rl2mcu.codegen.c import Code, initialiser
from rl2mcu.codegen.kernels import tanh
from rl2mcu.codegen.kernels.cpus import Cpu
from rl2mcu.codegen.kernels.packing import GROUP, OFFSET, Words
from rl2mcu.codegen.kernels.reference import LINEAR_SHIFT, relu_shift
from rl2mcu.policy import Activation

_templates = Environment(
    loader=PackageLoader("rl2mcu.codegen.kernels"),
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)


@dataclass(frozen=True)
class Shape:
    """All that a layer's code depends on."""

    inputs: int
    rows: int
    activation: Activation

    @property
    def name(self) -> str:
        return f"dense_{self.inputs}_{self.rows}_{self.activation}"

    @property
    def pairs(self) -> int:
        return (self.inputs + 1) // 2

    @property
    def shift(self) -> int:
        """Of every row's sum, unless the activation is tanh."""
        return relu_shift(self.inputs) if self.activation == "relu" else LINEAR_SHIFT

    @property
    def result_size(self) -> int:
        return 4 if self.activation == "linear" else 2

    @property
    def bands(self) -> list[tuple[int, int]]:
        """(rows in a group, groups): the full groups, then the rows that are left over."""
        full, left = divmod(self.rows, GROUP)
        return [band for band in ((GROUP, full), (left, 1)) if all(band)]


def render(template: str, **context: Any) -> str:
    return _templates.get_template(template).render(context).strip()


def chain_code(
    cpu: Cpu,
    shapes: Sequence[Shape],
    parts: Sequence[Words],
    widening: tuple[int, int],
    name: str,
    source: str,
    target: str,
) -> Code:
    """`parts` are the words of the entry, then those of each layer."""
    context = {"cpu": cpu, "OFFSET": OFFSET, "tanh": tanh}
    helpers = [render("support.c.j2", **context)]
    if any(shape.activation == "tanh" for shape in shapes):
        helpers.append(render("tanh.c.j2", table=initialiser(tanh.table()), **context))
    helpers += [render("layer.c.j2", shape=shape, **context) for shape in shapes]
    statements = render(
        "chain.c.j2",
        layers=list(zip(shapes, accumulate(map(len, parts)), strict=False)),
        widening=widening,
        name=name,
        source=source,
        target=target,
    )
    return Code(statements, {name: np.concatenate(parts)}, tuple(dict.fromkeys(helpers)))
