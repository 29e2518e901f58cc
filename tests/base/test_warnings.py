import pytest

from paceline import PPO


def test_a_warning_points_at_the_users_line_however_deep_it_was_raised():
    with pytest.warns(UserWarning, match="batch_size|save_every|log_info") as caught:
        PPO("CartPole-v1", n_steps=8, save_every=8, log_info="absent").learn(8, progress=False)
    assert [each.filename for each in caught] == [__file__] * 3
