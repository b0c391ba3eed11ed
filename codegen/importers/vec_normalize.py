"""Put the statistics that Stable-Baselines3's VecNormalize saved in front of an actor."""

from pathlib import Path
from typing import Any

import numpy as np

from rl2mcu.codegen.graph import clip, scale
from rl2mcu.codegen.importers.foreign import Foreign
from rl2mcu.codegen.importers.inert_pickle import array, name_of, read_pickle
from rl2mcu.codegen.importers.onnx_file import check_bytes
from rl2mcu.codegen.importers.spaces import read_parts
from rl2mcu.errors import InputError


def with_statistics(actor: Foreign, path: Path) -> Foreign:
    check_bytes(path.stat().st_size, path)
    data = path.read_bytes()
    saved: Any = read_pickle(data) if data.startswith(b"\x80") else None
    if "Normalize" not in name_of(saved):
        raise InputError(f"{path} holds no VecNormalize: give the file that its `save` wrote")
    state = saved.state
    if not state["norm_obs"]:
        return actor.noting(f"{path.name} normalises only rewards, so it changes nothing.")

    parts = []
    for key, space in read_parts(state["observation_space"]).items():
        zeros = np.zeros(len(space.low))
        if key and key not in state["obs_rms"]:
            parts.append([zeros, zeros + 1, zeros + np.inf])
            continue
        running = (state["obs_rms"][key] if key else state["obs_rms"]).state
        variance = array(running["var"]).ravel() + array(state["epsilon"])
        if (
            not (variance > 0).all()
            or not np.isfinite(variance + array(running["mean"]).ravel()).all()
        ):
            raise InputError(f"{path} has statistics that are not finite: did training diverge?")
        parts.append(
            [array(running["mean"]).ravel(), variance**0.5, zeros + array(state["clip_obs"])]
        )
    mean, deviation, reach = np.hstack(parts)
    if len(mean) != actor.graph.input.width:
        raise InputError(
            f"{path} normalises {len(mean)} inputs, but {actor.origin} takes "
            f"{actor.graph.input.width}: give the file that was saved with this policy"
        )
    normalised = actor.preceded_by(
        lambda readings: clip(scale(readings, 1 / deviation, -mean / deviation), -reach, reach),
        lambda readings: np.clip((readings - mean) / deviation, -reach, reach),
    )
    return normalised.noting(f"Inputs are normalised and clipped as {path.name} says.")


def remind_of_statistics(actor: Foreign, policy: Path) -> Foreign:
    """A checkpoint does not tell whether it was trained on normalised observations."""
    beside = sorted(file.name for file in policy.parent.glob("*.pkl"))
    likely = [name for name in beside if "norm" in name.lower()]
    if not likely or policy.suffix != ".zip":
        return actor
    return actor.noting(f"If it was trained with {likely[0]}, name that file with --normalize.")
