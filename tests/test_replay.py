"""The replay memory against a plain list of episodes, and against cases worked by hand."""

import dataclasses
import functools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dopamine_like import backend, state
from dopamine_like.backend import hardware
from dopamine_like.errors import UserError
from dopamine_like.experiment import snapshots
from dopamine_like.interfaces import Spec, Step
from dopamine_like.replay.block import Block
from dopamine_like.replay.memory import ReplayMemory

SPEC = Spec((), "float32", 4)
GAMMA = 0.5
DRAWS = 240


@dataclasses.dataclass
class Event:
    frame: int
    end: str = ""  # "terminal", "timeout", "life", or "cut": abandoned without a word
    reward: int = 0
    action: int = 0

    @property
    def final_frame(self):
        return self.frame + 0.5

    @property
    def discount(self):
        return float(self.end not in ("terminal", "life"))

    @property
    def is_last(self):
        return self.end in ("terminal", "timeout", "cut")


def across(events, name):
    return np.array([getattr(event, name) for event in events])


class Memory:
    """Feeds a replay from lists of events, and lists all that it can give."""

    def __init__(self, num_envs, ring, stack, horizon):
        self.replay = ReplayMemory(SPEC, num_envs, stack, horizon, GAMMA, num_envs * ring, DRAWS)
        self._sample = backend.compile_function(self.replay.sample, reads=self.replay.variables)
        leaves = state.flatten(self.replay.state())
        self._small = {k: v for k, v in leaves.items() if not isinstance(v, state.Chunked)}
        self._empty = snapshots.take(self._small)

    def fill(self, streams, block_length=1):
        # Old frames stay in the tables, which no read may reach.
        snapshots.put_back(self._small, self._empty, "empty")
        first = np.ones(len(streams), bool)
        block = Block.empty(block_length, len(streams), SPEC)
        for time, events in enumerate(zip(*streams, strict=True)):
            column = functools.partial(across, events)
            ended = np.isin(column("end"), ["terminal", "timeout"])
            block.record_action(time % block_length, column("frame"), first, column("action"))
            step = Step(column("reward"), column("discount"), ended, column("final_frame"))
            block.record_step(time % block_length, step)
            first = column("is_last")
            if (time + 1) % block_length == 0:
                self.replay.add(block)
        return self

    def draws(self):
        if self.replay.is_empty:
            return []
        evenly = np.float32((np.arange(DRAWS) + 0.5) / DRAWS)
        batch = self._sample(np.stack([evenly, evenly], axis=1))
        columns = [map(tuple, x.tolist()) if x.ndim > 1 else x.tolist() for x in batch]
        return list(zip(*columns, strict=True))

    def transitions(self):
        return set(self.draws())


memory = functools.cache(Memory)


def oracle(events, ring, stack, horizon):
    episodes = [[]]
    for event in events:
        episodes[-1].append(event)
        if event.end == "timeout":
            episodes[-1].append(Event(event.final_frame, "cut"))
        if event.is_last:
            episodes.append([])
    rows = [(episode, time) for episode in episodes for time in range(len(episode))]
    oldest = max(0, len(rows) - ring + stack - 1)

    def stacked(episode, time):
        return tuple(([0] * stack + [e.frame for e in episode[: time + 1]])[-stack:])

    found = set()
    for episode, time in rows[oldest : max(0, len(rows) - horizon)]:
        steps = [e for e in episode[time : time + horizon] if e.end != "cut"]
        reward, discount = 0, 1
        for event in steps:
            reward += discount * event.reward
            discount *= GAMMA * event.discount
        following = stacked(episode, min(time + horizon, len(episode) - 1))
        if steps:
            found.add((stacked(episode, time), steps[0].action, reward, discount, following))
    return found


ENDS = st.sampled_from(["", "", "", "", "terminal", "timeout", "life", "cut"])
FACTS = st.tuples(ENDS, st.integers(-3, 3), st.integers(0, 3))


@pytest.mark.parametrize(
    ("num_envs", "ring", "stack", "horizon", "block_length"),
    [(1, 8, 4, 1, 1), (2, 9, 1, 3, 2), (3, 12, 3, 2, 4), (2, 6, 2, 2, 7)],
)
@given(data=st.data())
def test_it_gives_each_transition_of_the_oracle_equally_often(
    num_envs, ring, stack, horizon, block_length, data
):
    length = block_length * data.draw(st.integers(1, 3 * ring // block_length))
    streams = [
        [Event(100 * env + time + 1, *data.draw(FACTS)) for time in range(length)]
        for env in range(num_envs)
    ]
    draws = memory(num_envs, ring, stack, horizon).fill(streams, block_length).draws()
    expected = set().union(*(oracle(events, ring, stack, horizon) for events in streams))
    assert set(draws) == expected
    assert all(abs(draws.count(one) - DRAWS / len(expected)) <= 1 for one in expected)


def test_no_stack_crosses_the_write_head():
    found = memory(1, 8, 4, 1).fill([[Event(frame) for frame in range(1, 12)]]).transitions()
    assert {t[0] for t in found} == {(4, 5, 6, 7), (5, 6, 7, 8), (6, 7, 8, 9), (7, 8, 9, 10)}


def test_a_time_limit_bootstraps_from_the_true_last_frame_and_stacks_restart():
    events = [Event(1), Event(2, "timeout"), Event(100), Event(101)]
    assert memory(1, 8, 2, 1).fill([events]).transitions() == {
        ((0, 1), 0, 0, 0.5, (1, 2)),
        ((1, 2), 0, 0, 0.5, (2, 2.5)),
        ((0, 100), 0, 0, 0.5, (100, 101)),
    }


def test_an_episode_has_exactly_one_terminal_transition():
    events = [*(Event(frame) for frame in range(1, 8)), Event(8, "terminal"), Event(100)]
    found = memory(1, 16, 4, 1).fill([events]).transitions()
    assert len(found) == 8
    assert [t[0] for t in found if t[3] == 0] == [(5, 6, 7, 8)]


def test_a_shortened_window_has_a_shorter_discount():
    events = [Event(1, reward=1), Event(2, "timeout", reward=1), Event(100)]
    ((_, _, reward, discount, next_state),) = memory(1, 8, 1, 3).fill([events]).transitions()
    assert next_state == (2.5,)
    assert reward + discount * 8 == 3.5


def test_no_window_reads_past_the_write_head():
    found = memory(1, 8, 1, 3).fill([[Event(t, reward=t) for t in range(1, 12)]]).transitions()
    assert found == {((t,), 0, t + (t + 1) / 2 + (t + 2) / 4, 1 / 8, (t + 3,)) for t in range(4, 9)}


def test_an_abandoned_episode_is_neither_joined_to_the_next_nor_terminal():
    events = [Event(4), Event(5, "cut"), Event(100), Event(101)]
    assert memory(1, 8, 2, 1).fill([events]).transitions() == {
        ((0, 4), 0, 0, 0.5, (4, 5)),
        ((0, 100), 0, 0, 0.5, (100, 101)),
    }


def test_a_lost_life_zeroes_the_discount_and_keeps_the_stack():
    assert memory(1, 8, 2, 1).fill([[Event(1, "life"), Event(2), Event(3)]]).transitions() == {
        ((0, 1), 0, 0, 0, (1, 2)),
        ((1, 2), 0, 0, 0.5, (2, 3)),
    }


def test_a_replay_that_cannot_fit_is_refused_before_it_is_allocated(monkeypatch):
    monkeypatch.setattr(hardware, "available_memory", lambda: 4 * 10**9)
    monkeypatch.setattr(backend, "accelerator", lambda: None)
    monkeypatch.delattr(backend, "zeros")
    with pytest.raises(UserError, match=r"needs 7\.08 GB.*ReplayMemory\.capacity"):
        ReplayMemory(Spec((84, 84), "uint8", 6), 8, 4, 1, 0.99, capacity=1_000_000)


@pytest.mark.parametrize(("card_bytes", "on_host"), [(10**6, False), (10**4, True)])
def test_it_leaves_an_accelerator_that_is_too_small(monkeypatch, card_bytes, on_host):
    card = hardware.Accelerator("card", card_bytes, has_bfloat16=False)
    monkeypatch.setattr(backend, "accelerator", lambda: card)
    assert ReplayMemory(SPEC, 1, 1, 1, 0.99, capacity=1000).on_host == on_host
