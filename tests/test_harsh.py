"""The built-in tasks, fully trained, and on bodies that share no equation with their plants."""

from functools import cache

import numpy as np
import pandas
import pytest

from rl2mcu.codegen.export import export
from rl2mcu.codegen.importers import load_actor
from rl2mcu.trainer.task import load_task
from rl2mcu.workflows.train import train
from tests.bodies.body import outcomes


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    @cache
    def policy(name, algo):
        return train(name, tmp_path_factory.mktemp(name), algo=algo, report=False).policy

    return policy


@pytest.mark.parametrize(
    ("name", "algo", "most_chatter"),
    [
        ("motorcycle", "ppo", 0.1),
        ("motorcycle", "q", 0.15),
        ("helicopter", "ppo", 0.6),
        ("quadrotor", "ppo", 2.7),
    ],
)
def test_it_holds_quietly_with_lags_and_friction(trained, name, algo, most_chatter):
    controller = export(load_actor(trained(name, algo))).controller()
    for case, (share, chatter) in outcomes(load_task(name), controller, runs=4).items():
        assert share == 1 and chatter <= most_chatter, case


def test_a_lesson_by_ppo_keeps_the_helicopter_off_its_stops(trained, tmp_path):
    options = {"algo": "ppo", "port": "virtual", "minutes": 1.5, "report": False}
    taught = train("helicopter", tmp_path, start=trained("helicopter", "ppo"), **options)
    assert (
        np.degrees(pandas.read_csv(taught.rig.log)[["pitch", "elevation"]].abs().max()).max() < 30
    )
