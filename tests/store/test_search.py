"""Search, on both databases."""

from datetime import datetime

import pytest

from elbowroom import BadInput
from elbowroom._base.references import ref_of
from elbowroom.store import Document, scopes, search, sqlite
from tests.store.saving import found, keep

QUERIES = {
    "def fetch_user_profile(account_id):": [
        "fetch_user_profile",
        "fetchUserProfile",
        "user_profile",
        "fetch user",
    ],
    "const parser = new XMLHttpReader();": [
        "XMLHttpReader",
        "xmlhttpreader",
        "HttpReader",
        "xml_http_reader",
    ],
    "modified: src/net/retry-policy.go": ["src/net/retry-policy.go", "retry-policy.go", r"net\retry-policy"],
    "commit 9fceb02d0ae598e95dc970b74767f19372d61af8": ["9fceb02", "9FCEB02D0A"],
    "write failed: ERR_NOSPACE on /dev/sda1": [
        "NOSPACE",
        "nospace",
        "/dev/sda1",
        "why did the write fail",
        "OSPAC",
    ],
    "the workers were restarted twice": ["worker", "restarting workers", '"were restarted"'],
    "数据库连接超时，请重试": ["连接超时", "超时", "库", "数据库 重试", "为什么连接会超时"],
    "設定ファイルが見つかりません": ["ファイル", "見つかりません"],
    "데이터베이스에 연결할 수 없습니다": ["데이터베이스", "연결"],
    "ไม่พบไฟล์ที่ระบุ": ["ไฟล์"],
    "फ़ाइल नहीं मिली": ["नहीं मिली"],
    "Соединение разорвано; Straße, café, ＡＢＣ１２３": [
        "СОЕДИНЕНИЕ",
        "strasse",
        "cafe",
        "cafe\u0301",
        "abc123",
    ],
    "left <=> right 🚀 at 10.20.30.41:8443": ["<=>", "🚀", "10.20.30.41", "8443"],
}


def test_names_paths_phrases_and_other_scripts_are_found_first(store):
    keep(store, *QUERIES, "a user of the net", "profile the parser", "10.20.30.40", "连续 接收")
    for text, queries in QUERIES.items():
        for query in queries:
            assert [hit.snippet for hit in store.search(query)][:1] == [text], query


def test_a_phrase_in_quotes_is_required(store):
    apart, together = keep(store, "refused a connection to the peer", "peer: connection closed <=>")
    for query in ['"connection refused"', 'peer "connection refused"', '"peer left" peer', 'peer "<!>"']:
        assert found(store, query) == [], query
    assert found(store, 'refused "connection closed"') == found(store, 'peer "<=>"') == [together]
    assert found(store, "connection refused")[0] == apart


def test_a_chinese_word_is_not_found_by_its_start_or_across_a_full_stop(store):
    keep(store, "所有文件都已保存", "这就是所有。权限不够")
    assert found(store, "所有权") == found(store, '"所有权"') == []
    owned = keep(store, "变量的所有权被移动")
    assert found(store, "所有权") == owned


def test_a_near_miss_names_what_it_lacks(store):
    keep(store, "the lease expired", "the lease was renewed", "所有文件")
    hits = store.search("why was the Lease renewed?")
    assert [(hit.partial, hit.missing) for hit in hits] == [(False, ()), (True, ("renewed",))]
    assert [hit.missing for hit in store.search("所有权规则")] == [("所有权规则",)]


def test_a_query_is_never_syntax(store):
    (ref,) = keep(store, "alpha AND beta NOT gamma")
    for query in [
        'alpha"',
        "alpha*",
        "NOT alpha",
        "terms:alpha",
        "(alpha",
        "alpha' | !'",
        "alpha\0",
        "\ud800alpha",
    ]:
        assert found(store, query) == [ref], query
    for query in ["", " ", "*", '"', "%", "§s1", "absent"]:
        assert found(store, query) == [], query


def test_a_hit_deep_in_a_long_text_has_its_line(store):
    lines = [f"step {n} went well, as naïve ﬁlters do" for n in range(1, 9001)]
    lines[7000] = "x" * 3000 + " Checksum Mismatch " + "y" * 3000
    keep(store, "\n".join(lines))
    (hit,) = store.search("checksum mismatch")
    assert hit.line == 7001
    assert "Checksum Mismatch" in hit.snippet and len(hit.snippet) < 300


def test_a_phrase_is_found_across_the_end_of_a_passage(store):
    refs = keep(store, *("pad " * count + "quick brown fox" + " pad" * 99 for count in range(1995, 2002)))
    hits = store.search('"quick brown fox"')
    assert sorted(ref for hit in hits for ref in (hit.ref, *hit.similar)) == sorted(refs)


def test_an_old_phrase_outranks_many_newer_texts_with_its_words(store):
    (phrase,) = keep(store, "and then: connection refused by peer")
    keep(store, *(f"peer {n} refused a new connection by mail" for n in range(120)))
    assert found(store, "connection refused by peer")[0] == phrase


def test_common_words_are_compared_in_recent_texts_and_a_quoted_phrase_in_all(store, monkeypatch):
    monkeypatch.setattr(search, "_VOTES", 10)
    monkeypatch.setattr(sqlite, "_ERA_BITS", 3)
    (old,) = keep(store, "red apple")
    keep(store, *(f"{word} {n}" for n in range(30) for word in ("red", "apple")))
    (recent,) = keep(store, "an apple, red")
    keep(store, *(f"{word} {n}" for n in range(30, 38) for word in ("red", "apple")))
    assert found(store, "red apple", limit=1) == [recent]
    assert found(store, '"red apple"') == [old]


def test_a_rare_word_outweighs_common_ones(store):
    (rare,) = keep(store, "zeppelin")
    keep(store, *(f"build error {n}" for n in range(120)))
    assert found(store, "build error zeppelin")[0] == rare


def test_the_exact_spelling_comes_first_and_then_the_newest(store):
    exact, older, newer = keep(store, "call load_config", "call loadConfig 1", "call loadConfig 2")
    assert found(store, "load_config") == [exact, newer, older]


def test_a_long_text_does_not_crowd_out_the_others(store):
    refs = keep(store, "one timeout", "timeout " * 300_000)
    assert sorted(found(store, "timeout")) == sorted(refs)


def test_a_label_finds_its_text(store):
    (ref,) = keep(store, "print(1)", label="Read: app/billing.py")
    keep(store, "billing is done elsewhere")
    assert found(store, "billing.py")[0] == ref


def test_scopes(store):
    a, shared = keep(store, "word a", "word shared", session="a", project="p")
    (b,) = keep(store, "word b", session="b", project="p")
    c, _ = keep(store, "word c", "word shared", session="c", project="q")
    assert set(found(store, "word", session="a")) == {a, shared}
    assert set(found(store, "word", session="c")) == {c, shared}
    assert set(found(store, "word", project="p")) == {a, b, shared}
    assert set(found(store, "word", project="q")) == {c, shared}
    assert sorted(found(store, "word")) == sorted([a, b, c, shared])
    assert found(store, "word", session="none") == found(store, "word", project="none") == []


def test_an_unsearchable_text_is_found_once_it_is_saved_as_searchable(store):
    store.save(session="s", documents=[Document("hidden", "message", searchable=False)])
    assert found(store, "hidden") == []
    keep(store, "hidden")
    assert found(store, "hidden") == [ref_of("hidden")]


def test_the_limit(store):
    keep(store, *(f"item {n}" for n in range(300)))
    assert [len(found(store, "item", limit=limit)) for limit in (1, 250, 1000)] == [1, 250, 300]
    for query, limit in [("item", 0), ("item", 1001), ("item", "3"), (None, 1), ("x" * 10_001, 1)]:
        with pytest.raises(BadInput):
            store.search(query, limit=limit)


def test_runs_that_differ_only_in_their_numbers_are_one_hit_and_the_newest_is_shown(store):
    runs = [
        f"ok ledger/sync {n}.2s\n" + "".join(f"checked the {word} table\n" for word in "abcdefg")
        for n in range(5)
    ]
    refs = keep(store, *runs)
    (hit,) = store.search("ledger")
    assert (hit.ref, sorted(hit.similar)) == (refs[-1], sorted(refs[:-1]))


def test_an_explanation_outranks_a_long_output_that_repeats_the_words(store):
    said = "The upload fails because the lease is dropped before the retry."
    output = "\n".join(f"def upload_{n}(lease): return retry(lease, fail={n})" for n in range(150))
    store.save(session="s", documents=[Document(said, "assistant"), Document(output, "result")])
    assert found(store, "Why does the upload fail after a dropped lease?")[0] == ref_of(said)


@pytest.mark.parametrize(
    ("filters", "wanted"),
    [
        ({"role": "user"}, ["deploy it"]),
        ({"role": "tool"}, ["deploy broke", "deploy went well"]),
        ({"failed": True}, ["deploy broke"]),
        ({"since": "2026-03-02", "until": "2026-03-05"}, ["deploy broke"]),
    ],
)
def test_filters(store, filters, wanted):
    def on(day):
        return datetime(2026, 3, day, 12).timestamp()

    documents = [
        Document("deploy it", "user", turn=0, time=on(1)),
        Document("deploy broke", "result", turn=1, time=on(3), failed=True),
        Document("deploy went well", "result", turn=2, time=on(6)),
    ]
    store.save(session="s", documents=documents)
    assert sorted(hit.snippet for hit in store.search("deploy", **filters)) == wanted


@pytest.mark.parametrize("filters", [{"role": "boss"}, {"since": "lately"}, {"failed": "maybe"}])
def test_a_bad_filter_is_named(store, filters):
    with pytest.raises(BadInput, match=next(iter(filters.values()))):
        store.search("deploy", **filters)


@pytest.mark.parametrize("most_listed", [0, 100])
@pytest.mark.parametrize("project", [None, "app"])
def test_filters_find_the_same_in_whatever_order_sessions_were_archived(
    store, monkeypatch, most_listed, project
):
    monkeypatch.setattr(scopes, "_MOST_LISTED", most_listed)

    def say(session, day, text, kind="user", failed=False):
        document = Document(text, kind, turn=1, time=day * 86_400.0, failed=failed)
        store.save(session=session, project="app", documents=[document], imported=True)

    say("before", 1, "gate shared")
    say("wanted", 5, "gate shared")
    say("wanted", 5, "gate own")
    say("wanted", 5, "gate stuck", "result", failed=True)
    say("after", 9, "gate late")
    say("after", 9, "gate shared")
    store.forget(session="before")  # the shared text is now indexed under the latest session

    def texts(**filters):
        hits = store.search("gate", project=project, since=4 * 86_400, until=6 * 86_400, **filters)
        assert {hit.session for hit in hits} == {"wanted"}
        return sorted(hit.snippet for hit in hits)

    assert texts() == ["gate own", "gate shared", "gate stuck"]
    assert texts(role="user") == ["gate own", "gate shared"]
    assert texts(failed=True) == texts(role="tool") == ["gate stuck"]
    assert store.search("gate", project=project, role="agent") == []
