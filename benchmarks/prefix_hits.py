"""The planner's prefix hit rate for what `plimsoll traffic` makes of a trace, against a replay.

    python benchmarks/prefix_hits.py TRACE...

A trace is Mooncake's JSON lines, or a tar of conversations. The replay is simulated, and shares no formula
with the planner: each replica is a list of blocks, from which the one freed longest ago is evicted.
"""

import argparse
import gzip
import heapq
import json
import random
import subprocess
import sys
import tarfile
from collections import OrderedDict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from plimsoll.api.deployment import Traffic
from plimsoll.sizing.prefix_cache import Caches, in_caches, spilled
from plimsoll.sizing.traffic import Mix, Prefixes, RequestClass

BLOCK_TOKENS = 512  # finer ids are joined, so that a replay takes a second
CACHE_TOKENS = (500_000, 2_000_000, 8_000_000)
REPLICAS = (1, 2, 4, 8, 16)
TOKEN_SECONDS = 0.03  # of an answer, for which its request holds its blocks
GOAL_POINTS = 5


class Call(NamedTuple):
    at: float  # seconds
    blocks: list[int]  # each names all of the prompt up to its end
    input_tokens: int
    output_tokens: int


class Router(NamedTuple):
    """vllm-router's cache_aware policy."""

    copies: int = 2
    cache_threshold: float = 0.3
    balance_abs_threshold: int = 8  # as the operator runs it
    balance_rel_threshold: float = 1.5


ROUTINGS = {"Service": None, "CacheAware": Router()}


def read(path: Path) -> list[Call]:
    names: dict[object, int] = {}

    def call(at: float, ids: list[int], prompt: int, answer: int, scope: object, joined: int = 1) -> Call:
        blocks, name = [], scope
        for start in range(0, len(ids), joined):
            name = names.setdefault((name, *ids[start : start + joined]), len(names))
            blocks.append(name)
        return Call(at, blocks, prompt, answer)

    def conversation(requests: list[dict[str, Any]], start: float, scope: str, joined: int) -> Iterator[Call]:
        for each in requests:
            if "requests" in each:
                yield from conversation(each["requests"], start + each["t"], scope, joined)
            else:
                yield call(start + each["t"], each["hash_ids"], each["in"], each["out"], scope, joined)

    if tarfile.is_tarfile(path):
        with tarfile.open(path) as tar:
            files = [(each.name, json.load(file)) for each in tar if (file := tar.extractfile(each))]
        calls = [
            each
            for name, file in files
            for each in conversation(file["requests"], 0, name, BLOCK_TOKENS // file["block_size"])
        ]
    else:
        with (gzip.open if path.suffix == ".gz" else open)(path, "rt") as lines:
            rows = map(json.loads, lines)
            calls = [
                call(row["timestamp"] / 1000, row["hash_ids"], row["input_length"], row["output_length"], "")
                for row in rows
            ]
    return sorted((each for each in calls if each.blocks), key=lambda each: each.at)


class Cache:
    """As vLLM's: running requests hold their blocks, and free them last block first."""

    def __init__(self, tokens: int) -> None:
        self.room = tokens // BLOCK_TOKENS
        self.held: dict[int, int] = {}
        self.free: OrderedDict[int, None] = OrderedDict()

    def admits(self, blocks: list[int]) -> bool:
        return len(self.held) + sum(each not in self.held for each in blocks) <= self.room

    def start(self, blocks: list[int]) -> int:
        held, free = self.held, self.free
        hits = next(
            (at for at, each in enumerate(blocks) if each not in held and each not in free), len(blocks)
        )
        for each in blocks:
            free.pop(each, None)
            held[each] = held.get(each, 0) + 1
        for _ in range(min(len(free), len(free) + len(held) - self.room)):
            free.popitem(last=False)
        return hits

    def end(self, blocks: list[int]) -> None:
        for each in reversed(blocks):
            self.held[each] -= 1
            if not self.held[each]:
                del self.held[each]
                self.free[each] = None


def replay(
    calls: list[Call], cache_tokens: int, replicas: int, router: Router | None, warm_up: int = 0
) -> tuple[float, float]:
    """The share of prompt tokens that hit, and the mean requests that an arrival finds on a replica."""
    rng, caches = random.Random(0), [Cache(cache_tokens) for _ in range(replicas)]
    copies = router.copies if router else 1
    trees: list[dict[int, int]] = [{} for _ in range(copies)]
    loads = [[0] * replicas for _ in range(copies)]
    running: list[list[tuple[float, int, list[int]]]] = [[] for _ in range(replicas)]
    hits, met, answered = 0.0, 0, 0

    def end_first(replica: int) -> None:
        _, copy, blocks = heapq.heappop(running[replica])
        loads[copy][replica] -= 1
        caches[replica].end(blocks)

    for index, call in enumerate(calls):
        for replica, own in enumerate(running):
            while own and own[0][0] <= call.at:
                end_first(replica)
        copy = rng.randrange(copies)
        replica = _route(router, trees[copy], loads[copy], call.blocks) if router else rng.randrange(replicas)
        answer = range(answered // BLOCK_TOKENS, (answered := answered + call.output_tokens) // BLOCK_TOKENS)
        blocks = [*call.blocks, *(-1 - each for each in answer)]
        while running[replica] and not caches[replica].admits(blocks):
            end_first(replica)  # it waits for that one
        found = min(call.input_tokens, caches[replica].start(blocks) * BLOCK_TOKENS)
        if index >= warm_up:
            hits, met = hits + found, met + sum(map(len, running))
        loads[copy][replica] += 1
        heapq.heappush(running[replica], (call.at + TOKEN_SECONDS * call.output_tokens, copy, blocks))
    counted = calls[warm_up:]
    return hits / sum(each.input_tokens for each in counted), met / len(counted) / replicas


def _route(router: Router, tree: dict[int, int], loads: list[int], blocks: list[int]) -> int:
    """A router sees only its own requests. Each block of its tree has the replica that it last went to."""
    matched = next((at for at, each in enumerate(blocks) if each not in tree), len(blocks))
    least, most = min(loads), max(loads)
    is_uneven = most - least > router.balance_abs_threshold and most > least * router.balance_rel_threshold
    follows = not is_uneven and matched > router.cache_threshold * len(blocks)
    replica = tree[blocks[matched - 1]] if follows else loads.index(least)
    tree.update(dict.fromkeys(blocks, replica))
    return replica


def compared(
    mix: Mix, calls: list[Call], cache_tokens: int, replicas: int, router: Router | None, warm_up: int = 0
) -> tuple[float, float]:
    """Hits in percent, planned and replayed. The planner is told only how busy the replicas were."""
    replayed, running = replay(calls, cache_tokens, replicas, router, warm_up)
    seen = in_caches(
        mix, Caches(cache_tokens, float, replicas), spilled(replicas, running) if router else None
    )
    hits = sum(each.weight * each.input_tokens * each.shared_prefix * each.found for each in seen)
    return 100 * hits / sum(each.weight * each.input_tokens for each in seen), 100 * replayed


def equally_popular(prefixes: int, requests_per_second: float, requests: int) -> tuple[Mix, list[Call]]:
    """Prompts of five blocks, of which four are the prefix. An answer takes a second on average."""
    rng, calls, at, answer = random.Random(1), [], 0.0, round(1 / TOKEN_SECONDS)
    for index in range(requests):
        at, first = at + rng.expovariate(requests_per_second), 4 * rng.randrange(prefixes)
        blocks = [*range(first, first + 4), 4 * prefixes + index]
        calls.append(Call(at, blocks, 5 * BLOCK_TOKENS, rng.randint(answer // 2, answer * 3 // 2)))
    return (RequestClass(5 * BLOCK_TOKENS, answer, shared_prefix=0.8, prefixes=Prefixes(prefixes)),), calls


def trace_rows(path: Path) -> Iterator[tuple[str, list[tuple[float, float]]]]:
    command = [sys.executable, "-m", "plimsoll", "traffic", str(path), "-o", "json"]
    block = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["traffic"]
    mix, calls = Traffic.model_validate(block).mix(), read(path)
    for name, router in ROUTINGS.items():
        for tokens in CACHE_TOKENS:
            yield f"{name}, {tokens:,}", [compared(mix, calls, tokens, each, router) for each in REPLICAS]


def busy_rows() -> Iterator[tuple[str, list[tuple[float, float]]]]:
    """The traces are too thin to make a router even out its loads."""
    for name, router in ROUTINGS.items():
        for running in (4, 25, 60):
            made = {each: equally_popular(400, running * each, 8000) for each in REPLICAS}
            pairs = [compared(*made[each], 300_000, each, router, 4000) for each in REPLICAS]
            yield f"{name}, {running} running", pairs


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("traces", nargs="*", type=Path, metavar="TRACE")
    tables = {f"{path.name}, by tokens of cache": trace_rows(path) for path in parser.parse_args().traces}
    worst = 0.0
    for title, rows in (tables | {"400 equally popular prefixes": busy_rows()}).items():
        print(f"{title}: hits in %, planned/replayed")
        print(f"{'replicas':>24}", *(f"{each:>9}" for each in REPLICAS))
        errors = []
        for label, pairs in rows:
            errors += [planned - replayed for planned, replayed in pairs]
            print(f"{label:24}", *(f"{planned:4.1f}/{replayed:4.1f}" for planned, replayed in pairs))
        mean = sum(map(abs, errors)) / len(errors)
        print(f"Off by {mean:.1f} points on average, from {min(errors):+.1f} to {max(errors):+.1f}\n")
        worst = max(worst, *map(abs, errors))
    return int(worst > GOAL_POINTS)


if __name__ == "__main__":
    sys.exit(main())
