import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import nextpage

KERNEL = "from nextpage.compiled import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"
# Root may write anywhere, unless it gives that power up.
AS_A_USER = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []


@pytest.fixture
def run(tmp_path):
    """Run a kernel that calls another, and give its value, its hits in the cache, and any warning."""
    package = shutil.copytree(Path(nextpage.__file__).parent, tmp_path / "nextpage")
    (package / "outer.py").write_text(
        KERNEL.format(imports="from nextpage.inner import inner", name="outer", value="inner()")
    )

    def run(value):
        (package / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=value))
        script = "from nextpage.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        command = [*AS_A_USER, sys.executable, "-B", "-c", script]
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        said = subprocess.check_output(command, cwd=tmp_path, env=environment, stderr=subprocess.STDOUT)
        return said.decode().strip()

    return run


def test_the_cache_notices_a_change_in_a_kernel_called_from_another_file(run):
    assert [run(value) for value in (1, 1, 2)] == ["1 0", "1 1", "2 0"]


def test_a_cache_that_cannot_be_written_is_still_read(run, tmp_path):
    run(1)
    for folder in (tmp_path / "cache").glob("**/"):
        folder.chmod(0o555)
    assert run(1) == "1 1"
    warning, result = run(2).splitlines()
    assert ("XDG_CACHE_HOME" in warning, result) == (True, "2 0")
