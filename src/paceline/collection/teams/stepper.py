"""Step multi-agent environments, and follow each agent's own trajectory through them."""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from paceline.base.errors import NonFiniteError, short_repr
from paceline.collection.teams.entries import malformed, of_agent, reward_of, store_mask
from paceline.collection.teams.protocols import (
    CONTINUES,
    MEETS_TIME_LIMIT,
    TERMINATES,
    AgentEpisode,
    Team,
)
from paceline.collection.teams.table import ENV_SHIFT, NO_SLOT, Act, LiveAgent, MaskReader, Table
from paceline.envs.agents.batch import AgentBatch
from paceline.envs.agents.grouping import GroupKey
from paceline.envs.agents.interface import AgentEnv, AgentId, Entry
from paceline.envs.errors import CONVERSION_ERRORS, MalformedResultError
from paceline.envs.results import add_location_to_errors
from paceline.envs.spaces.plan import MASK_KEY
from paceline.envs.spaces.writers import explain_mismatch
from paceline.envs.stepping.infos import InfoSums, read_success
from paceline.envs.stepping.transitions import (
    PHASES_OF_A_STEP,
    RUNNING,
    TERMINATED,
    TRUNCATED,
    ProgressCallback,
)
from paceline.timing.account import Phase
from paceline.timing.recording.laps import charge_readings
from paceline.timing.recording.recorder import Recorder

_MAX_IDLE = 10_000
"""How many steps or resets in a row may pass without a decision."""


class _EnvInPlay:
    """One environment, and the agents that are in its episode."""

    def __init__(self, env: AgentEnv, position: int, index: int) -> None:
        self.env = env
        self.position = position
        self.index = index
        """The environment's number within the run."""
        self.agents: dict[AgentId, LiveAgent] = {}
        self.acting: list[LiveAgent] = []
        """The agents whose actions the next step needs."""
        self.n_episodes = 0
        self.next_trajectory = index << ENV_SHIFT
        self.state: Any = None
        """The environment's state since its last step, once an agent has needed it."""
        self.has_fixed_spaces = env.possible_agents() is not None
        self.tables: dict[AgentId, tuple[Table, MaskReader]] = {}
        """Where each agent belongs. It is kept only if agents' spaces cannot change."""


class TeamStepper:
    """Begins new episodes in the batch. Each environment is then reset when its episode is over."""

    def __init__(self, batch: AgentBatch, team: Team, seeds: Sequence[int]) -> None:
        self.team = team
        self.tables: dict[GroupKey, Table] = {}
        self._finished: list[AgentEpisode] = []
        self._batch = batch
        self._envs = [_EnvInPlay(env, i, batch.indices[i]) for i, env in enumerate(batch.envs)]
        self._envs_to_start = self._envs[1:] if batch.envs[0].has_behaviors else []
        """Those that step in their own processes, while the first is being waited for."""
        self._waiting: list[Table] = []
        """The tables that have waiting agents."""
        self._steps = 0
        self._row = 0
        self._idle_rows = 0
        self._current = self._envs[0]
        with add_location_to_errors(self._location):
            for running, seed in zip(self._envs, seeds, strict=True):
                self._current = running
                self._reset(running, seed)

    @property
    def n_episodes(self) -> int:
        """The number of the environments' episodes that have ended."""
        return sum(running.n_episodes for running in self._envs)

    @property
    def n_waiting(self) -> int:
        """The number of decisions that the next step will hold."""
        return sum(len(table.waiting) for table in self._waiting)

    def run(
        self,
        rows: int,
        bind: Callable[[Table], Act],
        recorder: Recorder,
        on_progress: ProgressCallback,
        sums: Sequence[InfoSums] = (),
        stops_at_reset: bool = False,
    ) -> NDArray[np.int64]:
        """Step each environment `rows` times, and return the number of decisions in each step.

        Args:
            bind: Makes the function that acts for a table, in this run.
            sums: Each environment's sums, to which every agent's `info` is added.
            stops_at_reset: End the run after a step in which an environment was reset.
        """
        for table in self.tables.values():
            table.act = None
        # The clock is read when each of these phases ends. One that did not take place keeps a 0.
        phases: list[Phase] = ["policy", *PHASES_OF_A_STEP * len(self._envs)]
        readings = np.zeros((rows, len(phases)))
        flat_readings: Any = readings.ravel().data
        clock = recorder.clock
        decisions: list[int] = []
        reading = n_decisions = 0
        episodes_before = self.n_episodes
        next_progress_at = on_progress(0)
        with contextlib.ExitStack() as stack:
            stack.callback(charge_readings, recorder, readings, phases)
            stack.enter_context(add_location_to_errors(self._location))
            for row in range(rows):
                self._row = row
                decisions.append(self._decide(bind))
                n_decisions += decisions[-1]
                self._steps += 1
                flat_readings[reading] = clock()
                reading += 1
                for running in self._envs_to_start:
                    running.env.start_step({each.id: each.action for each in running.acting})
                for running in self._envs:
                    self._current = running
                    entries = running.env.step({each.id: each.action for each in running.acting})
                    self._take(running, entries)
                    if sums:
                        for entry in entries:
                            sums[running.position].add(entry[4])
                    now = flat_readings[reading] = clock()
                    if running.env.is_over:
                        self._end_all(running, entries)
                        self._reset(running, None)
                        now = flat_readings[reading + 1] = clock()
                    if now >= next_progress_at:
                        next_progress_at = on_progress(n_decisions)
                        flat_readings[reading + 2] = clock()
                    reading += 3
                if stops_at_reset and self.n_episodes > episodes_before:
                    break
            for table in self._waiting:  # Samples will bootstrap from these observations.
                for agent in table.waiting:
                    self._require_finite(agent, agent.slot)
        return np.array(decisions, np.int64)

    def take_episodes(self) -> list[AgentEpisode]:
        """Return the agents' episodes that have ended since the last call."""
        finished = self._finished
        self._finished = []
        return finished

    def _location(self) -> str:
        return self._batch.location(self._current.position, self._steps)

    def _decide(self, bind: Callable[[Table], Act]) -> int:
        """Give each waiting agent its action, and return their number."""
        count = 0
        for table in self._waiting:
            if table.act is None:
                table.act = bind(table)
            failed = table.act()
            if failed is not None:
                self._require_finite(failed, failed.slot)
                raise self._non_finite(
                    failed,
                    "the policy's action is not finite. Lower learning_rate, or set normalize_obs "
                    "if the observations are huge",
                )
            count += len(table.waiting)
            table.waiting.clear()
        self._waiting.clear()
        self._idle_rows = 0 if count else self._idle_rows + 1
        if self._idle_rows > _MAX_IDLE:
            raise MalformedResultError(
                f"no agent has had a legal action for {_MAX_IDLE:,} steps. An action mask needs a "
                "1 for each legal option"
            )
        return count

    def _take(self, running: _EnvInPlay, entries: list[Entry]) -> None:
        """Record what a step or a reset says of each agent."""
        running.acting.clear()
        running.state = None
        for agent_id, observation, reward, outcome, info in entries:
            if type(reward) is not float:
                reward = reward_of(agent_id, reward)
            if type(info) is not dict and not isinstance(info, Mapping):
                raise malformed(agent_id, f"info is {short_repr(info)}, but must be a dict")
            decides = outcome == RUNNING and observation is not None
            agent = running.agents.get(agent_id)
            if agent is None:
                if not (decides or reward):
                    continue
                agent = self._join(running, agent_id)
            if not math.isfinite(reward):
                raise self._non_finite(agent, f"the reward is {reward}")
            agent.reward += reward
            agent.total_reward += reward
            if decides:
                self._ask_for_decision(running, agent, observation, info)
            elif outcome != RUNNING:
                self._end_episode(running, agent, observation, outcome, info)

    def _join(self, running: _EnvInPlay, agent_id: AgentId) -> LiveAgent:
        found = running.tables.get(agent_id)
        if found is None:
            found = self._find_table(running.env, agent_id)
            if running.has_fixed_spaces:
                running.tables[agent_id] = found
        agent = LiveAgent(agent_id, running.position, running.next_trajectory, *found)
        running.next_trajectory += 1
        running.agents[agent_id] = agent.table.agents[agent.trajectory] = agent
        return agent

    def _find_table(self, env: AgentEnv, agent_id: AgentId) -> tuple[Table, MaskReader]:
        state = self._batch.info.spaces.state
        spaces = msgspec.structs.replace(env.spaces_of(agent_id), state=state)
        grouping = self.team.grouping
        key = grouping.key_of(str(agent_id), spaces)
        if key not in self.tables:
            policy = self.team.policies.get(key) or self.team.policy_for_newcomer(key, spaces)
            reads_state = state is not None and key.label not in grouping.fixed
            self.tables[key] = Table(key, spaces, policy, reads_state)
        table = self.tables[key]
        return table, table.plan.actions.mask_reader(spaces.action)

    def _ask_for_decision(
        self, running: _EnvInPlay, agent: LiveAgent, observation: Any, info: Mapping[str, Any]
    ) -> None:
        table = agent.table
        slot = self._store(running, agent, observation)
        running.acting.append(agent)
        is_masked = table.plan.mask_columns is not None or MASK_KEY in info
        if is_masked and not store_mask(agent, slot, info):
            # It is not this agent's turn. The environment still expects an action, and ignores it.
            table.drop_last_slot()
            table.env_action[:] = 0
            agent.action = table.read_action()
            return
        if agent.slot != NO_SLOT:
            table.add_sample(agent, slot, CONTINUES)
        agent.slot = slot
        agent.step = self._steps
        agent.reward = 0.0
        agent.length += 1
        if not table.waiting:
            self._waiting.append(table)
        table.waiting.append(agent)

    def _store(self, running: _EnvInPlay, agent: LiveAgent, observation: Any) -> int:
        """Put an observation, and for a central critic the state, in a new slot."""
        table = agent.table
        slot = table.new_slot(agent)
        try:
            table.write(slot, observation)
        except CONVERSION_ERRORS as error:
            problem = explain_mismatch(table.plan.spaces.observation, observation, "observation")
            raise malformed(agent.id, problem or error) from None
        if table.reads_state:
            if running.state is None:
                running.state = running.env.state()
            try:
                table.write_state(slot, running.state)
            except CONVERSION_ERRORS as error:
                assert table.plan.spaces.state is not None
                problem = explain_mismatch(table.plan.spaces.state, running.state, "state()")
                raise MalformedResultError(problem or error) from None
        return slot

    def _end_episode(
        self, running: _EnvInPlay, agent: LiveAgent, observation: Any, outcome: int, info: Any
    ) -> None:
        table = agent.table
        if agent.slot != NO_SLOT and outcome == TERMINATED:
            table.add_sample(agent, NO_SLOT, TERMINATES)
        elif agent.slot != NO_SLOT:
            if observation is None:  # Its latest observation has to stand in for the final one.
                slot = table.new_slot(agent)
                for array in table.observed:
                    array[slot] = array[agent.slot]
            else:
                slot = self._store(running, agent, observation)
                self._require_finite(agent, slot)
            table.add_sample(agent, slot, MEETS_TIME_LIMIT)
        del running.agents[agent.id], table.agents[agent.trajectory]
        result = (agent.total_reward, agent.length, read_success(info))
        place = (self._row, running.index, running.n_episodes, agent.trajectory)
        self._finished.append(AgentEpisode(*place, str(agent.id), table.key, *result))

    def _end_all(self, running: _EnvInPlay, last_entries: list[Entry]) -> None:
        """Agents that were sitting out end as the episode did: by a time limit, or for good."""
        if running.agents:
            is_truncated = any(entry[3] == TRUNCATED for entry in last_entries)
            outcome = TRUNCATED if is_truncated else TERMINATED
            for agent in list(running.agents.values()):
                self._end_episode(running, agent, None, outcome, None)
        running.n_episodes += 1

    def _reset(self, running: _EnvInPlay, seed: int | None) -> None:
        """An episode may be over at once, as after the deal in some card games."""
        for attempt in range(_MAX_IDLE):
            entries = running.env.reset(None if attempt else seed)
            self._take(running, entries)
            if not running.env.is_over:
                return
            self._end_all(running, entries)
        raise MalformedResultError(f"every agent had already ended after {_MAX_IDLE:,} resets")

    def _require_finite(self, agent: LiveAgent, slot: int) -> None:
        vector = agent.table.observed.vectors[slot]
        if not np.isfinite(vector).all():
            problem = agent.table.plan.observations.explain_non_finite(vector)
            raise self._non_finite(agent, problem or "state() is not finite")

    def _non_finite(self, agent: LiveAgent, problem: str) -> NonFiniteError:
        location = self._batch.location(agent.env, self._steps)
        return NonFiniteError(f"{location}: {of_agent(agent.id, problem)}.")
