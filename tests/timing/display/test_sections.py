import pytest

from paceline.timing.display.sections import duration


@pytest.mark.parametrize(
    ("seconds", "text"),
    [
        (0, "0 s"),
        (8.04e-6, "8.04 us"),
        (0.9999, "1 s"),
        (123.4, "123 s"),
        (3725, "1:02:05"),
        (None, "-"),
    ],
)
def test_a_duration_is_shown_in_a_suitable_unit(seconds, text):
    assert duration(seconds) == text
