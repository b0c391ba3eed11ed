"""A small task with a plant of its own, written to disk as a user would write it."""

from rl2mcu.trainer.task import load_task

PLANT = """
def cart(position, speed, force, mass=2.0, gust=0.0):
    return {"position": speed, "speed": (force + gust) / mass}
"""

TASK = """
format = 1
plant = "plant.py:cart"
period = 0.01

[inputs]
position = { unit = "m", low = -2.0, high = 2.0 }
goal = { unit = "m", low = -1.0, high = 1.0, target = true }

[outputs]
force = { unit = "N", low = -10.0, high = 10.0 }

[limits]
position = { low = -1.5, high = 1.5 }

[starts.anywhere]
position = [-1.0, 1.0]

[rewards.reach]
error = "goal - position"
largest_error = 0.5
"""


def write_toy(folder, task=TASK, plant=PLANT):
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "plant.py").write_text(plant, encoding="utf-8")
    (folder / "task.toml").write_text(task, encoding="utf-8")
    return folder / "task.toml"


def toy(folder, more="", plant=PLANT):
    return load_task(write_toy(folder, TASK + more, plant))
