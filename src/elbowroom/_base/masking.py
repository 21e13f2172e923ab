"""Hide keys, tokens and passwords in text that leaves its conversation.

A secret is known by its issuer's prefix, by its place (after a telling name, in a URL, in a header), or by
being a long random string. Hiding too much costs little, because the archive keeps the exact original.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import islice, pairwise

MASK = "[secret]"

Span = tuple[int, int]

_ISSUED = r"""(?<![A-Za-z0-9])(?:
    (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{16}
    | (?: sk-(?:ant|proj|svcacct|admin|or)- | [sr]k_(?:live|test|prod)_ | whsec_ | gh[pousr]_ | github_pat_
        | gl(?:pat|dt|rt|ptt|sa|c)[-_] | xox[abcdeoprs]- | xapp-\d | AIza | GOCSPX- | ya29\. | pypi-Ag
        | shp(?:at|ca|pa|ss)_ | do[opr]_v1_ | sq0(?:atp|csp)- | hv[sb]\. | lin_api_ | sntry[su]_ | sbp_
        | sk-lf- | waka_ | FLWSECK_ | hf_(?=[A-Za-z0-9]{30})
        | tskey- | lsv2_ | PMAK- | NRAK- | ATATT | AGE-SECRET-KEY-
      )[\w-]{16,}
    | (?:sk-|npm_|gsk_|xai-|pplx-|r8_|ntn_|key-|dapi|rubygems_)(?=[A-Za-z]*\d|[a-z]*[A-Z])[A-Za-z0-9]{20,}
    | SG\.[\w-]{16,}\.[\w-]{16,}
    | eyJ[\w-]{8,4000}\.[\w-]{8,}\.[\w-]*
    | \d{8,10}:AA[\w-]{30,}
)"""
# Each of these has the secret in its last group that matches.
_PLACED = (
    r"://[^\s/:@]{0,200}:([^\s/]{1,200})@[\w\[]",
    r"https://(?:hooks\.slack\.com/\w+|discord(?:app)?\.com/api/webhooks)/([\w/-]{16,})",
    r"(?:uthorization|UTHORIZATION)\\?[\"']?[:=] ?\\?[\"']?(?:[A-Za-z]{3,10} )?([\w.~+/=-]{8,})(?![\w(\[])",
    r"Bearer ((?=[A-Za-z._-]{0,200}\d)[\w.~+/=-]{8,})",
    r"[Cc]ookie: ([\w.-]{1,80}=[^\r\n\"']{8,})",
    r"curl\b[^\n|;&]{0,300}? (?:-u ?|--user[ =])[\"']?[^\s:]{0,100}:([^\s\"']+)",
    r"(?:mysql|mariadb)\w{0,8} [^\n|;&]{0,200}?(?<= )-p[\"']?([^\s\"']+)",
    r"(?:sshpass|docker login|redis-cli)\b[^\n|;&]{0,200}?(?<= )(?:-a |-p (?!\d{1,5}\b))[\"']?([^\s\"']+)",
    r"machine \S{1,200}\s+login \S{1,200}\s+password (\S+)",
    r"(?:PASSWORD|IDENTIFIED BY|identified by) '([^'\n]{1,200})'",
    r"[?&](?:sig|key|X-Amz-Signature|X-Goog-Signature)=([\w%+/=-]{16,})",
    r"[_a-z-](?:key|Key|KEY)\\?[\"']? ?[:=] ?\\?[\"']?((?=[A-Za-z_+/-]{0,20}\d)[\w+/-]{20,}=*)(?![\w(\[./-])",
    r"<(?:[Pp]assword|[Ss]ecret|[Tt]oken|[Aa]pi[Kk]ey)>([^<\n]{1,500})</",
    r"(?:密码|密钥|口令|パスワード)\s?[:：=是为は]\s?([!-~]{4,})",
    # A private key that was cut off ends with its last line of base64.
    r"PRIVATE KEY(?: BLOCK)?-----(?:\s|\\[rn]){0,9}"
    r"((?:(?:[\w-]{1,20}: [^\n]{0,80}\s+)"
    r"|(?:\d{1,6}[\t→|])?[A-Za-z0-9+/=]++(?![ .,:])(?:\s|\\[rn]){0,9}){1,300})",
)
# Matched in lower case.
_NAME = (
    r"(?:pass(?:word|wd|phrase)|secret|token|credentials?|_(?:pass|pwd|psw|pw|pat|auth)(?![a-z])"
    r"|(?:api|access|secret|private|account|signing|encryption|master|license|auth)[_ -]?key)"
    r"(?:_base|_value|_?\d)?"
)
_VALUE = (
    r"""(?:\\?["'`*\]]){0,3}(?P<sign>[ \t]{0,20}(?::=|=>|=(?!=)|:(?!:)\*{0,2})[ \t]{0,20}| is:? | to | )"""
    r"""(?:\\?(?P<quote>["'`])(?P<quoted>[^\n]{0,500}?)\\?(?P=quote)|["']?(?P<bare>[^\s"'`\\]{1,300}[\w+/=-]{0,4000}))"""
)
_STAND_IN = (
    r"(?i)[$%<{\[(&*~/].*|\.{1,2}/.*|\W*|x{3,}|.*\.\.\.|your[-_ ].*|none|null|nil|true|false|undefined"
    r"|str|string|bytes|int|bool|required|optional|include|omit|same-origin|write|read"
)
_CODE = r"[A-Za-z_][\w.]*[(\[<].*|[A-Za-z_]+(?:[.?!]{1,2}[A-Za-z_]+)+"
_RUN = r"(?<![\w+/-])[\w+/-]{24,}+={0,2}"
# Random, but no secret: ids of calls and messages, and checksums.
_PUBLIC = r"(?:srv)?toolu_|(?:call|msg|req|resp|rs|fc|ctc|file|ses|prt)_|chatcmpl-|sha\d+-|AAAA[BCE]"
# A key in one case, or behind a prefix of words: `nvapi-5XN8…`, `pul-f9c0…`. In a path, it names a file.
_TOKEN = r"(?<![\w/\\.+=~-])[A-Za-z0-9][\w.~+=-]{22,500}[\w=](?![\w/\\-])"
_CHECKSUM = r"(?i).*(?:sha\d*|md5|hash|digest|commit|rev|ref|tree|blob|id|checkpoint|\bg)[_.=-]*"
_LONGEST_KEY = 500  # a longer random string is encoded data, such as an image
_SHORTEST_ECHO = 8
_MOST_ECHOES = 200
_ODD = rf"(?=.*[A-Za-z])(?=.*[\d!#$%&*+?@^])\S{{{_SHORTEST_ECHO},200}}"

_compiled = cache(re.compile)


def _named(text: str) -> Iterator[Span]:
    """Values that follow a name such as `password`. In source code a bare value is a variable."""
    lower = text.lower() if text.isascii() else text.encode("ascii", "replace").decode().lower()
    hidden_until = 0
    for name in _compiled(_NAME).finditer(lower):
        if name.start() < hidden_until or not (found := _compiled(_VALUE).match(text, name.end())):
            continue
        group = "quoted" if found["quote"] else "bare"
        value, sign = found[group], found["sign"]
        if not found["quote"]:
            ends = r"[&;]\w+=.*|[,;.)\]}]+$"  # the next parameter of a URL, or punctuation
            value = _compiled(ends).sub("", value)
        if _compiled(_STAND_IN).fullmatch(value) or (
            not found["quote"] and _compiled(_CODE).fullmatch(value)
        ):
            continue
        is_variable = text[name.start() : name.end()].isupper() and sign == "="
        before = text[max(name.start() - 40, 0) : name.start()]
        is_option = bool(_compiled(r"(?:^|\s)--[\w-]*$").search(before))
        is_password = "pass" in name[0] or "pwd" in name[0]
        is_odd = len(value) >= 6 and not _compiled(r"[A-Za-z_ -]*|[\d.,_]*\w?|[^!-~]*").fullmatch(value)
        if sign.strip() in ("", "is", "to") and not is_option:  # in a sentence
            is_quoted = bool(found["quote"]) and is_password and sign != " "
            is_secret = is_quoted or (is_odd and " " not in value and any(map(str.isdigit, value)))
        elif found["quote"]:
            is_secret = is_password or is_variable or (" " not in value and (is_odd or len(value) >= 12))
        else:
            ends_line = text[found.start(group) + len(value) :][:1] in ("", "\n", "\r", '"', "'", "\\", "&")
            is_setting = is_password and ends_line and sign in ("=", ": ") and name[0] not in value.lower()
            is_secret = is_odd or is_variable or is_setting or (is_option and is_password and value[0] != "-")
        if is_secret:
            hidden_until = found.start(group) + len(value)
            yield found.start(group), hidden_until


def _is_random(run: str) -> bool:
    """Names change case at each word, and random text at every second character."""
    if len(run) > _LONGEST_KEY or run.lower() == run or run.upper() == run or _compiled(_PUBLIC).match(run):
        return False
    pieces = _compiled(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+").findall(run)
    in_words = sum(len(piece) for piece in pieces if len(piece) > 3 and piece[-1].islower())
    changes = sum(a.isupper() != b.isupper() for a, b in pairwise(filter(str.isalpha, run)))
    return len(pieces) > 0.33 * len(run) and in_words < 0.4 * len(run) and changes > 0.2 * len(run)


def _is_issued(token: str) -> bool:
    """Bare hexadecimal digits are a commit or a checksum far more often than a key, and so is a UUID."""
    if _compiled(_PUBLIC).match(token) or _compiled(r".*\.[a-z]{1,5}").fullmatch(token):  # a file's name
        return False
    for piece in _compiled(r"[A-Za-z0-9]{16,}").finditer(token):
        run, prefix = piece[0], token[: piece.start()]
        if _compiled(r"[0-9a-fA-F]+").fullmatch(run):
            if len(run) >= 32 and prefix and not _compiled(_CHECKSUM).fullmatch(prefix):
                return True
        elif run.lower() == run or run.upper() == run:
            # A name has a number or two. Random text has digits all through it.
            if (
                len(run) >= 20
                and len(_compiled(r"\d+").findall(run)) >= 3
                and not _compiled(_CHECKSUM).fullmatch(prefix)
            ):
                return True
        elif _is_random(run) and (prefix or len(run) >= 24):
            return True
    return False


def secret_spans(text: str) -> list[Span]:
    """Where the secrets are: in order, and without overlap."""
    spans = [found.span() for found in _compiled(_ISSUED, re.VERBOSE | re.ASCII).finditer(text)]
    spans += _named(text)
    for pattern in _PLACED:
        for found in _compiled(pattern).finditer(text):
            if not _compiled(_STAND_IN).fullmatch(found[1]):
                spans.append((found.start(1), found.start(1) + len(found[1].rstrip())))
    # A password that is named once may stand alone elsewhere.
    values = dict.fromkeys(text[start:end] for start, end in spans if _SHORTEST_ECHO <= end - start <= 200)
    if echoes := [value for value in values if not _compiled(_NAME).fullmatch(value.lower())][:_MOST_ECHOES]:
        spans += (found.span() for found in re.finditer("|".join(map(re.escape, echoes)), text))
    for run in _compiled(_RUN, re.ASCII).finditer(text):
        if _is_random(run[0]) and not text.endswith("h1:", 0, run.start()):  # a checksum of Go's
            spans.append(run.span())
    for token in _compiled(_TOKEN, re.ASCII).finditer(text):
        name = _compiled(r"[A-Za-z_][\w.-]{0,40}=(?=\w)").match(token[0])  # a variable's name stays in view
        start = token.start() + (name.end() if name else 0)
        if not text.endswith("h1:", 0, start) and _is_issued(text[start : token.end()]):
            spans.append((start, token.end()))
    merged: list[Span] = []
    for start, end in sorted(spans):
        if merged and start <= merged[-1][1]:
            merged[-1] = merged[-1][0], max(end, merged[-1][1])
        else:
            merged.append((start, end))
    return merged


def masked(text: str, start: int = 0, end: int | None = None) -> str:
    """`text[start:end]` with its secrets hidden, even one that the cut divides. Line numbers stay the same.

    Mask a text before it is shortened or escaped, while each secret still has its context.
    """
    end = len(text) if end is None else end
    pieces = []
    for first, last in secret_spans(text):
        if first < end and last > start:
            pieces += [text[start:first], MASK, "\n" * text.count("\n", max(first, start), min(last, end))]
            start = last
    return "".join([*pieces, text[start:end]])


def masker_for(texts: Iterable[str]) -> Callable[[str], str]:
    """Like `masked`, but it also hides a password that stands alone, if one of these texts gives it away.

    A plain word, as in `password=postgres`, is not followed: everywhere else it means something else.
    """
    values = (text[start:end] for text in texts for start, end in secret_spans(text))
    odd = dict.fromkeys(value for value in values if _compiled(_ODD).fullmatch(value))
    echoes = sorted(islice(odd, _MOST_ECHOES), key=len, reverse=True)
    pattern = re.compile("|".join(map(re.escape, echoes)))
    return (lambda text: pattern.sub(MASK, masked(text))) if echoes else masked
