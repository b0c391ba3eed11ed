import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import debian, manual

for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
os.environ.setdefault("RL2MCU_CACHE", str(Path(__file__).parent.parent / ".pytest_cache/rl2mcu"))

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=25)
settings.load_profile("seeded")

MISSING = [] if "CI" in os.environ else debian.missing()


@pytest.fixture(scope="session")
def installed(tmp_path_factory):
    return manual.install(tmp_path_factory.mktemp("installed"))


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, as tests that run in real time mostly wait."""
    return os.cpu_count() + 1


def pytest_collection_modifyitems(items):
    """The slowest files go first, so that no core is left idle while one of them ends."""
    slow = {item.path for item in items if "installed" in item.fixturenames}
    items.sort(key=lambda item: (item.path not in slow, "codegen" in item.path.parts))


def pytest_collection_finish():
    """What the imports made will last, so sweeping it again and again would only take time."""
    gc.freeze()
    gc.set_threshold(100_000)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_setup(item):
    if item.get_closest_marker("debian") and MISSING:
        pytest.skip("it needs Debian packages")


def pytest_terminal_summary(terminalreporter):
    if "skipped" in terminalreporter.stats and MISSING:
        terminalreporter.write_line(f"To run the skipped tests {debian.advice(MISSING)}")
