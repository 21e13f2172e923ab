"""What the tests' gateway loads beside Elbowroom: its keys, and a log of what it would bill."""

import json

from litellm.integrations.custom_logger import CustomLogger
from litellm.proxy._types import ProxyException, UserAPIKeyAuth


async def check_key(request, api_key):
    """LiteLLM keeps virtual keys in a database whose driver downloads programs, so this stands in for it."""
    if api_key.startswith("sk-dummy-"):
        return UserAPIKeyAuth(api_key=api_key)
    if api_key == "while-the-key-database-is-down":
        return UserAPIKeyAuth(token="failed-to-connect-to-db")
    if api_key == "sk-dummy":
        return api_key  # the master key, for LiteLLM's own check
    raise ProxyException("no such key", "auth_error", "key", 401)


class Bills(CustomLogger):
    async def async_log_success_event(self, kwargs, response_obj, start_time, end_time):
        bill = kwargs["standard_logging_object"]
        with open("bills.jsonl", "a") as file:
            print(json.dumps([bill["metadata"]["user_api_key_hash"], bill["prompt_tokens"]]), file=file)


bills = Bills()
