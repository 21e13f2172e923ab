"""Long conversations through the proxy, to a server whose window is far below the budget.

    python -m benchmarks.refusals [FILE]

Each conversation meets another server's wording of "too long". The wordings are those that pi collects in
`packages/ai/src/utils/overflow.ts` (badlogic/pi-mono, MIT). The server is a mock.
FILE holds other wordings, one a line, with `{sent}` and `{limit}` for the numbers.
"""

import logging
import statistics
import sys
import tempfile
from pathlib import Path

from elbowroom.proxy.access import Access
from elbowroom.proxy.server import Options, Server
from elbowroom.proxy.upstream import Upstream
from tests.provider import Provider, Raw, error
from tests.proxy.bodies import long_history, post

WINDOW, BUDGET = 20_000, 200_000
# In rounds of about 650 tokens. One conversation grows past the window; the other is resumed far beyond it.
CONVERSATIONS = {"growing": range(20, 100, 2), "resumed": range(180, 190, 2)}
WORDINGS = {
    "Anthropic": (400, "prompt is too long: {sent} tokens > {limit} maximum"),
    "Anthropic, bytes": (413, "Request exceeds the maximum size"),
    "OpenAI": (400, "Your input exceeds the context window of this model"),
    "LiteLLM": (400, "Requested token count exceeds the model's maximum context length of {limit} tokens"),
    "LiteLLM, before the call": (400, "ContextWindowExceededError: Context Window exceeded for given call."),
    "OpenAI-compatible": (400, "Input length ({sent}) exceeds model's maximum context length ({limit})."),
    "Google": (400, "The input token count ({sent}) exceeds the maximum number of tokens allowed ({limit})"),
    "xAI": (400, "This model's maximum prompt length is {limit} but the request contains {sent} tokens"),
    "Groq": (400, "Please reduce the length of the messages or completion"),
    "OpenRouter": (
        400,
        "This endpoint's maximum context length is {limit} tokens. "
        "However, you requested about {sent} tokens",
    ),
    "Poolside": (400, "Input length {sent} exceeds the maximum allowed input length of {limit} tokens."),
    "Together": (
        400,
        "The input ({sent} tokens) is longer than the model's context length ({limit} tokens).",
    ),
    "llama.cpp": (400, "the request exceeds the available context size, try increasing it"),
    "LM Studio": (400, "tokens to keep from the initial prompt is greater than the context length"),
    "Copilot": (400, "prompt token count of {sent} exceeds the limit of {limit}"),
    "Copilot, bytes": (413, "failed to parse request"),
    "MiniMax": (400, "invalid params, context window exceeds limit"),
    "Kimi": (400, "Your request exceeded model token limit: {limit} (requested: {sent})"),
    "DS4": (400, "Prompt has {sent} tokens, but the configured context size is {limit} tokens"),
    "Cerebras": (400, ""),
    "Mistral": (
        400,
        "Prompt contains {sent} tokens, too large for model with {limit} maximum context length",
    ),
    "z.ai": (400, "Prompt exceeds max length"),
    "DashScope": (400, "Range of input length should be [1, {limit}]"),
    "Ollama": (400, "prompt too long; exceeded max context length by {excess} tokens"),
    "Bedrock": (400, "Input is too long for requested model"),
}


def converse(status, wording, lengths):
    """The client's failed requests, upstream's refusals, and whether the model can still recall."""
    refused = []

    def model(seen):
        if seen.tokens <= WINDOW:
            return ["Done."]
        refused.append(seen)
        said = wording.format(sent=seen.tokens, limit=WINDOW, excess=seen.tokens - WINDOW)
        return error(status, said) if said else Raw([b""], status=status)

    with tempfile.TemporaryDirectory() as folder, Provider(model, thinks=False) as provider:
        store = str(Path(folder, "store.db"))
        options = Options({"": Upstream(provider.url)}, Access(), store=store, budget=BUDGET)
        with Server(options) as proxy, proxy.in_background():
            statuses = [
                post(proxy.url, "chat", long_history("chat", rounds)).status_code for rounds in lengths
            ]
    return sum(one != 200 for one in statuses), len(refused), bool(provider.turns[-1].tools)


def main():
    logging.disable(logging.WARNING)
    lines = Path(sys.argv[1]).read_text(encoding="utf-8").splitlines() if sys.argv[1:] else []
    wordings = {line: (400, line) for line in lines} or WORDINGS
    for name, lengths in CONVERSATIONS.items():
        results = {server: converse(*wording, lengths) for server, wording in wordings.items()}
        for server, (failed, refused, recalls) in results.items():
            print(f"  {server:26} {failed:3} failed, {refused:3} refused upstream, recall: {recalls}")
        whole = sum(not failed and recalls for failed, _, recalls in results.values())
        refusals = [refused for _, refused, _ in results.values()]
        print(
            f"{name}: {whole} of {len(results)} conversations of {len(lengths)} requests had no failure; "
            f"refusals upstream: median {statistics.median(refusals)}, most {max(refusals)}"
        )


if __name__ == "__main__":
    main()
