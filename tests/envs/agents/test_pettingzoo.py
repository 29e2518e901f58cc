"""PettingZoo's own examples train, and an environment that breaks its API is told how."""

import numpy as np
import pytest
from games import Scripted, Signals, Turns
from gymnasium import spaces
from pettingzoo.utils import OrderEnforcingWrapper
from toys import quick, state_of, train

import paceline
from paceline import PPO
from paceline.base.errors import InputError, NonFiniteError

EXAMPLES = [
    "generated_agents_env_v0:env",
    "generated_agents_env_cust_agentid_v0:env",
    "generated_agents_env_action_mask_info_v0:env",
    "generated_agents_env_action_mask_obs_v0:env",
    "generated_agents_parallel_v0:parallel_env",
    "generated_agents_parallel_v0:env",
    "generated_agents_parallel_cust_agentid_v0:parallel_env",
]
SCRIPT = [{"a_0": (0, "act"), "a_1": (0, "act")}] * 3 + [{"a_0": (0, "end"), "a_1": (0, "end")}]


@pytest.mark.extras  # In PettingZoo 1.24, one of them fails inside TerminateIllegalWrapper.
@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
@pytest.mark.filterwarnings("ignore:Agents of the kind")
def test_the_generated_agents_train_resume_and_are_evaluated(example):
    env = f"pettingzoo.test.example_envs.{example}"
    options = {"n_steps": 128, "max_episode_steps": 60}
    first = quick(env, **options)
    train(first, 500, out="run")
    team = quick(env, **options)
    rows = train(team, first.steps + 500, out="run", resume=True)
    trained = [each for each in state_of(team).states.values() if each.trainer_state is not None]
    assert len(trained) > 3
    assert rows[-1]["episodes"] > 5
    assert PPO.load("run").evaluate(1).mean_length > 0


class Spoiled(Scripted):
    """Passes the result of its second step through `spoil`."""

    def __init__(self, spoil):
        super().__init__(SCRIPT)
        self.spoil = spoil

    def step(self, actions):
        result = super().step(actions)
        return self.spoil(result) if self.t == 2 else result


def with_entry(position, value):
    def spoil(result):
        result[position]["a_1"] = value
        return result

    return spoil


def without_observation(result):
    del result[0]["a_1"]
    return result


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (without_observation, "'a_1' is in `agents`, but has no observation.*leave it out of"),
        (with_entry(0, None), "'a_1' is in `agents`, but has no observation"),
        (with_entry(0, np.zeros(3)), r"'a_1', observation has shape \(3,\), but its space"),
        (with_entry(0, np.array([0, np.nan])), r"'a_1', observation\[1\] is nan"),
        (with_entry(1, np.inf), "'a_1', the reward is inf"),
        (with_entry(1, "ten"), "'a_1', the reward is 'ten', but one value"),
        (with_entry(2, np.ones(2)), "'a_1' needs one flag"),
        (with_entry(4, {"action_mask": [1, 1, 1]}), "'a_1', the action mask is"),
        (with_entry(4, 7), "'a_1', info is 7, but must be a dict"),
        (lambda result: result[:4], "step returned 4 values, but 5 values were expected"),
        (lambda result: (result[0], 1.0, *result[2:]), "reward is 1.0, but must be a dict"),
    ],
)
@pytest.mark.parametrize("is_evaluation", [False, True])
def test_a_malformed_step_names_the_agent_and_the_step(spoil, message, is_evaluation):
    team = quick(Spoiled(spoil))
    with pytest.raises((InputError, NonFiniteError), match=f"step 2: .*{message}"):
        team.evaluate(1) if is_evaluation else train(team, 64)


def test_an_error_in_the_users_step_keeps_its_type_and_says_where():
    with pytest.raises(ZeroDivisionError) as caught:
        train(quick(Spoiled(lambda _: 1 / 0)), 64)
    assert caught.value.__notes__ == ["In Spoiled (environment 0), step 2"]


def test_a_turn_without_an_observation_is_refused():
    env = Turns()
    env.observe = lambda agent: None
    with pytest.raises(InputError, match=r"first reset: the agent 'player_0' .* no observation"):
        train(quick(env), 8)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        (None, "The agent 'a_1': It has no observation space"),
        (spaces.Box(0, 1, (0,)), "observation space of the agent 'a_1' is empty"),
        (spaces.Text(5), "The agent 'a_1': The space of observation is Text"),
    ],
)
def test_an_agent_with_nothing_to_observe_is_refused(space, message):
    class Blind(Scripted):
        def observation_space(self, agent):
            return space if agent == "a_1" else super().observation_space(agent)

    with pytest.raises(InputError, match=message):
        quick(Blind(SCRIPT))


def test_a_central_critic_needs_a_state():
    with pytest.raises(InputError, match=r"central_critic needs the environment's state\(\)"):
        quick(Turns, central_critic=True)
    env = Turns()
    env.state = {"of": "its own"}
    with pytest.raises(InputError, match=r"central_critic needs the environment's state\(\)"):
        quick(OrderEnforcingWrapper(env), central_critic=True)


def test_masks_that_never_allow_anything_are_an_error_and_no_hang():
    class Blocked(Turns):
        def reset(self, seed=None, options=None):
            super().reset()
            self.infos = {agent: {"action_mask": [0, 0]} for agent in self.agents}

    with pytest.raises(InputError, match="no agent has had a legal action for 10,000 steps"):
        train(quick(Blocked, n_steps=4096), 8)


def test_an_episode_that_is_over_at_its_reset_counts():
    class Dealt(Turns):
        resets = 0

        def reset(self, seed=None, options=None):
            super().reset()
            self.resets += 1
            if self.resets % 3:
                self.terminations = dict.fromkeys(self.agents, True)
                self._cumulative_rewards = dict.fromkeys(self.agents, 7)

    team = quick(Dealt)
    assert train(team, 5)[0]["episodes"] == 10
    assert team.evaluate(4).returns == (7, 7, 82.5, 7)


@pytest.mark.extras
@pytest.mark.slow
def test_pettingzoos_own_names_work_and_typos_are_explained():
    team = quick("classic/rps-v2", env_kwargs={"max_cycles": 3})
    assert train(team, 64)[0]["mean_length"] == 3
    assert PPO("mpe2.simple_spread_v4:parallel_env").settings["gamma"] == 0.9
    with pytest.raises(InputError, match="it has no argument 'NN'"):
        quick("mpe2.simple_spread_v4:parallel_env", env_kwargs={"NN": 3})
    with pytest.raises(InputError, match=r"mpe2\.simple_spread_v4:parallel_env, or"):
        quick("mpe2.simple_spread_v4")
    with pytest.raises(InputError, match="FlattenObservation wraps Gymnasium's environments"):
        quick(Turns, wrappers="gymnasium.wrappers:FlattenObservation")


def test_an_ended_agent_that_keeps_its_turn_is_an_error_and_no_hang():
    class Stuck(Turns):
        def step(self, action):
            self.terminations["player_0"] = True

    with pytest.raises(InputError, match="'player_0' has ended, but keeps its turn"):
        train(quick(Stuck), 8)


@pytest.mark.parametrize("algorithm", ["SAC", "TD3", "DQN"])
def test_the_other_algorithms_point_to_ppo(algorithm):
    with pytest.raises(InputError, match=f"many agents, which {algorithm} cannot train. Only PPO"):
        getattr(paceline, algorithm)(Signals)


def test_what_takes_one_agent_says_so():
    with pytest.raises(InputError, match=r"Signals is a PettingZoo environment.*PPO trains it"):
        paceline.make(Signals)
    with pytest.raises(InputError, match="frame_stack are for environments of one agent"):
        quick(Signals, frame_stack=2)


def test_wrappers_and_methods_reach_each_environment():
    team = quick(Turns, n_envs=2, wrappers="pettingzoo.utils:OrderEnforcingWrapper")
    train(team, 6)
    assert [each.tolist() for each in team.env_method("observe", "player_1")] == [[1, 3]] * 2
    with pytest.raises(InputError, match=r"has no method 'obsrve'. Did you mean 'observe'"):
        team.env_method("obsrve")
