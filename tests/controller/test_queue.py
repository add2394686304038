"""The work queue."""

import asyncio

from plimsoll.controller.queue import WorkQueue

RANKS = {"urgent": (-10, "3"), "old": (0, "1"), "young": (0, "2")}


async def drain(queue):
    return [await queue.take() for _ in range(len(queue))]


def test_keys_come_once_by_priority_then_age_and_routine_work_last():
    queue = WorkQueue(RANKS.get)
    for key in ("young", "old", "urgent", "old"):
        queue.add(key)
    assert asyncio.run(drain(queue)) == ["urgent", "old", "young"]

    queue = WorkQueue(RANKS.get)
    queue.add("urgent", routine=True)
    queue.add("old", routine=True)
    queue.add("young")
    queue.add("young", routine=True)
    queue.add("old")
    assert asyncio.run(drain(queue)) == ["old", "young", "urgent"]


def test_a_change_during_a_reconcile_waits_for_it_and_is_not_lost():
    async def scenario():
        queue = WorkQueue(RANKS.get)
        queue.add("old")
        await queue.take()
        second_worker = asyncio.create_task(queue.take())
        queue.add("old")
        await asyncio.sleep(0)
        assert not second_worker.done()
        queue.done("old")
        assert await asyncio.wait_for(second_worker, 5) == "old"

    asyncio.run(scenario())


def test_new_room_goes_first_to_the_urgent_even_while_its_last_reconcile_is_writing():
    async def scenario():
        queue = WorkQueue(RANKS.get)
        queue.add("urgent")
        await queue.take()
        for key in ("urgent", "old"):
            queue.add_for_room(key)
        queue.add("young")
        assert await queue.take() == "young"  # it wants no room, so nothing holds it up
        queue.done("urgent")
        assert await asyncio.wait_for(drain(queue), 5) == ["urgent", "old"]

    asyncio.run(scenario())


def test_a_timer_is_replaced_or_cancelled():
    async def scenario():
        queue = WorkQueue(RANKS.get)
        for key, seconds in (("old", 0), ("old", None), ("young", 60), ("young", 0.01)):
            queue.add_after(key, seconds)
        assert await asyncio.wait_for(queue.take(), 5) == "young"
        assert not len(queue)

    asyncio.run(scenario())


def test_a_key_that_could_use_none_of_the_room_at_its_turn_is_dropped_unless_asked_for_otherwise():
    async def scenario(ask_otherwise):
        free = [1]
        queue = WorkQueue(RANKS.get, lambda _: bool(free))
        for key in RANKS:
            queue.add_for_room(key)
        ask_otherwise(queue)
        queue.add_for_room("young")
        assert await queue.take() == "urgent"
        free.clear()
        assert await asyncio.wait_for(queue.take(), 5) == "young"
        assert not len(queue)

    asyncio.run(scenario(lambda queue: queue.add("young")))
    asyncio.run(scenario(lambda queue: queue.add("young", routine=True)))


def test_a_key_that_is_put_off_goes_last_unless_it_wants_room():
    queue = WorkQueue(RANKS.get)
    queue.put_off("young")
    assert not len(queue)
    queue.add("urgent")
    queue.add_for_room("old")
    queue.add("young")
    for key in ("urgent", "old"):
        queue.put_off(key)
    assert asyncio.run(drain(queue)) == ["old", "young", "urgent"]
