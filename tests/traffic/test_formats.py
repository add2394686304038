"""The same 240 requests, however they are written, give the same traffic."""

import gzip
import io
import json
import random
import tarfile
from datetime import UTC, datetime, timedelta, timezone

import pytest

from plimsoll.request_logs import streams

START = 1_737_000_000  # 16 January 2025
# One a second for three minutes, and two in the second minute.
ROWS = [(at, 1000 + 200 * (at % 2), 100) for at in sorted([*range(180), *range(60, 120)])]


def table(header, time=lambda at: START + at, row="{},{},{}", rows=ROWS):
    return "\n".join([header, *(row.format(time(at), *tokens) for at, *tokens in rows)]) + "\n"


def dated(pattern, zone=UTC):
    return lambda at: datetime.fromtimestamp(START + at, zone).strftime(pattern)


def usage(at, prompt, answer):
    return {
        "created": START + at,
        "model": "m",
        "usage": {"prompt_tokens": prompt, "completion_tokens": answer},
    }


def tar(files):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return packed.getvalue()


PLAIN, USAGE = "timestamp,input_tokens,output_tokens", [usage(*each) for each in ROWS]
SPELLINGS = {
    "epoch seconds": [table(PLAIN)],
    "epoch milliseconds": [table(PLAIN, lambda at: (START + at) * 1000)],
    "epoch nanoseconds": [table(PLAIN, lambda at: (START + at) * 10**9)],
    "a unit in the name": [table("Time (ms),Prompt Tokens,Completion Tokens", lambda at: at * 1000)],
    "Azure": [table("TIMESTAMP,ContextTokens,GeneratedTokens", dated("%Y-%m-%d %H:%M:%S.0000000"))],
    "a zone": [table(PLAIN, dated("%Y-%m-%dT%H:%M:%S%z", timezone(timedelta(hours=2))))],
    "American dates": [table(PLAIN, dated("%m/%d/%Y %I:%M:%S %p"))],
    "a month's name": [table(PLAIN, dated("%d %b %Y %H:%M:%S.000"))],
    "date and time apart": [table("date,time,in,out", dated("%Y-%m-%d,%H:%M:%S"))],
    "BurstGPT": [
        table("Timestamp,Model,Request tokens,Response tokens,Log Type", int, "{},GPT-4,{},{},API log")
    ],
    "a German sheet": [
        "\ufeffExport\n\n" + table("time;in;out", dated("%d.%m.%Y %H:%M:%S"), "{};{:,};{}").replace(",", ".")
    ],
    "quoted thousands": [table(PLAIN, row='{},"{:,}",{}').replace("\n", "\r\n")],
    "a prompt over lines": [table("time,prompt,prompt_tokens,output_len", row='{},"a,\nb",{},{}')],
    "unsorted": [table(PLAIN, rows=random.Random(0).sample(ROWS, len(ROWS)))],
    "two joined": [table(PLAIN, rows=ROWS[:9]) + table(PLAIN, rows=ROWS[9:])],
    "two formats": [USAGE[100:], gzip.compress(table(PLAIN, rows=ROWS[:100]).encode()), ""],
    "a tar": [tar({"README": b"Logs", "._a": b"\0\5", "a": gzip.compress(table(PLAIN).encode())})],
    "usage": [USAGE],
    "usage in a response": [
        [
            {"time": 0.5, "prompt_length": 4000, "request": {"max_tokens": 9}, "response": each}
            for each in USAGE
        ]
    ],
    "usage after a logger's words": ["".join(f"[x] INFO {json.dumps(each)}\n" for each in USAGE)],
    "an array": [json.dumps(USAGE, indent=2)],
    "a page of an API": [json.dumps({"object": "list", "data": USAGE})],
    "two APIs": [
        [
            *USAGE[::2],
            *(
                {"created_at": START + at, "usage": {"input_tokens": i, "output_tokens": o}}
                for at, i, o in ROWS[1::2]
            ),
        ]
    ],
    "Anthropic": [
        [
            {
                "ts": START + at,
                "usage": {"input_tokens": 5, "cache_creation_input_tokens": i - 5, "output_tokens": o},
            }
            for at, i, o in ROWS
        ]
    ],
    "Mooncake": [
        [{"timestamp": at * 1000, "input_length": i, "output_length": o, "hash_ids": []} for at, i, o in ROWS]
    ],
    "Bailian": [
        [
            {"chat_id": 1, "timestamp": at, "input_length": i, "output_length": o, "hash_ids": []}
            for at, i, o in ROWS
        ]
    ],
    "a conversation with one inside": [
        json.dumps(
            {
                "totals": {"a": {"input": 1}, "b": {"input": 2}},
                "requests": [
                    *({"t": at, "in": i, "out": o} for at, i, o in ROWS[:200]),
                    {"t": 100, "requests": [{"t": at - 100, "in": i, "out": o} for at, i, o in ROWS[200:]]},
                ],
            }
        )
    ],
}


@pytest.mark.parametrize("files", SPELLINGS.values(), ids=SPELLINGS)
def test_every_spelling_gives_the_same(traffic, monkeypatch, files):
    monkeypatch.setattr(streams, "_CHUNK_CHARACTERS", 3000)
    result = traffic(files=files)
    assert (result.code, result.err) == (0, "")
    observed, block = result.json["observed"], result.json["traffic"]
    assert (observed["requests"], observed["seconds"], observed["inputTokens"]["mean"]) == (240, 179, 1100)
    assert observed["start"] in (None, "2025-01-16T04:00:00Z")
    assert block["requestsPerSecond"] == 2
    assert [(each["inputTokens"], each["outputTokens"]) for each in block["requests"]] == [
        (1000, 100),
        (1200, 100),
    ]


@pytest.mark.parametrize(
    ("text", "words", "options"),
    [
        (table(PLAIN, int), "column timestamp: its times, from 0 to 179, could be", ["--time-unit=s"]),
        (table(PLAIN, dated("01/02/%Y %H:%M:%S")), "the day or the month first", ["--date-order=dmy"]),
        (
            table(PLAIN + ",prompt_tokens", row="{},{},{},7"),
            "input_tokens and prompt_tokens",
            ["--column=input=input_tokens"],
        ),
        (
            table("timestamp,size,output_tokens"),
            "prompt's tokens among timestamp, size",
            ["--column=input=size"],
        ),
    ],
)
def test_an_ambiguity_is_named_and_can_be_settled(traffic, text, words, options):
    refused = traffic(files=[text])
    assert refused.code == 2
    assert words in refused.err
    assert options[0].partition("=")[0] in refused.err
    assert traffic(*options, files=[text]).json["traffic"]["requestsPerSecond"] == 2


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ([""], "no requests"),
        ([PLAIN], "no requests"),
        ([table(PLAIN) + "\n" * 2**20], "empty lines in a row"),
        ([json.dumps(USAGE[0]) + "\n{}" * 110_000], "lack a time or tokens, and 1 have them"),
        ([table(PLAIN, lambda _: START)], "the same time"),
        ([table(PLAIN, row="{},-{},{}")], "line 2, column input_tokens: '-1000' is not a number"),
        ([table(PLAIN, row="{},{},{},5")], "line 2 has more cells"),
        ([table(PLAIN, lambda _: "soon")], "'soon' is not a time"),
        ([b"\x7fELF\0\0"], "save it as UTF-8"),
        (['{"data": [' + "{}," * 300_000 + "{}]}"], "150,000 records lack"),
        ([gzip.compress(table(PLAIN).encode())[:-30]], "cut short"),
        ([table(PLAIN) + '"open'], "check its quotes"),
        (["[" * 100_000 + "{"], "is not JSON"),
        ([[{"created": START, "level": "info"}]], "among created, level"),
        ([table(PLAIN), table("time_s,in,out", int)], "some times are dates"),
        ([table(PLAIN), "time_s,rps\n0,1\n60,2"], "cannot be added up"),
        (["time_s,requests,input_tokens\n0,5,900\n60,6,800"], "a mean or a sum"),
        (["time_s;rps\n0;1.410\n60;2.500"], "thousands or a fraction"),
    ],
)
def test_what_cannot_be_used_is_refused(traffic, files, words):
    result = traffic(files=files)
    assert (result.code, result.out) == (2, "")
    assert words in result.err


@pytest.mark.parametrize("start", [PLAIN + "\n", '{"a": 1}\n{"a": "', '[{"a": "', PLAIN + '\n"'])
def test_a_record_without_end_is_refused(traffic, start):
    result = traffic(files=[gzip.compress((start + "x" * 40 * 2**20).encode(), 1)])
    assert "a record of over 32 MiB" in result.err


def test_a_file_that_unpacks_as_no_log_does_is_refused(traffic):
    assert "over 500 times its size" in traffic(files=[gzip.compress(b" " * 2**24)]).err


def test_failed_requests_and_a_torn_line_are_left_out_and_counted(traffic):
    records = [{"created": START, "error": "busy", "usage": None}, *USAGE, usage(-START, 5, 5)]
    result = traffic("-", stdin="\n".join(map(json.dumps, records)) + '\n{"created": 17')
    assert [result.json["observed"][key] for key in ("requests", "seconds", "leftOut")] == [240, 179, 3]
    assert "1 record without a time or tokens, the first at stdin, line 1" in result.err


def test_one_model_of_several(traffic):
    records = [*USAGE, *(usage(at, 9, 9) | {"model": "small"} for at in range(180))]
    assert "adds up the requests for m, small" in traffic(files=[records]).err
    assert traffic("--model=small", files=[records]).json["observed"]["inputTokens"]["mean"] == 9
    assert "there are m, small" in traffic("--model=large", files=[records]).err


def test_embeddings_have_no_answer(traffic):
    records = [{"created": START + at, "usage": {"prompt_tokens": 50, "total_tokens": 50}} for at in range(9)]
    (only,) = traffic(files=[records]).json["traffic"]["requests"]
    assert (only["inputTokens"], only["outputTokens"]) == (50, 1)


@pytest.mark.parametrize(
    "text",
    [
        "start_s,requests_per_s,input_tokens_mean,output_tokens_mean\n0,1,500,50\n600,0,,\n1200,2.5,500,50",
        "start_s;requests_per_minute;avg_prompt_tokens;avg_output_tokens\n1200;150,0;500;50\n"
        "0;60;500;50\n600;0;;",
        json.dumps(
            {
                "data": [
                    {
                        "start_time": START + at,
                        "results": [
                            {"num_model_requests": n, "input_tokens": n * 500, "output_tokens": n * 50}
                        ],
                    }
                    for at, n in ((0, 600), (600, 0), (1200, 1500))
                ]
            }
        ),
    ],
)
def test_a_table_of_rates_is_sized_for_its_busiest_step(traffic, text):
    found = traffic(files=[text]).json
    (only,) = found["traffic"]["requests"]
    assert (found["traffic"]["requestsPerSecond"], only["inputTokens"], only["outputTokens"]) == (
        2.5,
        500,
        50,
    )
    assert (found["observed"]["requests"], found["observed"]["seconds"]) == (2100, 1800)


def test_a_table_without_lengths_says_so_or_takes_them(traffic):
    text = "start_utc,requests_per_minute,busiest_minute\n2024-05-10T00:00Z,60,90\n2024-05-10T00:15Z,120,300"
    assert "no token counts" in traffic(files=[text]).err
    block = traffic("--input-tokens=2K", "--output-tokens=30", files=[text]).json["traffic"]
    assert (block["requestsPerSecond"], block["requests"][0]["inputTokens"]) == (5, 2048)
