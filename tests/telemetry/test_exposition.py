import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.parser import text_string_to_metric_families

from plimsoll.headroom.readings import EngineSample
from plimsoll.telemetry.dcgm import DCGM_METRICS, read_dcgm
from plimsoll.telemetry.exposition import Reader, ScrapeError
from plimsoll.telemetry.vllm import read_vllm
from plimsoll.vllm.metrics import VLLM_METRICS
from tests.telemetry.captures import capture
from tests.telemetry.synthetic import SyntheticEngine, dcgm_text

seeded = settings(derandomize=True, deadline=None, max_examples=150, database=None)


def comparable(samples):
    return [(name, dict(labels), repr(float(value))) for name, labels, value in samples]  # NaN equals itself


def theirs(text):
    return comparable(
        (sample.name, sample.labels, sample.value)
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    )


@pytest.mark.parametrize(
    "name",
    [
        "dcgm-h100-mig-excerpt.prom",
        "dcgm-h100x8-vllm-pod.prom",
        "dcgm-l4-idle.prom",
        "dcgm-l40s-idle.prom",
        "dcgm-lowercase-hostname-mig-excerpt.prom",
        "vllm-idle.prom",
    ],
)
def test_agrees_with_prometheus_client_on_real_scrapes(name):
    text = capture(name)
    # Without the TYPE lines, by which prometheus_client adds _total to DCGM's counters.
    expected = theirs("\n".join(line for line in text.splitlines() if not line.startswith("#")))
    assert expected
    assert comparable(Reader({name for name, _, _ in expected}).read(text)) == expected
    ours = {*DCGM_METRICS, *VLLM_METRICS}
    assert comparable(Reader(ours).read(text)) == [sample for sample in expected if sample[0] in ours]


@seeded
@given(st.dictionaries(st.tuples(*[st.text('ab"\\\n{},= #é\tn', max_size=8)] * 2), st.floats(), max_size=4))
def test_reads_back_what_prometheus_client_writes(series):
    registry = CollectorRegistry()
    for name in ("m:a_longer", "m:a", "prefixed_m:a"):
        gauge = Gauge(name, "m:a 1", ["one", "two"], registry=registry)
        for labels, value in series.items():
            gauge.labels(*labels).set(value)
    text = generate_latest(registry).decode()
    written = [("m:a", {"one": one, "two": two}, value) for (one, two), value in series.items()]
    assert comparable(Reader(["m:a"]).read(text)) == comparable(written)


@pytest.mark.parametrize(
    "line",
    [
        "a 1",
        "a{} 1e3",
        'a{x="1",} -Inf',
        ' a { x = "}" , y="2" }\t2.5 1700000000',
        "a 7\r",
        'a{x="\\\\n"} NaN',
    ],
)
def test_agrees_with_prometheus_client_on_unusual_lines(line):
    assert comparable(Reader(["a"]).read(line)) == theirs(line + "\n") != []


@pytest.mark.parametrize("line", ["a ", "a one", 'a{x="1" 2', "a{x=1} 2", 'a{x="1"y="2"} 2', 'a{x="1"}'])
def test_a_broken_line_of_ours_is_an_error_and_any_other_is_skipped(line):
    with pytest.raises(ScrapeError, match="a line of a is not"):
        Reader(["a"]).read(f"b 1\n{line}\n")
    assert Reader(["b"]).read(f"b 1\n{line}\n") == [("b", {}, 1.0)]


def test_the_number_of_series_is_bounded():
    with pytest.raises(ScrapeError, match="more than 20,000 series"):
        Reader(["a"]).read("a 1\n" * 20_001)


@st.composite
def damaged(draw, text):
    junk = (
        st.sampled_from(["NaN", "+Inf", "-1", "1e308", '"', "{", "}", "\\", "\n", " ", "le", ""]) | st.text()
    )
    for _ in range(draw(st.integers(1, 4))):
        start = draw(st.integers(0, len(text)))
        if draw(st.booleans()):  # a whole value, which random places seldom hit
            start = text.find("} ", start) + 2
            end = max(start, text.find("\n", start))
        else:
            end = start + draw(st.integers(0, 30))
        text = text[:start] + draw(junk) + text[end:]
    return text


@seeded
@given(damaged(dcgm_text(["chat-0", None])))
def test_a_damaged_dcgm_scrape_gives_sane_readings_or_our_error(text):
    try:
        gpus = read_dcgm(text)
    except ScrapeError:
        return
    assert all(0 <= (gpu.dram_active or 0) <= 1.05 and 0 <= (gpu.vram_used_bytes or 0) < 1e14 for gpu in gpus)


@seeded
@given(damaged(SyntheticEngine(running=3).text()))
def test_a_damaged_vllm_scrape_gives_a_sane_sample_or_our_error(text):
    try:
        sample = read_vllm(text, 0.0)
    except ScrapeError:
        return
    assert isinstance(sample, EngineSample)
    assert min(sample.running, sample.waiting, *sample.counters.values()) >= 0
    assert all(list(each.counts) == sorted(each.counts) for each in sample.latencies.values())
