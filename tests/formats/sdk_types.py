"""The types of the installed Anthropic and OpenAI SDKs, and a sample value of any of them."""

import collections.abc
import types
import typing

import anthropic.types
import anthropic.types.beta
import openai.types.chat
import openai.types.responses
import pydantic
import typing_extensions
from openai.types.beta.beta_response_input_item_param import BetaResponseInputItemParam
from openai.types.beta.beta_response_stream_event import BetaResponseStreamEvent

claude, beta = anthropic.types, anthropic.types.beta
chat, responses = openai.types.chat, openai.types.responses
_WRAPPERS = (typing.Annotated, typing.Required, typing.NotRequired)


def members(annotation):
    origin, arguments = typing.get_origin(annotation), typing.get_args(annotation)
    if hasattr(annotation, "__value__"):
        return members(annotation.__value__)
    if origin in _WRAPPERS:
        return members(arguments[0])
    if origin in (typing.Union, types.UnionType):
        return [member for argument in arguments for member in members(argument)]
    return [] if annotation is type(None) else [annotation]


def fields(record):
    """Each field's type, and whether it is required. Empty for anything but a record."""
    if typing_extensions.is_typeddict(record):
        hints = typing_extensions.get_type_hints(record, include_extras=True)
        return {name: (hint, typing.get_origin(hint) is typing.Required) for name, hint in hints.items()}
    if isinstance(record, type) and issubclass(record, pydantic.BaseModel):
        return {
            one.alias or name: (one.annotation, one.is_required())
            for name, one in record.model_fields.items()
        }
    return {}


def by_kind(*unions, field="type"):
    """The records of these unions, by each value of their discriminator."""
    return {
        kind: record
        for union in unions
        for record in members(union)
        for literal in members(fields(record).get(field, (None,))[0])
        for kind in typing.get_args(literal)
    }


def listed_in(record, *names):
    """The types of the elements of a record's lists."""
    hints = [hint for name, (hint, _) in fields(record).items() if name in names]
    return [typing.get_args(one)[0] for hint in hints for one in members(hint) if _is_list(one)]


def _is_list(annotation):
    origin = typing.get_origin(annotation)
    return origin in (list, collections.abc.Iterable, collections.abc.Sequence) or "SequenceNotStr" in str(
        origin
    )


def sample(annotation):
    """A value with the required fields."""
    first = members(annotation)[0]
    if typing.get_origin(first) in (typing.Literal, typing_extensions.Literal):
        return typing.get_args(first)[0]
    if _is_list(first):
        return [sample(typing.get_args(first)[0])]
    if found := fields(first):
        return {
            name: sample(hint) for name, (hint, is_required) in found.items() if is_required or name == "type"
        }
    return {str: "x1", int: 0, float: 0.5, bool: False}.get(first, {})


ANTHROPIC_BLOCKS = by_kind(claude.ContentBlock, claude.ContentBlockParam, beta.BetaContentBlockParam)
ANTHROPIC_REPLY_BLOCKS = by_kind(claude.ContentBlock, beta.BetaContentBlock)
ANTHROPIC_RESULT_BLOCKS = by_kind(*listed_in(beta.BetaToolResultBlockParam, "content"))
ANTHROPIC_EVENTS = by_kind(claude.RawMessageStreamEvent, beta.BetaRawMessageStreamEvent)
ANTHROPIC_DELTAS = by_kind(claude.RawContentBlockDelta, beta.BetaRawContentBlockDelta)

ITEMS = by_kind(BetaResponseInputItemParam, responses.ResponseInputItemParam)
REPLY_ITEMS = by_kind(responses.ResponseOutputItem)
RESPONSES_EVENTS = by_kind(BetaResponseStreamEvent, responses.ResponseStreamEvent)
_HOLDERS = [
    record
    for union in (
        BetaResponseInputItemParam,
        responses.ResponseInputItemParam,
        chat.ChatCompletionMessageParam,
    )
    for record in members(union)
    if record is not ITEMS["reasoning"] and "Reasoning" not in record.__name__
]
OPENAI_BLOCKS = by_kind(*(one for record in _HOLDERS for one in listed_in(record, "content", "output")))
CHAT_ROLES = by_kind(chat.ChatCompletionMessageParam, field="role")
CHAT_DELTA_FIELDS = fields(chat.chat_completion_chunk.ChoiceDelta)

REQUEST_FIELDS = {
    "anthropic": fields(beta.message_create_params.MessageCreateParamsBase)
    | fields(claude.message_create_params.MessageCreateParamsBase),
    "openai": fields(chat.completion_create_params.CompletionCreateParamsBase),
    "responses": fields(responses.response_create_params.ResponseCreateParamsBase),
}
