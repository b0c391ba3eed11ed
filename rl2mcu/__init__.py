"""Train a controller by reinforcement learning and run it as C on a microcontroller."""

__version__ = "0.1.0"
