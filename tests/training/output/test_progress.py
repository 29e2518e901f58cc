"""What a run says about where its time went."""

from toys import Slow, quick

from paceline import span


def test_the_timing_account_adds_up_and_counts_exactly():
    class Spanned(Slow):
        @span("physics")
        def step(self, action):
            return super().step(action)

    account = quick(lambda: Spanned(0.002, 0.004), n_envs=2).learn(128, progress=False).profile
    phases = account.phases
    spans = account.spans
    counts = {"env_step": 128, "env_reset": 24, "policy": 64, "update": 2}
    assert {name: phases[name].count for name in counts} == counts
    assert spans["physics"].count == 128
    assert spans["minibatch"].count == 8
    assert len(account.minibatches.means_s) == 8
    assert phases["env_step"].total_s >= spans["physics"].total_s >= 128 * 0.002
    assert phases["env_reset"].total_s >= 24 * 0.004
    assert phases["update"].total_s > spans["minibatch"].total_s
    assert account.steps_per_s == 128 / (account.wall_s - phases["setup"].total_s)
    assert [moment.steps for moment in account.timeline] == [64, 128]
