"""One compression from start to end: try each compressor, put the marker on, and check the result."""

from collections.abc import Callable, Sequence
from functools import partial

from elbowroom._base.references import MARK, RECALL_TOOL
from elbowroom.compress import SMALL_CHARS, UNCHANGED, repeats
from elbowroom.compress.contract import Compressor, Earlier, Shrunk
from elbowroom.compress.excerpt import both_ends
from elbowroom.compress.exemptions import SWITCH
from elbowroom.compress.job import COMPLETE_IN_PASSING, Draft, Job, weight
from elbowroom.compress.kinds import is_already_short, plan_for
from elbowroom.compress.origins import may_be_edited, runs_commands, with_origin

_LINE_WEIGHT = 4
_MARKER_CHARS = 220
_TRIES_UNDER_CAP = 6
# Hosts add these to a result, and they may hold what the user said in mid-turn.
_HOSTS_ADDITIONS = ("\n\n[OUT-OF-BAND USER MESSAGE", "\n<system-reminder>")


def _marked(draft: Draft, ref: str, job: Job) -> str:
    outcome = "the call FAILED; " if job.failed else ""
    way_back = f"The original is intact: {RECALL_TOOL} {ref}, by {draft.selector} or grep"
    is_roomy = job.max_chars is None or job.max_chars >= SMALL_CHARS
    if is_roomy and runs_commands(job.tool) and not (job.asked or draft.drops_only_noise):
        way_back += f". {SWITCH}=0 before a command leaves it whole"
    return f"{MARK}: {outcome}{draft.extent}. {way_back}]\n{draft.body}"


def _built_in(text: str, ref: str, job: Job, earlier: Sequence[Earlier]) -> Draft | None:
    plan = plan_for(text, job)
    if plan is None:
        return None
    # Room is in weight and the cap in characters, so a result may need another try with less.
    for _ in range(_TRIES_UNDER_CAP):
        draft = plan(job)
        short = _marked(draft, ref, job)
        if job.max_chars is None or len(short) <= job.max_chars:
            break
        spent = min(job.ceiling, weight(short))
        job = job._replace(ceiling=int(0.9 * spent * job.max_chars / len(short)))
    if not job.is_printed and (similar := repeats.similar(text, earlier)):
        repeat = _marked(similar, ref, job)
        is_safer = job.is_worthwhile(weight(short), weight(repeat)) or not draft.drops_only_noise
        if len(repeat) < 0.6 * len(short) and is_safer and job.allows(repeat):
            return similar
    return draft


def _third_party(text: str, job: Job, compressor: Compressor) -> Draft | None:
    short = compressor(text, query=job.query, tool=job.tool, command=job.command)
    if short is None:
        return None
    if not isinstance(short, str):
        raise TypeError(f"it returned {type(short).__name__}, not text or None")
    extent = f"{len(text):,} characters shortened to {len(short):,} by {compressor.name}"
    return Draft(compressor.name, short, extent)


def _cut(text: str, ref: str, job: Job, limit: int) -> str:
    """The last resort under a hard cap."""
    if limit < 2 * _MARKER_CHARS:
        return f"{MARK}: {'FAILED; ' if job.failed else ''}omitted, see {ref}]"[:limit]
    return _marked(Draft("cut", both_ends(text, limit - _MARKER_CHARS), "both ends shown"), ref, job)


def _is_worthwhile(short: str, draft: Draft, text: str, job: Job) -> bool:
    if not job.allows(text):
        return job.allows(short)
    # Weight takes a line's end and indentation to be almost free, but they cost about a token.
    after, before = (_LINE_WEIGHT * each.count("\n") for each in (short, text))
    return len(short) < len(text) and job.is_worthwhile(
        job.size + before,
        weight(short) + after,
        drops_only_noise=draft.drops_only_noise,
        is_complete=draft.is_complete,
    )


def _shortened(
    text: str, ref: str, job: Job, earlier: Sequence[Earlier], extra: Sequence[Compressor]
) -> Shrunk:
    job = with_origin(job._replace(size=weight(text) - text.count("\r\n")), text)
    if job.in_passing:
        job = job._replace(ceiling=COMPLETE_IN_PASSING)
    if job.max_chars is not None:
        job = job._replace(ceiling=max(min(job.ceiling, job.max_chars - _MARKER_CHARS), 1))
    attempts: list[tuple[str, Callable[[], Draft | None]]] = []
    if not is_already_short(text, job):
        attempts.append((repeats.KIND, partial(repeats.same, text, earlier)))
        if not may_be_edited(job):
            attempts += [(other.name, partial(_third_party, text, job, other)) for other in extra]
        attempts.append(("built-in", partial(_built_in, text, ref, job, earlier)))
    installed, fault = {other.name for other in extra}, None
    for name, attempt in attempts:
        try:
            draft = attempt()
        except Exception as error:  # the host must keep working, and the caller records why
            fault = f"the {name} compressor failed: {type(error).__name__}: {error}"
            continue
        # Whoever installs a compressor knows its output, as whoever asks a question knows their need.
        judged = job._replace(asked=job.asked or name in installed)
        if draft and _is_worthwhile(short := _marked(draft, ref, job), draft, text, judged):
            return Shrunk(short, draft.kind, fault)
    if job.max_chars is not None and len(text) > job.max_chars:
        return Shrunk(_cut(text, ref, job, job.max_chars), "cut", fault)
    return Shrunk(text, UNCHANGED, fault)


def run(text: str, ref: str, job: Job, earlier: Sequence[Earlier], extra: Sequence[Compressor]) -> Shrunk:
    end = min((at for sign in _HOSTS_ADDITIONS if (at := text.find(sign)) > 0), default=len(text))
    added = text[end:]
    is_addition = added.rstrip().endswith(("[/OUT-OF-BAND USER MESSAGE]", "</system-reminder>"))
    if not is_addition or not job.allows(added + " " * _MARKER_CHARS):
        return _shortened(text, ref, job, earlier, extra)
    job = job._replace(max_chars=job.max_chars and job.max_chars - len(added))
    shrunk = _shortened(text[:end], ref, job, earlier, extra)
    return shrunk._replace(text=shrunk.text + added)
