import pytest

from nextpage.logs.batch import Batch
from nextpage.logs.layout import Layout
from nextpage.logs.reader import batches


@pytest.fixture
def parse(tmp_path):
    """Read some text, or several as files of their own, and check that the counts add up."""

    def run(*texts, **layout):
        paths = [tmp_path / f"{number}.log" for number in range(len(texts))]
        for path, text in zip(paths, texts, strict=True):
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        batch = Batch.join(list(batches(paths, Layout(**layout))))
        assert batch.tally.lines == len(batch.requests) + batch.tally.skipped.total()
        return batch

    return run
