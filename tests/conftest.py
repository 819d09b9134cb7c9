import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=60, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture
def cli(tmp_path):
    """Run the real command in a scratch folder, and check its exit code and that it shows no traceback."""

    def run(*arguments, code=0, **options):
        command = [sys.executable, "-m", "nextpage", *map(str, arguments)]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, **options)
        assert "Traceback" not in done.stderr, done.stderr
        assert done.returncode == code, done.stderr
        return done

    return run


@pytest.fixture(scope="session")
def program():
    """Find a program that a test drives. Without it the test is skipped, or fails in CI."""

    def find(name):
        if path := shutil.which(name, path=os.environ["PATH"] + os.pathsep + "/usr/sbin"):
            return path
        return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")

    return find
