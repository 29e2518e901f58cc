from pathlib import Path

from paceline.report import report

SAMPLES = Path(__file__).parents[1] / "samples"


def test_a_profile_of_format_1_opens_whole():
    result = report(SAMPLES / "v1/profile").to_dict()
    assert (result["steps"], result["spans"]["physics"]["count"]) == (200, 200)
    assert result["findings"][0]["id"] == "slow-env"
    assert result["phases"]["env_step"]["lines"][0]["file"] == "train.py"
    assert result["lanes"][0]["off_cpu_s"] > 0.3
