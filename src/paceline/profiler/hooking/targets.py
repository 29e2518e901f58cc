"""The methods that get hooks. They are named by strings, so that none has to be imported."""

import functools

from paceline.profiler.hooking import hooks

MethodHooks = dict[str, hooks.Hook]
"""The hook for each method of a class, by the method's name."""

_ENV: MethodHooks = {"step": hooks.single_step, "reset": hooks.reset, "render": hooks.render}
_VECTOR_ENV: MethodHooks = {**_ENV, "step": hooks.vector_step, "step_wait": hooks.vector_step}
_TORCHRL_ENV: MethodHooks = {
    "reset": hooks.reset,
    "step": hooks.torchrl_step,
    "step_and_maybe_reset": hooks.torchrl_step,
    "_step": hooks.torchrl_step,  # A batch or a transform calls this on the environments inside it.
}
_TURN_BASED_ENV: MethodHooks = {
    **_ENV,
    "step": hooks.turn_based_step,
    "last": hooks.observation,
    "observe": hooks.observation,
}

BASE_CLASSES: dict[str, dict[str, MethodHooks]] = {
    "gymnasium.core": {"Env": _ENV},
    "gymnasium.vector.vector_env": {"VectorEnv": _VECTOR_ENV},
    "gym.core": {"Env": _ENV},
    "gym.vector.vector_env": {"VectorEnv": _VECTOR_ENV},
    "pettingzoo.utils.env": {
        "AECEnv": _TURN_BASED_ENV,
        "ParallelEnv": {**_ENV, "step": hooks.parallel_step},
    },
    "dm_env": {"Environment": _ENV},
    "dm_control.mujoco.engine": {"Physics": {"render": hooks.render}},
    "stable_baselines3.common.vec_env.base_vec_env": {"VecEnv": _VECTOR_ENV},
    "stable_baselines3.common.base_class": {"BaseAlgorithm": {"train": hooks.update}},
    "torchrl.envs.common": {"EnvBase": _TORCHRL_ENV},
}
"""By module and name, the classes that are hooked with all their present and future subclasses."""

SINGLE_CLASSES: dict[str, dict[str, MethodHooks]] = {
    "paceline.algorithms.ppo.fused.learner": {"FusedLearner": {"update": hooks.update}},
    "paceline.algorithms.ppo.torch.learner": {"TorchLearner": {"update": hooks.update}},
    "paceline.training.off_policy.learner": {"Learner": {"update": hooks.update}},
    "paceline.training.evaluation.periodic": {
        "PeriodicTasks": {"_evaluate": functools.partial(hooks.evaluation, has_own_span=True)}
    },
    "multiprocessing.connection": {"Connection": {"recv": hooks.wait, "recv_bytes": hooks.wait}},
    "multiprocessing.process": {"BaseProcess": {"join": hooks.wait}},
    "multiprocessing.queues": {"Queue": {"get": hooks.wait}, "SimpleQueue": {"get": hooks.wait}},
    "multiprocessing.synchronize": {"Condition": {"wait": hooks.wait}},
    "selectors": {"PollSelector": {"select": hooks.wait}, "SelectSelector": {"select": hooks.wait}},
    "subprocess": {"Popen": {"wait": hooks.wait, "communicate": hooks.wait}},
    "threading": {
        "Thread": {"join": hooks.wait, "_delete": hooks.thread_end},
        "Condition": {"wait": hooks.wait},
    },
}
"""By module and name, the classes that are hooked without their subclasses."""

FUNCTIONS: dict[str, MethodHooks] = {
    "stable_baselines3.common.evaluation": {"evaluate_policy": hooks.evaluation},
    "sb3_contrib.common.maskable.evaluation": {"evaluate_policy": hooks.evaluation},
    "paceline.training.evaluation.playing": {"evaluate": hooks.evaluation},
}
"""By module and name, the functions that are hooked, also in modules that have imported them."""

FORWARDING_GYM_METHODS = {"Wrapper.step", "OrderEnforcing.step", "PassiveEnvChecker.step"}
"""Methods of Gymnasium and Gym that are left alone: they take less time than a hook would."""

CLOUDPICKLE_MODULES = (
    "cloudpickle.cloudpickle",
    "ray.cloudpickle.cloudpickle",
    "joblib.externals.cloudpickle.cloudpickle",
)
OPTIMIZER_MODULE = "torch.optim.optimizer"

MODULES = (*BASE_CLASSES, *SINGLE_CLASSES, *FUNCTIONS, *CLOUDPICKLE_MODULES, OPTIMIZER_MODULE)
