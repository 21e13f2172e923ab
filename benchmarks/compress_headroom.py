"""Headroom 0.42.0 at its fairest setting. compress.py runs this in Headroom's own environment.

That is its coding profile without the protections for recent messages and file reads, so that it does
compress. Its rule-based compressors stand in for its Kompress model, and embedding relevance is absent.
"""

import json
import logging
import os
import sys
import time
from pathlib import Path

from headroom.agent_savings import get_agent_savings_profile
from headroom.transforms import TransformPipeline
from headroom.transforms.content_router import ContentRouter, ContentRouterConfig


class Router(ContentRouter):
    """Only chooses which of Headroom's two rule-based fallbacks replaces Kompress."""

    is_splitting = False

    def _relevance_split_compress(self, *arguments, **options):
        self.is_splitting = True
        try:
            return super()._relevance_split_compress(*arguments, **options)
        finally:
            self.is_splitting = False

    def _get_text_crusher(self):
        return None if self.is_splitting else super()._get_text_crusher()


def compress(case):
    """Each case gets a new pipeline, whose result cache is empty."""
    began = time.process_time()
    config = ContentRouterConfig(
        enable_code_aware=True,
        prefer_code_aware_for_code=True,
        skip_user_messages=False,
        smart_crusher_max_items_after_crush=15,
        smart_crusher_with_compaction=True,
    )
    config.exclude_tools, config.search_group_by_file = {"Grep", "Glob"}, True
    config.protect_recent_code, config.protect_analysis_context = 0, False
    question = case["question"] or "Continue."
    function = {"name": case["tool"], "arguments": json.dumps({"command": case["command"]})}
    result = TransformPipeline(transforms=[Router(config)]).apply(
        messages=[
            {"role": "user", "content": question},
            {
                "role": "assistant",
                "content": None,
                "tool_calls": [{"id": "1", "type": "function", "function": function}],
            },
            {"role": "tool", "tool_call_id": "1", "content": case["text"]},
        ],
        model="gpt-4o",
        model_limit=200_000,
        context=question,
        compress_user_messages=False,
        compress_system_messages=False,
        protect_recent=0,
        protect_analysis_context=False,
        min_tokens_to_compress=10,
        min_chars_for_block_compression=25,
        read_protection_window=0,
    )
    return result.messages[-1]["content"], time.process_time() - began


if __name__ == "__main__":
    logging.getLogger("headroom").setLevel(logging.ERROR)
    os.environ.update(
        get_agent_savings_profile("coding").proxy_env(),
        HEADROOM_PROTECT_READS="0",
        HEADROOM_PROTECT_ANALYSIS_CONTEXT="0",
        HEADROOM_TEXT_CRUSHER="1",
        HEADROOM_KOMPRESS_MAX_TOKENS="1",
    )
    cases, results = map(Path, sys.argv[1:])
    results.write_text(json.dumps([compress(case) for case in json.loads(cases.read_text())]))
