import numpy as np
import pytest
from toys import Faulty, replacing
from vector_envs import dummy_vec_env

from paceline import make


@pytest.mark.slow
def test_infos_may_hold_arrays_of_different_lengths():
    def with_hits(n):
        return Faulty(replacing(4, {"hits": np.ones(n), "n": n}), at=1)

    env = make(dummy_vec_env([lambda: with_hits(2), lambda: with_hits(3)]))
    env.reset()
    *_, info = env.step(np.zeros(2, int))
    assert [len(hits) for hits in info["hits"]] == [2, 3]
    assert info["n"].tolist() == [2, 3]
    assert info["_n"].all()
