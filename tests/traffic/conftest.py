import json

import pytest

from tests.cli.planning import Planner


@pytest.fixture
def traffic(tmp_path, monkeypatch, capsys):
    """Runs the command on `files`: text, bytes or lists of records, under names that say nothing."""
    runner = Planner(tmp_path, monkeypatch, capsys)

    def run(*arguments, files=(), output="json", stdin=""):
        paths = [tmp_path / f"log{index}" for index in range(len(files))]
        for path, content in zip(paths, files, strict=True):
            text = (
                "".join(json.dumps(each) + "\n" for each in content) if isinstance(content, list) else content
            )
            path.write_bytes(text if isinstance(text, bytes) else text.encode())
        return runner.run("traffic", *paths, *arguments, "-o", output, stdin=stdin)

    return run
