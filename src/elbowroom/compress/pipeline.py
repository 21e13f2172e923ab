"""One compression from start to end: try each compressor, put the marker on, and check the result."""

from collections.abc import Callable, Sequence
from functools import partial

from elbowroom._base.references import MARK, RECALL_TOOL
from elbowroom.compress import UNCHANGED, Compressor, Earlier, Shrunk, repeats
from elbowroom.compress.excerpt import both_ends
from elbowroom.compress.job import Draft, Job, weight
from elbowroom.compress.kinds import is_already_short, may_be_edited, plan_for

_LEAST_GAIN = 0.12
_LINE_WEIGHT = 4
_MARKER_CHARS = 220
_TRIES_UNDER_CAP = 5


def _marked(draft: Draft, ref: str, job: Job) -> Shrunk:
    outcome = "the call FAILED; " if job.failed else ""
    way_back = f"The original is intact: {RECALL_TOOL} {ref}, by {draft.selector} or grep"
    return Shrunk(f"{MARK}: {outcome}{draft.extent}. {way_back}]\n{draft.body}", draft.kind)


def _built_in(text: str, ref: str, job: Job, earlier: Sequence[Earlier]) -> Shrunk | None:
    plan = plan_for(text, job)
    if plan is None:
        return None
    result = None
    # Room is in weight and the cap in characters, so a result may need another try with less.
    for _ in range(_TRIES_UNDER_CAP):
        short = _marked(plan(job), ref, job)
        if job.max_chars is None or len(short.text) <= job.max_chars:
            result = short
            break
        spent = min(job.ceiling, weight(short.text))
        job = job._replace(ceiling=int(0.9 * spent * job.max_chars / len(short.text)))
    if similar := repeats.similar(text, earlier):
        repeat = _marked(similar, ref, job)
        if len(repeat.text) < 0.6 * len(result.text if result else text) and job.allows(repeat.text):
            return repeat
    return result


def _third_party(text: str, ref: str, job: Job, compressor: Compressor) -> Shrunk | None:
    short = compressor(text, query=job.query, tool=job.tool, command=job.command)
    if short is None:
        return None
    if not isinstance(short, str):
        raise TypeError(f"it returned {type(short).__name__}, not text or None")
    extent = f"{len(text):,} characters shortened to {len(short):,} by {compressor.name}"
    return _marked(Draft(compressor.name, short, extent), ref, job)


def _same(text: str, ref: str, job: Job, earlier: Sequence[Earlier]) -> Shrunk | None:
    found = repeats.same(text, earlier)
    return found and _marked(found, ref, job)


def _cut(text: str, ref: str, job: Job, limit: int) -> Shrunk:
    """The last resort under a hard cap."""
    if limit < 2 * _MARKER_CHARS:
        return Shrunk(f"{MARK}: {'FAILED; ' if job.failed else ''}omitted, see {ref}]"[:limit], "cut")
    return _marked(Draft("cut", both_ends(text, limit - _MARKER_CHARS), "both ends shown"), ref, job)


def _is_worthwhile(short: str, text: str, job: Job) -> bool:
    if not job.allows(text):
        return job.allows(short)
    if len(short) >= len(text):
        return False
    # Weight takes a line's end and indentation to be almost free, but they cost about a token.
    after, before = (0 if job.in_passing else _LINE_WEIGHT * each.count("\n") for each in (short, text))
    return weight(short) + after < (1 - _LEAST_GAIN) * (job.size + before)


def run(text: str, ref: str, job: Job, earlier: Sequence[Earlier], extra: Sequence[Compressor]) -> Shrunk:
    job = job._replace(size=weight(text) - text.count("\r\n"))
    if job.max_chars is not None:
        job = job._replace(ceiling=max(min(job.ceiling, job.max_chars - _MARKER_CHARS), 1))
    attempts: list[tuple[str, Callable[[], Shrunk | None]]] = []
    if not is_already_short(text, job):
        attempts.append((repeats.KIND, partial(_same, text, ref, job, earlier)))
        if not may_be_edited(job):
            attempts += [(other.name, partial(_third_party, text, ref, job, other)) for other in extra]
        attempts.append(("built-in", partial(_built_in, text, ref, job, earlier)))
    fault = None
    for name, attempt in attempts:
        try:
            result = attempt()
        except Exception as error:  # the host must keep working, and the caller records why
            fault = f"the {name} compressor failed: {type(error).__name__}: {error}"
            continue
        if result and _is_worthwhile(result.text, text, job):
            return result._replace(fault=fault)
    if job.max_chars is not None and len(text) > job.max_chars:
        return _cut(text, ref, job, job.max_chars)._replace(fault=fault)
    return Shrunk(text, UNCHANGED, fault=fault)
