"""A recording as the series of requests that its client sent, weighed on the engine's own counter."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from msgspec import Struct

from elbowroom._base.references import ref_of
from elbowroom.conversation import Call, Message, Result, Text
from elbowroom.conversation.actions import action_of
from elbowroom.conversation.calls import CallLog
from elbowroom.engine.history import FixedPart, TokenCounter
from elbowroom.formats import codec_for, read_messages
from elbowroom.transcripts import Recording


class WeighedMessage(Struct):
    message: Message
    kinds: Mapping[str, int]
    tokens: int
    text: str  # what a model can copy from
    has_output: bool
    position: int | None = None  # in the history, as long as its text is whole


def weigh(counter: TokenCounter, message: Message, position: int | None = None) -> WeighedMessage:
    # A plain-text agent's command is read out of its words, which are already counted.
    sent = tuple(part for part in message.parts if not isinstance(part, Call) or part.id or part.text)
    kinds = counter.weigh(Message(message.role, sent))
    text = "\n".join(part.text for part in message.parts if isinstance(part, Text | Call | Result))
    return WeighedMessage(message, kinds, sum(kinds.values()), text, bool(message.results), position)


# A short result, such as "Done", is the same every time without any work having been repeated.
_LEAST_REPEAT_TOKENS = 50


class ShownOutput(Struct, frozen=True):
    """A tool's output, and the form in which it was sent."""

    ref: str
    shown: str
    label: str
    kind: str
    tokens_before: int
    tokens_after: int


class Timeline:
    def __init__(self, recording: Recording, tokenizer: str) -> None:
        self.recording = recording
        self.codec = codec_for(recording.request)
        self.counter = TokenCounter(self.codec, tokenizer)
        # System messages within the history are weighed as its entries.
        outside = FixedPart(self.codec, self.counter)
        outside.follow({**recording.request, self.codec.key: []})
        self.fixed = {"system": outside.system_tokens, "tools": outside.tool_tokens}
        messages = read_messages(recording.request)
        self.entries = [weigh(self.counter, message, position) for position, message in enumerate(messages)]
        answers = [message.role == "assistant" for message in messages]
        # A request ends where an answer starts, and at the end of a history that still waits for one.
        self.ends = [
            end
            for end in range(1, len(messages) + 1)
            if not answers[end - 1] and answers[end : end + 1] != [False]
        ]

    def time_at(self, end: int) -> float | None:
        """When the request that ends here was sent."""
        times = self.recording.times[max(0, end - 2) : end]
        return next((time for time in reversed(times) if time is not None), None)

    def real_prompt(self, end: int) -> int | None:
        """The provider's count of the request that ends here."""
        return next(iter(self.recording.prompt_tokens[end : end + 1]), None)

    def left_by(self, compaction: int) -> str:
        """What stood for the history after one of the client's compactions: its summary, and any digest."""
        digest = self.recording.digests.get(self.recording.compactions[compaction], "")
        return "\n".join(dict.fromkeys(filter(None, (digest, self.recording.summaries[compaction]))))

    def answer_at(self, end: int) -> Iterator[WeighedMessage]:
        while end < len(self.entries) and self.entries[end].message.role == "assistant":
            yield self.entries[end]
            end += 1

    def calls_at(self, end: int) -> list[Call]:
        return [call for entry in self.answer_at(end) for call in entry.message.calls]

    def label_at(self, end: int) -> str:
        """What the agent did with the request."""
        calls = self.calls_at(end)
        return action_of(calls[0]).label if calls else ""

    def outputs(self) -> Iterator[tuple[ShownOutput, str]]:
        """Each output as the client sent it, with its text."""
        calls = CallLog()
        for entry in self.entries:
            calls.see(entry.message)
            for result in entry.message.results:
                action, ref = action_of(calls.call_for(result)), ref_of(result.text)
                size = self.counter.count(result.text)
                yield ShownOutput(ref, ref, action.label, action.kind, size, size), result.text

    def repeats(self) -> list[ShownOutput]:
        """The outputs that the agent had already got once, in the same words, from the same call."""
        seen, repeated = set(), []
        for output, _ in self.outputs():
            if (output.label, output.ref) in seen and output.tokens_before >= _LEAST_REPEAT_TOKENS:
                repeated.append(output)
            seen.add((output.label, output.ref))
        return repeated
