import gzip
import json
import re

import pytest

from elbowroom.errors import BadInput
from elbowroom.replay import recordings
from tests.replay.samples import conversation, exchange

MESSAGES = conversation(exchange(1, "文件 ünï \ud83d", command="ls"))
TEXT = json.dumps({"model": "m", "messages": MESSAGES}, indent=1)
SAVED = {
    "plain": TEXT.encode(),
    "bom": TEXT.encode("utf-8-sig"),
    "crlf-and-blank-lines": f"\n\n{TEXT}\n\n".replace("\n", "\r\n").encode(),
    "utf-16": TEXT.encode("utf-16"),
    "utf-16-unmarked": TEXT.encode("utf-16-le"),
    "gzip": gzip.compress(TEXT.encode()),
    "bare-list": json.dumps(MESSAGES).encode(),
    "a-message-a-line": "\n\n".join(map(json.dumps, MESSAGES)).encode(),
}


@pytest.mark.parametrize("form", SAVED)
def test_every_way_of_saving_gives_the_same_history(form, tmp_path):
    path = tmp_path / "my 会话.json"
    path.write_bytes(SAVED[form])
    recording = recordings.load(str(path))
    assert (recording.id, recording.request["messages"]) == ("my 会话", MESSAGES)


def test_a_chat_recordings_system_prompt_becomes_its_first_message():
    user = {"role": "user", "content": "Hi"}
    saved = {"id": "r", "format": "openai", "system": "Be brief.", "messages": [user], "times": [5]}
    recording = recordings.parse(json.dumps(saved).encode(), "file")
    assert recording.request == {"messages": [{"role": "system", "content": "Be brief."}, user]}
    assert recording.times == [None, 5]


def test_a_list_of_responses_items_is_a_responses_request():
    items = [{"role": "user", "content": "Hi"}, {"type": "reasoning", "summary": []}]
    assert recordings.parse(json.dumps(items).encode(), "file").request == {"input": items}


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (b"", "is empty"),
        (b'{"messages": [', "not valid JSON"),
        (b"\x00\xff\xfe\x01", "not valid JSON"),
        (b'{"n": ' + b"1" * 5000 + b"}", "not valid JSON"),
        (b'{"name": "x"}', "neither `messages` nor `input`"),
        (b"7", "neither `messages` nor `input`"),
        (b'[{"type": "user"}]', "holds no messages"),
        (b"[" * 10_000, "nested deeper"),
        (gzip.compress(TEXT.encode())[:60], "damaged gzip"),
        (b'{"messages": [{}], "times": [1, 2]}', "`times` must"),
        (b'{"messages": [{}], "times": [NaN]}', "`times` must"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_error_names_the_file_and_the_cause(data, cause):
    with pytest.raises(BadInput, match=f"^odd.json.*{cause}"):
        recordings.parse(data, "odd.json")


def test_a_file_that_unpacks_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setattr(recordings, "MAX_BYTES", 1_000)
    with pytest.raises(BadInput, match="limit of 1,000 bytes"):
        recordings.parse(gzip.compress(b" " * 100_000), "big")


def test_the_example_says_it_is_scripted_and_names_only_made_up_places():
    example = recordings.example()
    text = json.dumps(example.request).replace("\\n", "\n")
    assert "scripted" in example.warnings[0]
    roots = set(re.findall(r"(?<![\w.:/<*])/\w+/[a-z]\w*", text, re.ASCII))
    assert roots == {"/home/dev", "/dev/null", "/usr/lib"}
    assert set(re.findall(r"\w+@\w+\.(?:com|org|net)\b", text)) == {"dev@example.com"}
