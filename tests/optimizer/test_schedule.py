from itertools import chain

import pytest

from queuetune.optimizer.options import SearchOptions
from queuetune.optimizer.space.drafts import Space
from queuetune.optimizer.stages.schedule import Schedule
from tests.support.searches import small_split


def schedule(**options):
    options = SearchOptions(**options)
    return Schedule(Space(small_split().search, options), options, [])


@pytest.mark.parametrize(("size", "first"), [(2, 2), (24, 4), (200, 34)])
def test_generations_grow_to_their_size_and_leave_out_no_turn(size, first):
    turns = [schedule(generation_size=size).turns(generation) for generation in range(45)]
    assert (len(turns[0]), len(turns[-1])) == (first, size)
    assert list(chain(*turns)) == list(range(turns[-1].stop))


def test_no_start_comes_after_the_warm_start_is_forgotten():
    plan = schedule()
    last = next(number for number in range(99) if not plan.has_starts_from(number))
    assert any(plan.start(turn, 0) for turn in plan.turns(last - 1))
    assert not any(plan.start(turn, 0) for turn in range(plan.turns(last).start, 400))


def test_every_turn_is_a_start_while_there_is_nothing_to_breed_from():
    plan = schedule(generation_size=200)
    assert all(plan.start(turn, None).candidates for turn in plan.turns(0))


def test_starts_keep_to_the_most_queues():
    plan = schedule(max_queues=2)
    starts = [config for turn in range(24) for config in plan.start(turn, None).candidates]
    assert {len(config.queues) for config in starts} == {1, 2}
