"""How a closed loop begins, on an engine that batches as vLLM does."""

import asyncio
import random
from itertools import repeat
from time import monotonic

import pytest

from plimsoll.bench.load import Driver, Timing
from plimsoll.bench.prompts import Prompt
from plimsoll.bench.samples import Sample, summarise
from plimsoll.sizing.traffic import Load
from tests.command import plimsoll

WORKERS, TOKENS, STEP_SECONDS, PROMPT_SECONDS = 4, 8, 0.001, 0.02


async def drive(timing):
    """The recording, and the prompts that each step took in. A step gives every request one token."""
    waiting, steps = [], []

    async def send(prompt, _):
        due_at, answer = monotonic(), asyncio.Queue()
        waiting.append(answer)
        times = [await answer.get() for _ in range(prompt.max_tokens)]
        return Sample(due_at, times[-1], times[0], times[-1], 10, len(times))

    async def engine():
        running = []
        while True:
            steps.append((monotonic(), new := len(waiting)))
            running += waiting
            waiting.clear()
            await asyncio.sleep(STEP_SECONDS + new * PROMPT_SECONDS)
            for answer in running:
                answer.put_nowait(monotonic())
            await asyncio.sleep(0)

    task = asyncio.create_task(engine())
    driver = Driver(send, repeat(Prompt("x", TOKENS)), Load("concurrency", WORKERS), timing, random.Random(0))
    try:
        recording = await asyncio.wait_for(driver.run(), 30)
    finally:
        task.cancel()
    return recording, [new for at, new in steps if new and at >= recording.opened_at]


async def test_a_steady_stage_keeps_its_requests_out_of_step():
    recording, prompts = await drive(Timing(0.3, 0, PROMPT_SECONDS + TOKENS * STEP_SECONDS))
    assert set(prompts) == {1}
    stage = summarise(recording, "single", None, None)
    assert (stage.mean_output_tokens, stage.from_idle, stage.staggered) == (TOKENS, None, True)


async def test_a_counted_stage_sends_them_together_and_counts_them_all():
    recording, prompts = await drive(Timing(60, 60, 60, requests=10))
    assert prompts == [4, 4, 2]
    stage = summarise(recording, "single", None, None)
    assert (stage.requests, stage.mean_output_tokens, stage.from_idle) == (10, TOKENS, True)
    assert stage.output_tokens_per_second * stage.seconds == pytest.approx(10 * TOKENS, rel=0.01)


@pytest.mark.parametrize(
    "options", ["", "--rate 2", "--concurrency 9", "--concurrency 2 --soak 1m", "--concurrency 2 --warmup 1s"]
)
def test_a_count_needs_a_concurrency_that_it_can_fill(options):
    code, _, error = plimsoll("bench", "--url", "http://127.0.0.1:1", "--requests", 8, *options.split())
    assert (code, "--concurrency of at most 8" in error) == (2, True)
