"""The report of a training run."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from rl2mcu.controller import FloatController
from rl2mcu.policy import Policy, Table
from rl2mcu.trainer.evaluation import assess, trial_for
from rl2mcu.trainer.report import write_report
from rl2mcu.trainer.report.sections import learning_section, trial_sections
from rl2mcu.trainer.report.table import table_section
from rl2mcu.trainer.task import Task


def write_training_report(
    path: Path, task: Task, policy: Policy, metrics: Sequence[Mapping[str, float]]
) -> None:
    trial = trial_for(task)
    assessed = {"float": assess(trial, FloatController(policy), with_margins=False)}
    sections = [learning_section(metrics), *trial_sections(trial, assessed)]
    if isinstance(policy.actor, Table):
        sections.insert(1, table_section(policy))
    write_report(path, f"Training {task.name}", sections)
