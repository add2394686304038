"""A whole run: probe, then stage after stage until the search is over."""

import random
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial

from plimsoll import __version__
from plimsoll.bench.caveats import recording_doubts, result_doubts
from plimsoll.bench.client import Client, Patience, connect, most_streams
from plimsoll.bench.counters import Watcher
from plimsoll.bench.load import Driver, Timing
from plimsoll.bench.probe import Server, probe
from plimsoll.bench.prompts import prompts
from plimsoll.bench.result import Environment, RequestKind, Result, Role, Stage, Targets
from plimsoll.bench.samples import summarise
from plimsoll.bench.search import Goal, highest_within_slo, next_stage, saturation
from plimsoll.bench.target import Target, parse_url, public
from plimsoll.errors import PlimsollError
from plimsoll.sizing.traffic import SLO, Load, Mix

_FEWEST_ARRIVALS = 20
_LONGEST_STRETCH = 4


@dataclass(frozen=True, slots=True)
class Settings:
    """What the user asked for."""

    target: Target
    mix: Mix
    slo: SLO | None = None
    load: Load | None = None  # None searches
    model: str | None = None
    preferred_models: tuple[str, ...] = ()
    api: str | None = None
    stage_seconds: float = 60.0
    warmup_seconds: float = 10.0
    soak_seconds: float = 0.0
    max_concurrency: int = 4096
    patience: Patience = field(default_factory=Patience)
    price_per_hour: float | None = None
    metrics_url: str | None = None
    dcgm_url: str | None = None
    dcgm_pod: str | None = None
    requests: int | None = None  # at a concurrency: this many from an idle server, in place of a time


class Run:
    """`result()` holds the stages finished, at any time and after a cancellation too."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.stages: list[Stage] = []
        self.current: tuple[Role, Driver] | None = None
        self._started_at = datetime.now(UTC).replace(microsecond=0)
        self._server: Server | None = None
        self._environment = Environment()
        self._doubts: dict[str, str] = {}
        self._finished = False

    async def execute(self, after_stage: Callable[[], None] = lambda: None) -> None:
        """Raises PlimsollError if the server cannot be loaded at all."""
        settings, streams = self.settings, most_streams()
        if settings.load and settings.load.kind == "concurrency" and settings.load.amount > streams:
            raise PlimsollError(
                f"the open-file limit allows {streams:,} streams: lower --concurrency, or raise `ulimit -Hn`"
            )
        goal = Goal(
            settings.load,
            bool(settings.slo),
            settings.soak_seconds > 0,
            min(streams, settings.max_concurrency),
        )
        async with connect(settings.target, settings.patience) as client:
            server = await probe(
                client, settings.mix, settings.model, settings.api, settings.preferred_models
            )
            self._server = server
            async with self._watcher(server) as watcher:
                self._environment = await watcher.environment()
                while step := next_stage(goal, self.stages):
                    self.stages.append(await self._stage(client, server, watcher, *step))
                    # Only the load shows which of a node's GPUs are this server's.
                    self._environment = await watcher.environment()
                    after_stage()
        self._finished = True

    def result(self) -> Result | None:
        """None until the server has been probed."""
        if not (server := self._server):
            return None
        settings, slo = self.settings, self.settings.slo
        result = Result(
            plimsoll_version=__version__,
            model=server.dialect.model,
            url=public(server.dialect.base),
            api=server.dialect.api,
            started_at=self._started_at,
            mix=[
                RequestKind(
                    weight=each.weight,
                    input_tokens=each.input_tokens,
                    output_tokens=each.output_tokens,
                    spread_percent=round(100 * each.spread),
                    shared_prefix_percent=round(100 * each.shared_prefix),
                )
                for each in settings.mix
            ],
            slo=_targets(slo) if slo else None,
            round_trip_ms=_ms(server.round_trip_seconds),
            price_per_hour=settings.price_per_hour,
            environment=self._environment,
            saturation=saturation(self.stages),
            highest_within_slo=highest_within_slo(self.stages),
            stages=self.stages,
            interrupted=not self._finished,
        )
        warnings = [*server.warnings, *self._doubts.values(), *result_doubts(result)]
        return result.model_copy(update={"warnings": warnings})

    def _watcher(self, server: Server) -> Watcher:
        settings, base = self.settings, server.dialect.base
        url = settings.metrics_url or public(base).removesuffix("/v1") + "/metrics"
        # The key is for the inference server alone.
        same_server = parse_url(url, "--metrics-url").origin() == base.origin()
        return Watcher(
            url, settings.dcgm_url, settings.target.headers if same_server else {}, settings.dcgm_pod
        )

    async def _stage(self, client: Client, server: Server, watcher: Watcher, role: Role, load: Load) -> Stage:
        settings = self.settings
        # Unseeded, or a second run would find its prompts in the prefix cache.
        requests = prompts(settings.mix, server.tokenizer, server.context, random.Random())
        # Seeded, so that two runs meet the same bursts.
        driver = Driver(
            partial(client.send, server.dialect),
            requests,
            load,
            self._timing(server, role, load),
            random.Random(0),
        )
        self.current = role, driver
        async with watcher.during_stage() as sampled:
            recording = await driver.run()
        self.current = None
        for topic, doubt in recording_doubts(recording, len(self.stages) + 1).items():
            self._doubts.setdefault(topic, doubt)
        stage = summarise(recording, role, settings.slo, settings.price_per_hour)
        evidence = sampled.evidence(driver.sent, (recording.opened_at, recording.closed_at))
        return stage.model_copy(update={"evidence": evidence})

    def _timing(self, server: Server, role: Role, load: Load) -> Timing:
        seconds = self.settings.soak_seconds if role == "soak" else self.settings.stage_seconds
        if role == "search":
            seconds = min(max(seconds, _FEWEST_ARRIVALS / load.amount), _LONGEST_STRETCH * seconds)
        # The first stage that carried this much tells how long requests will take.
        known = [each for each in self.stages if each.latency_ms]
        like = next(
            (each for each in known if load.kind == "rate" and each.requests_per_second >= load.amount),
            known[-1] if known else None,
        )
        request_seconds = like.latency_ms.mean / 1000 if like and like.latency_ms else server.request_seconds
        return Timing(
            seconds,
            self.settings.warmup_seconds,
            min(request_seconds, self.settings.patience.request_seconds),
            self.settings.requests,
        )


def _targets(slo: SLO) -> Targets:
    return Targets.model_validate(
        {
            "ttftMs": _ms(slo.ttft_seconds),
            "tpotMs": _ms(slo.tpot_seconds),
            "latencyMs": _ms(slo.latency_seconds),
            "percentile": slo.percentile,
        }
    )


def _ms(seconds: float | None) -> float | None:
    return None if seconds is None else round(1000 * seconds, 3)
