"""Train rejax's PPO on gymnax's CartPole, in a Python that has them. Compiling is not timed."""

import json
import os
import resource
import sys
import time

if "REJAX_CORES" in os.environ:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(os.environ["REJAX_CORES"])])

import jax
from rejax import PPO

work = json.loads(sys.argv[1])
algorithm = PPO.create(
    env="CartPole-v1",
    agent_kwargs={"hidden_layer_sizes": tuple(work["net_arch"]), "activation": "tanh"},
    total_timesteps=work["steps"],
    eval_freq=work["steps"],
    skip_initial_evaluation=True,
    num_envs=work["n_envs"],
    num_steps=work["n_steps"],
    num_minibatches=work["n_envs"] * work["n_steps"] // work["batch_size"],
    num_epochs=work["n_epochs"],
    learning_rate=3e-4,
    max_grad_norm=0.5,
    ent_coef=0.0,
)
untimed = algorithm.replace(eval_callback=lambda *_: ())
key = jax.random.PRNGKey(work["seed"])
train = jax.jit(untimed.train).lower(key).compile()
start = time.perf_counter()
state, _ = jax.block_until_ready(train(key))
rate = work["steps"] / (time.perf_counter() - start)
_, returns = algorithm.eval_callback(algorithm, state, key)
peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
print(json.dumps({"rate": rate, "return": float(returns.mean()), "peak_mb": peak_mb}))
