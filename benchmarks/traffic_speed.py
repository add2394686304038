"""The time and memory that `plimsoll traffic` takes for a gzipped log of 168 hours.

    python benchmarks/traffic_speed.py [--rows 10000000] [csv] [usage] [blocks]

The goal is ten million rows in a minute and 300 MiB. The time is the command's CPU time, so that other work
on the machine counts less.
"""

import argparse
import gzip
import json
import os
import random
import subprocess
import sys
from datetime import date, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

_ROWS = {
    "csv": "{day} {clock}.{micros:06},{prompt},{answer}\n",
    "usage": '{{"id":"chatcmpl-{micros}","object":"chat.completion","created":@@{second:04},"model":"chat",'
    '"usage":{{"prompt_tokens":{prompt},"completion_tokens":{answer},"total_tokens":{total}}}}}\n',
    "blocks": '{{"timestamp":@@{second:04}000,"input_length":{prompt},"output_length":{answer},'
    '"hash_ids":{blocks}}}\n',
}
_PARTS = 168  # of an hour each


def write(path: Path, kind: str, rows: int) -> int:
    """One hour's requests, again for each hour. Returns the number of rows."""
    dice, count, lines = random.Random(0), -(-rows // _PARTS), []
    for index in range(count):
        second, prompt, answer = (
            index * 3600 // count,
            *(int(dice.lognormvariate(mu, 1)) + 1 for mu in (7, 5)),
        )
        lines.append(
            _ROWS[kind].format(
                day="@@",
                clock=f"{second // 60:02}:{second % 60:02}",
                second=second,
                micros=dice.randrange(10**6),
                prompt=prompt,
                answer=answer,
                total=prompt + answer,
                blocks=[0, *(dice.randrange(10**6) for _ in range(prompt // 512))],
            )
        )
    hour = "".join(lines)
    with gzip.open(path, "wt", compresslevel=1) as file:
        file.write("TIMESTAMP,ContextTokens,GeneratedTokens\n" * (kind == "csv"))
        for part in range(_PARTS):
            day = date(2025, 1, 1) + timedelta(days=part // 24)
            file.write(hour.replace("@@ ", f"{day} {part % 24:02}:").replace("@@", str(173_700 + part)))
    return count * _PARTS


def main() -> None:
    """A line for each kind of log."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("kinds", nargs="*", default=list(_ROWS))
    parser.add_argument("--rows", type=int, default=10_000_000)
    args = parser.parse_args()
    for kind in args.kinds:
        with TemporaryDirectory() as folder:
            rows = write(log := Path(folder, "log"), kind, args.rows)
            command = [sys.executable, "-m", "plimsoll", "traffic", str(log), "-o", "json"]
            with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
                printed, usage = process.stdout.read(), os.wait4(process.pid, 0)[2]
        assert json.loads(printed)["observed"]["requests"] == rows
        seconds = usage.ru_utime + usage.ru_stime
        print(f"{kind:<8}{rows:>12,} rows{seconds:7.1f} s{usage.ru_maxrss / 1024:6.0f} MiB", flush=True)


if __name__ == "__main__":
    main()
