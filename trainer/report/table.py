"""What a report says of a Q-table: how much of it was seen, and what it does."""

from io import BytesIO

import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize

from rl2mcu.policy import Choice, Policy, Table
from rl2mcu.rig import Floats
from rl2mcu.trainer.report import Section
from rl2mcu.trainer.report.plots import figure

MOST_SLICES = 3
UNSEEN_OPACITY = 0.25


def table_section(policy: Policy) -> Section:
    table = policy.actor
    assert isinstance(table, Table)
    seen, cells = np.count_nonzero(table.visits), table.visits.size
    grid = " × ".join(str(bins) for bins in table.visits.shape if bins > 1) or "1"
    text = (
        f"{grid} cells with {table.values.shape[-1]} actions. Coverage: learning visited "
        f"{seen:,} of {cells:,} ({seen / cells:.0%}). The others are pale, and act as the "
        "nearest visited cell does. Bins are drawn equally wide."
    )
    if step := policy.training.get("success_step"):
        text += f" The goal was first met at step {step:,}."
    return Section("Table", text, picture=table_map(policy))


def table_map(policy: Policy, small: bool = False) -> bytes:
    """A PNG of the best action over the first two features with bins, at a few bins of the
    third, and at the most visited bin of any other. `small` draws the middle one alone."""
    table, head, names = policy.actor, policy.head, policy.features.names
    assert isinstance(table, Table) and isinstance(head, Choice)
    one_output = head.commands.shape[1] == 1
    shown = head.commands[:, 0] if one_output else np.arange(len(head.commands))
    colours = ScalarMappable(Normalize(shown.min(), shown.max()), "coolwarm")
    order = sorted(range(len(names)), key=lambda axis: not len(table.edges[axis]))
    best, visits = (
        np.atleast_3d(array.transpose(order)[..., None, None])
        for array in (shown[table.values.argmax(axis=-1)], table.visits)
    )
    best, visits = (array.reshape(*array.shape[:3], -1) for array in (best, visits))
    rest, depth = visits.sum(axis=(0, 1, 2)).argmax(), visits.shape[2]
    count = 1 if small else min(MOST_SLICES, depth)
    slices = np.arange(1, count + 1) * depth // (count + 1)

    png = BytesIO()
    with figure(2.8 if small else 3.4, png) as canvas:
        canvas.set_figwidth(3.4 if small else 9)
        row = canvas.subplots(1, count, sharey=True, squeeze=False)[0]
        for axes, index in zip(row, slices, strict=True):
            pixels = np.array(colours.to_rgba(best[:, :, index, rest].T))
            pixels[..., 3] = np.where(visits[:, :, index, rest].T > 0, 1, UNSEEN_OPACITY)
            axes.imshow(pixels, origin="lower", aspect="auto", interpolation="nearest")
            _label(axes, [(names[axis], table.edges[axis]) for axis in order], index)
            axes.label_outer()
        label = policy.rig.outputs[0].name if one_output else "action"
        canvas.colorbar(colours, ax=row, label=label if head.gain is None else f"{label} / gain")
    return png.getvalue()


def _label(axes: Axes, features: list[tuple[str, Floats]], index: int) -> None:
    axes.set_yticks([])
    for axis, (name, edges) in zip((axes.xaxis, axes.yaxis), features, strict=False):
        marked = np.unique(np.linspace(0, len(edges) - 1, min(len(edges), 3)).round()).astype(int)
        axis.set_ticks(marked + 0.5, [f"{edge:.3g}" for edge in edges[marked]])
        axis.set_label_text(name)
    for name, edges in features[2:3]:
        if len(edges):
            low, high = np.r_[-np.inf, edges, np.inf][index : index + 2]
            axes.set_title(f"{name} from {low:.3g} to {high:.3g}", fontsize=9)
