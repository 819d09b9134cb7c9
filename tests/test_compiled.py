import os
import shutil
import subprocess
import sys
from pathlib import Path

import nextpage

KERNEL = "from nextpage.compiled import kernel\n{imports}\n@kernel\ndef {name}():\n    return {value}\n"


def test_the_cache_notices_a_change_in_a_kernel_called_from_another_file(tmp_path):
    package = shutil.copytree(Path(nextpage.__file__).parent, tmp_path / "nextpage")
    (package / "outer.py").write_text(
        KERNEL.format(imports="from nextpage.inner import inner", name="outer", value="inner()")
    )

    def run(value):
        (package / "inner.py").write_text(KERNEL.format(imports="", name="inner", value=value))
        script = "from nextpage.outer import outer; print(outer(), len(outer.stats.cache_hits))"
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        return subprocess.check_output(
            [sys.executable, "-B", "-c", script], cwd=tmp_path, env=environment, text=True
        )

    assert [run(value).strip() for value in (1, 1, 2)] == ["1 0", "1 1", "2 0"]
