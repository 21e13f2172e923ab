"""Claude Code and Codex themselves, through folds and recalls, against the strict provider."""

import json

import pytest

from tests.home import stored_events
from tests.provider import Call, Provider, script
from tests.proxy.agents import ClaudeCode, Codex
from tests.proxy.bodies import server_log
from tests.proxy.errand import DETAIL, REF, Errand, assert_done_well, digest_of, files, kills, search
from tests.proxy.serving import ELBOWROOM, KEY, ProxyProcess, metric, taking_turns
from tests.store.postgres import running_server

pytestmark = pytest.mark.slow

COUNT = 16
FILES = files(COUNT, 80)


@pytest.fixture
def provider(box):
    """Inside the sandbox's network."""
    with Provider() as running:
        yield running


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_run_takes_an_agent_through_folds_and_recalls(box, provider, kind):
    agent = kind(box, FILES)
    errand = provider.model = Errand(agent.read, COUNT)
    answer = agent.run(provider.url, before=[*ELBOWROOM, "run", "--budget", agent.budget, "--"])
    assert_done_well(errand, provider, answer, agent.budget)
    assert "recalls: 2, faults: 0" in agent.stderr


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_an_agent_goes_on_when_the_proxy_is_killed(box, provider, kind):
    agent = kind(box, FILES)
    with ProxyProcess(provider.url, "--budget", agent.budget) as proxy:
        errand = provider.model = Errand(agent.read, COUNT, kills(proxy, COUNT))
        answer = agent.run(proxy.url)
    assert_done_well(errand, provider, answer, agent.budget)


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_two_replicas_take_turns_with_an_agent(box, provider, kind):
    agent = kind(box, FILES)
    errand = provider.model = Errand(agent.read, COUNT)
    with running_server() as postgres:
        options = (provider.url, "--budget", agent.budget, "--store", postgres.new_database())
        with ProxyProcess(*options) as one, ProxyProcess(*options) as other, taking_turns(one, other) as url:
            answer = agent.run(url)
            served = [metric(replica.url, "requests_total") for replica in (one, other)]
    assert_done_well(errand, provider, answer, agent.budget)
    assert min(served) >= COUNT // 2


def test_claude_code_resumes_forks_and_compacts_a_folded_session(box, provider):
    agent = ClaudeCode(box, FILES)
    run = [*ELBOWROOM, "run", "--budget", agent.budget, "--"]
    provider.model = Errand(agent.read, COUNT)
    agent.run(provider.url, before=run)
    provider.model = script()
    for more in (["Again."], ["--fork-session", "Once more."]):
        last = provider.turns[-1]
        agent.run(provider.url, before=run, arguments=["-p", "--continue", *more])
        assert provider.turns[-1].extends(last) or digest_of(provider.turns[-1]) != digest_of(last)
    provider.model = script(["<summary>Every module was read.</summary>"])
    agent.run(provider.url, before=run, arguments=["-p", "--continue", "/compact"])
    assert provider.rejections == []
    # The client itself now puts its last thinking behind the summary, which the proxy has to mend.
    assert agent.run(provider.url, before=run, arguments=["-p", "--continue", "And now?"]).strip() == "done"
    assert "Every module was read." in provider.turns[-1].text
    assert max(turn.tokens for turn in provider.turns) <= agent.budget


def test_a_subagent_of_claude_code_is_a_conversation_of_its_own(box, provider):
    agent = ClaudeCode(box, FILES)
    errand = Errand(agent.read, COUNT)
    task = {"description": "Read", "prompt": "Read every module.", "run_in_background": False}
    parent = script([Call("Agent", task | {"subagent_type": "general-purpose"})])
    provider.model = lambda seen: (errand if "x-claude-code-agent-id" in seen.headers else parent)(seen)
    agent.run(provider.url, before=[*ELBOWROOM, "run", "--budget", agent.budget, "--"])
    first, *_, last = (turn for turn in provider.turns if "x-claude-code-agent-id" not in turn.headers)
    assert last.extends(first)
    assert DETAIL in last.text
    assert errand.was_in_view is False
    assert provider.rejections == []


def test_claude_code_keeps_its_deferred_tools_and_loads_one(box, provider):
    agent = ClaudeCode(box)
    provider.model = script(
        [Call("ToolSearch", {"query": "select:WebFetch"})], [search("anything")], [agent.read("a")]
    )
    agent.run(provider.url, before=[*ELBOWROOM, "run", "--"])
    assert "WebFetch" not in provider.turns[0].tools
    assert "tool_reference" in provider.turns[-1].text
    assert (provider.rejections, provider.breaks) == ([], [])


def test_run_outranks_a_base_url_in_the_settings_of_claude_code(box, provider):
    box.write(".claude/settings.json", {"env": {"ANTHROPIC_BASE_URL": provider.url}})
    ClaudeCode(box).run(None, before=[*ELBOWROOM, "run", "--"])
    assert "elbowroom_recall" in provider.turns[0].tools


def test_run_serves_codex_with_its_own_provider(box, provider):
    """That provider tries a WebSocket first, and compresses its requests."""
    agent = Codex(box)
    box.write(".codex/config.toml", agent.quiet)
    provider.model = script([search("watchword")], ["found nothing"])
    command = [*ELBOWROOM, "run", "--upstream", provider.url, "--", *agent.program, *agent.arguments]
    finished = box.execute(command, env=agent.variables(CODEX_API_KEY=KEY))
    assert finished.stdout.strip() == "found nothing", finished.stderr
    assert provider.turns[0].headers["authorization"] == f"Bearer {KEY}"
    assert provider.rejections == []


def test_with_the_hooks_an_output_is_compressed_once_and_the_client_recalls_it(box, provider):
    assert box.elbowroom("install", "claude-code").returncode == 0
    agent = ClaudeCode(box, {"server.log": server_log(400)})

    def recalling(seen):
        name = next(name for name in seen.tools if "elbowroom" in name and name.endswith("recall"))
        return [Call(name, {"ref": REF.search(seen.results[0])[0], "lines": "201"})]

    provider.model = script([Call("Bash", {"command": "cat server.log"})], recalling)
    agent.run(
        provider.url,
        before=[*ELBOWROOM, "run", "--"],
        arguments=["-p", "Is it well?", "--allowedTools", "Bash"],
    )
    assert ["worker 200 took" in result for result in provider.turns[-1].results] == [False, True]
    compressions = stored_events(box.home / ".elbowroom/store.db", kinds=["compress"])
    assert [event.data["via"] for event in compressions] == ["compress"]
    assert len([name for name in provider.turns[0].tools if name.endswith("recall")]) == 1
    assert (provider.rejections, provider.breaks) == ([], [])


@pytest.mark.parametrize(
    ("kind", "setting"),
    [(ClaudeCode, ["--autocompact", "100k"]), (Codex, ["-c", "model_auto_compact_token_limit=40000"])],
)
def test_the_default_budget_folds_before_a_compaction_that_the_user_has_set(box, provider, kind, setting):
    agent = kind(box, files(COUNT, 160))
    errand = provider.model = Errand(agent.read, COUNT)
    answer = agent.run(provider.url, before=[*ELBOWROOM, "run", "--"], arguments=[*agent.arguments, *setting])
    assert DETAIL in answer and errand.was_in_view is False and digest_of(provider.turns[-1])
    assert not any(
        "CHECKPOINT COMPACTION" in turn.text or "<summary>" in turn.text for turn in provider.turns
    )


def test_what_a_script_of_codex_recalls_reaches_the_model_whole(box, provider):
    agent = Codex(box, {"server.log": server_log(400)})
    variables = agent.point_at(provider.url)
    box.elbowroom("install", "codex", env=variables)

    def recalling(printed):
        def reply(seen):
            asked = json.dumps({"ref": REF.search(seen.results[0])[0], "lines": "1-200"})
            return [Call("exec", f"const got = await tools.mcp__elbowroom__recall({asked}); text({printed})")]

        return reply

    # Codex starts its MCP servers in the background.
    log = Call("exec", 'text((await tools.exec_command({"cmd": "sleep 4; cat server.log"})).output)')
    provider.model = script([log], recalling("got"), recalling("got.content[0].text"))
    box.execute([*ELBOWROOM, "run", "--", *agent.program, *agent.arguments], env=variables)
    compressed, *recalled = (result.count("took job") for result in provider.turns[-1].results)
    assert compressed < 100 and len(recalled) == 2 and min(recalled) > 190  # Codex adds a heading


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_cost_counts_each_request_once_from_the_transcript_and_the_proxy(box, provider, kind):
    agent = kind(box, FILES)
    provider.model = script([search("stock")], [agent.read("module_1.py")])
    agent.run(provider.url, before=[*ELBOWROOM, "run", "--"])
    report = box.elbowroom("cost", "--json", env=agent.point_at(provider.url)).stdout
    assert json.loads(report)["totals"]["requests"] == len(provider.turns) == 3


@pytest.mark.parametrize("kind", [ClaudeCode, Codex])
def test_an_agent_can_send_a_gateway_its_token(box, provider, kind):
    agent, token = kind(box), "a-token-0123456789"
    with ProxyProcess(provider.url, "--tokens", box.write("tokens.txt", f"ann {token}\n")) as proxy:
        variables = agent.point_at(proxy.url) | {"ANTHROPIC_CUSTOM_HEADERS": f"x-elbowroom-token: {token}"}
        if kind is Codex:
            with (box.home / ".codex/config.toml").open("a") as config:
                config.write('env_http_headers = { x-elbowroom-token = "TOKEN" }\n')
        finished = box.execute(
            [*agent.program, *agent.arguments], proxy.url, env=variables | {"TOKEN": token}
        )
    assert finished.stdout.strip() == "done"
    assert token not in str(provider.turns[0].headers)
