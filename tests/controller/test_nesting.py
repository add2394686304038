import json

import pytest

from plimsoll.kube.nesting import survive_deep_objects


def test_only_what_is_too_deep_to_read_is_cut(monkeypatch):
    monkeypatch.setattr(json, "_default_decoder", json.JSONDecoder())
    survive_deep_objects()
    neighbour = {"text": '"[{\\', "list": [[1], {}]}
    deep = '{"]": [' * 50_000 + "]}" * 50_000
    first, cut, last = json.loads(f"[{json.dumps(neighbour)}, {deep}, {json.dumps(neighbour)}]")
    assert first == last == neighbour
    assert json.dumps(cut) == '{"]": [' * 31 + '{"]": null}' + "]}" * 31
    with pytest.raises(json.JSONDecodeError):
        json.loads("[" * 100_000)
