import pytest
from toys import spy_on

from paceline.ppo.torch.learner import TorchLearner


@pytest.fixture
def batches(monkeypatch):
    return spy_on(monkeypatch, TorchLearner)
