"""No algorithm loses a run, misreports one, or holds on to memory. Agents can be copied."""

import copy
import gc
import json
import os
import pickle
import shutil
import signal
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from every_algorithm import ROWS
from gymnasium import spaces
from gymnasium.vector import SyncVectorEnv
from off_policy import actions_for
from toys import Counter, Faulty, Sampled, bits, rows_in, train

from paceline import load
from paceline.base.errors import InputError, StorageError
from paceline.report import compare, report
from paceline.training.evaluation import evaluator


def status_of(folder):
    data = report(folder).to_dict()
    return data["state"], data["cause"]


@pytest.mark.parametrize(("code", "state"), [(None, "stopped"), (0, "stopped"), (3, "failed")])
def test_a_run_that_an_environment_exits_is_not_finished(make, toy, code, state):
    env = toy(Faulty)(lambda _: sys.exit(code), at=ROWS + 5)
    with pytest.raises(SystemExit):
        train(make(env), 10 * ROWS, out="run")
    assert status_of("run")[0] == state
    assert "exit" in status_of("run")[1].lower()
    # A smaller budget that is already reached does not make the run a finished one.
    train(make(env), ROWS, out="run", resume=True)
    assert status_of("run")[0] == state
    train(make(env), 10 * ROWS, out="run", resume=True)
    assert status_of("run") == ("finished", None)


def test_every_form_of_report_names_the_state_and_the_cause(make, toy, cli):
    with pytest.raises(ZeroDivisionError):
        train(make(toy(Faulty)(lambda _: 1 / 0, at=ROWS + 5)), 10 * ROWS, out="run")
    code, text, _ = cli("report", "run")
    assert code == 0
    report("run").trace("trace.json")
    forms = [text, Path("trace.json").read_text(), report("run")._repr_html_()]
    forms += [str(report("run/profile.json")), str(compare("run", "run"))]
    forms += [cli("report", "run", "--json")[1], json.dumps(compare("run", "run").to_dict())]
    for form in forms:
        assert "failed" in form
        assert "ZeroDivisionError" in form


@pytest.mark.parametrize("intervals_before", [2, 4], ids=["middle", "last"])
def test_an_evaluation_that_a_signal_cuts_off_is_repeated(make, toy, monkeypatch, intervals_before):
    settings = {"eval_every": 2 * ROWS, "save_every": 2 * ROWS, "eval_episodes": 1}
    env = toy(Counter)
    agent = make(env, **settings)
    evaluate = evaluator.evaluate

    def terminate_in_time(*arguments, **options):
        if agent.steps == intervals_before * ROWS:
            os.kill(os.getpid(), signal.SIGTERM)
        return evaluate(*arguments, **options)

    with monkeypatch.context() as patch:
        patch.setattr(evaluator, "evaluate", terminate_in_time)
        with pytest.raises(KeyboardInterrupt):
            train(agent, 4 * ROWS, out="run")
    Path("run/best.safetensors").unlink(missing_ok=True)
    Path("run/policies/.policy-1.safetensors.0123abcd.tmp").touch()
    train(make(env, **settings), None, out="run", resume=True)
    evaluated = {row["steps"] // ROWS: "eval_mean_return" in row for row in rows_in("run")}
    assert evaluated == {1: False, 2: True, 3: False, 4: True}
    assert len(rows_in("run")) == 4
    assert load("run/best.safetensors").steps
    numbered = {path.name for path in Path("run/policies").iterdir()}
    assert numbered == {f"policy-{steps}.safetensors" for steps in (2 * ROWS, 4 * ROWS)}
    assert status_of("run") == ("finished", None)


def test_a_signal_just_after_an_iteration_does_not_lose_its_numbered_policy(make, toy, monkeypatch):
    monkeypatch.setattr(
        "paceline.training.run.mark_timeline", lambda _: os.kill(os.getpid(), signal.SIGTERM)
    )
    with pytest.raises(KeyboardInterrupt):
        train(make(toy(Counter), save_every=ROWS), 4 * ROWS, out="run")
    assert load(f"run/policies/policy-{ROWS}.safetensors").steps == load("run").steps == ROWS


def test_a_run_whose_folder_is_replaced_stops_and_leaves_the_new_one_alone(make, toy):
    contents = {}

    def files():
        return {path: path.read_bytes() for path in Path("run").rglob("*") if path.is_file()}

    def replace_the_folder(*_):
        shutil.rmtree("run")
        train(make(toy(Counter), seed=2), 3 * ROWS, out="run")
        contents.update(files())

    agent = make(toy(Counter), save_every=ROWS)
    with pytest.raises(StorageError, match="was deleted or moved"):
        agent.learn(9 * ROWS, out="run", callback=replace_the_folder, progress=False)
    assert files() == contents


WIDE = spaces.Box(-1, 1, (3000,), np.float32)
NESTED = spaces.Dict(a=WIDE, b=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]))


@pytest.mark.parametrize("space", [WIDE, NESTED], ids=["box", "nested"])
@pytest.mark.parametrize("is_vector", [False, True], ids=["evaluating", "vector"])
def test_memory_is_flat_without_the_cycle_collector(make, algorithm, space, is_vector):
    def env():
        return Sampled(space, actions_for(algorithm))

    if is_vector:
        agent = make(SyncVectorEnv([env, env]))
    else:
        agent = make(env, eval_every=ROWS, eval_episodes=1, max_episode_steps=5)
    interval = ROWS * agent.settings["n_envs"]
    train(agent, interval)
    traced = []
    gc.disable()
    tracemalloc.start()
    try:
        agent.learn(
            12 * interval,
            progress=False,
            callback=lambda *_: traced.append(tracemalloc.get_traced_memory()[0]),
        )
    finally:
        tracemalloc.stop()
        gc.enable()
    one_rollout = 4 * 3000 * interval
    assert traced[-1] - traced[3] < one_rollout


COPIERS = [copy.copy, copy.deepcopy, lambda agent: pickle.loads(pickle.dumps(agent))]


@pytest.mark.parametrize("copier", COPIERS, ids=["copy", "deepcopy", "pickle"])
def test_a_copy_trains_on_as_the_original_does_and_apart_from_it(make, toy, copier):
    env = toy(Counter)
    agent = make(lambda: env())
    train(agent, 3 * ROWS)
    agent.name = "champion"
    twin = copier(agent)
    assert (type(twin), twin.name, twin.settings) == (type(agent), "champion", agent.settings)
    assert not twin._session.is_open
    before = bits(agent)
    train(twin, 2 * ROWS)
    assert (bits(agent), agent.steps) == (before, 3 * ROWS)
    agent.close()
    train(agent, 2 * ROWS)
    assert bits(twin) == bits(agent) != before


@pytest.mark.parametrize("copier", COPIERS, ids=["copy", "deepcopy", "pickle"])
def test_a_copy_made_in_a_callback_acts_and_has_no_instance_of_an_environment(make, toy, copier):
    env = toy(Counter)()
    agent = make(env, eval_env=toy(Counter)())
    env.unpicklable = (each for each in ())
    twins = []
    agent.learn(ROWS, progress=False, callback=lambda agent, _: twins.append(copier(agent)))
    observation, _ = env.reset()
    assert np.array_equal(twins[0].predict(observation)[0], agent.predict(observation)[0])
    twins[0].save("twin.safetensors")
    assert bits(load("twin.safetensors")) == bits(agent)
    with pytest.raises(InputError, match="copied from an agent"):
        train(twins[0], ROWS)


def test_an_agent_whose_environment_holds_it_can_be_pickled(make, toy):
    env, opponents = toy(Counter), []
    agent = make(lambda: (opponents, env())[1])
    opponents.append(agent)
    assert bits(pickle.loads(pickle.dumps(agent))) == bits(agent)


def test_saving_under_the_name_of_a_zip_warns_and_saves(make, toy):
    agent = make(toy(Counter))
    with pytest.warns(UserWarning, match="no SB3 zip"):
        agent.save("m.zip")
    assert bits(load("m.zip")) == bits(agent)


def test_a_run_outlives_its_lock_file_and_says_if_a_callback_stopped_it(make, toy):
    def clean_up(agent, _):
        Path("run/.lock").unlink(missing_ok=True)
        return agent.steps < 2 * ROWS

    make(toy(Counter)).learn(4 * ROWS, out="run", callback=clean_up, progress=False)
    assert status_of("run") == ("finished", None)
    assert f"stopped early, at {2 * ROWS} of its {4 * ROWS} steps" in str(report("run"))
