import json
import os
import signal
import subprocess
import sys
import urllib.request
from urllib.parse import urlsplit

import pytest

from elbowroom.cli import main
from tests.dashboard.serving import serving


def test_it_listens_on_loopback_under_a_token_of_this_run(site, tmp_path):
    assert site.dashboard.socket.getsockname()[0] == "127.0.0.1"
    status, page, headers = site.get(urlsplit(site.url).path)
    assert (status, headers["Cache-Control"], headers["Referrer-Policy"]) == (200, "no-store", "no-referrer")
    assert "default-src 'none'" in page
    with serving(tmp_path) as other:
        assert other.get(urlsplit(site.url).path)[0] == 403


@pytest.mark.parametrize("path", ["/", "//", "/api/search", "/{short}/", "/{token}x/api/search", "/%C3%A9/"])
def test_without_the_token_nothing_is_served(site, path):
    token = site.dashboard.token
    status, body, headers = site.get(path.format(token=token, short=token[:-1]))
    assert status == 403 and token not in body + str(headers)


def test_a_request_under_another_hosts_name_is_refused(site):
    path = urlsplit(site.url).path
    assert site.get(path, Host="other.invalid")[0] == 403
    assert site.get(path, Host="localhost:9000")[0] == 200


def test_the_address_given_to_a_browser_works_once(site):
    path = urlsplit(site.dashboard.single_use_url()).path
    assert site.dashboard.token not in path
    status, _, headers = site.get(path)
    assert (status, headers["Location"]) == (303, urlsplit(site.url).path)
    assert site.get(path)[0] == 403


def test_it_serves_no_files_and_takes_no_writes(site, tmp_path):
    (tmp_path / "log.jsonl").write_text("{}")
    root = urlsplit(site.url).path
    assert site.get(f"{root}../log.jsonl")[0] == 404
    assert site.get(f"{root}api/search", "POST")[0] == 501
    assert "no longer there" in site.ask("conversation", 400, key=tmp_path / "log.jsonl")["error"]


def test_a_fault_in_one_view_is_reported_and_the_others_go_on(site):
    site.dashboard.questions["spend"] = lambda parameters: 1 / 0
    assert "ZeroDivisionError" in site.ask("spend", 500)["error"]
    assert site.ask("search", q="x")["hits"] == []


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["--port", "70000"], "a port is a number"),
        (["--port", "{port}"], "cannot listen on port"),
        (["no-such-folder"], "not a directory"),
        (["--store", "no-such.db"], "no store at"),
    ],
)
def test_bad_arguments_name_their_cause(site, arguments, cause, capsys):
    port = site.dashboard.server_address[1]
    assert main(["dashboard", *(argument.format(port=port) for argument in arguments)]) == 2
    assert cause in capsys.readouterr().err


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_the_command_starts_a_browser_without_the_token_and_stops_on_interrupt(tmp_path):
    browser = tmp_path / "browser"
    browser.write_text('#!/bin/sh\necho "$1"\n')
    browser.chmod(0o755)
    with subprocess.Popen(
        [sys.executable, "-m", "elbowroom", "dashboard"],
        env={**os.environ, "BROWSER": str(browser)},
        stdout=subprocess.PIPE,
        text=True,
        # A test run in the background inherits an ignored interrupt.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            url, _, opened = (process.stdout.readline().split()[-1] for _ in range(3))
            assert urlsplit(url).path.strip("/") not in opened
            assert urllib.request.urlopen(opened).url == url
            assert json.load(urllib.request.urlopen(f"{url}api/conversations"))["conversations"] == []
        finally:
            process.send_signal(signal.SIGINT)
    assert process.returncode == 0
