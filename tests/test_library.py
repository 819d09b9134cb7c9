import pytest

import nextpage


@pytest.mark.parametrize(
    ("name", "more"),
    [("learn", []), ("evaluate", []), ("paths", []), ("rules", []), ("write_report", ["report.html"])],
)
def test_a_logs_name_in_the_place_of_sessions_points_to_read(name, more):
    with pytest.raises(nextpage.NextpageError, match=r"not a str: use nextpage\.read"):
        getattr(nextpage, name)("access.log", *more)
