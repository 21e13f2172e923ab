"""Who may use the proxy, and as which tenant."""

import hashlib
import ipaddress
import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from elbowroom.errors import BadInput
from elbowroom.proxy.errors import Refusal

TOKEN_HEADER = "x-elbowroom-token"
TOKENS_FILE_LIMIT_BYTES = 16 << 20

_TOKEN_IN_PATH = re.compile(r"/t/([^/]+)(/.*)?", re.DOTALL)
_TOKEN = re.compile(r"[A-Za-z0-9._~+=-]{16,512}")
_HASHED_TOKEN = re.compile(r"sha256:([0-9a-fA-F]{64})")
_TENANT = re.compile(r"[\w.@+-]{1,48}")


def fingerprint(token: str) -> str:
    """Tokens are looked up by their hash, so the time that a look-up takes says nothing about them."""
    return hashlib.sha256(token.encode()).hexdigest()


def parse_tokens(data: bytes, source: str) -> dict[str, str]:
    """Each token's tenant, by fingerprint. No error quotes a line, since it may hold a token."""
    tenants: dict[str, str] = {}
    for number, line in enumerate(data.decode(json.detect_encoding(data), "replace").splitlines(), 1):
        words = line.partition("#")[0].split()
        if not words:
            continue
        where = f"{source}, line {number}"
        if len(words) != 2:
            raise BadInput(f"{where}: expected a tenant's name and a token, with a space between them")
        tenant, token = words
        if not _TENANT.fullmatch(tenant):
            raise BadInput(f"{where}: a tenant's name is up to 48 letters, digits and any of _.@+-")
        hashed = _HASHED_TOKEN.fullmatch(token)
        if not hashed and not _TOKEN.fullmatch(token):
            raise BadInput(f"{where}: a token is 16 to 512 letters, digits and any of ._~+=-, or sha256:HEX")
        if tenants.setdefault(hashed[1].lower() if hashed else fingerprint(token), tenant) != tenant:
            raise BadInput(f"{where}: this token already belongs to another tenant")
    if not tenants:
        raise BadInput(f"{source} holds no tokens")
    return tenants


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def host_name(authority: str) -> str:
    """A `Host` header without its port; empty if it is not one."""
    try:
        parts = urlsplit(f"//{authority}")
        return (parts.hostname or "") if parts.netloc == authority and "@" not in authority else ""
    except ValueError:
        return ""


def split_token(path: str) -> tuple[str, str]:
    """The token in a path that begins `/t/TOKEN`, for programs that take only a URL, and the rest."""
    match = _TOKEN_IN_PATH.fullmatch(path)
    return (match[1], match[2] or "/") if match else ("", path)


@dataclass(frozen=True)
class Access:
    bind: str = "127.0.0.1"
    tenants: Mapping[str, str] = field(default_factory=dict)  # by the fingerprint of a token
    hosts: frozenset[str] = frozenset()
    origins: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        if not is_loopback(self.bind) and not self.tenants:
            raise BadInput(
                f"{self.bind!r} is not a loopback address, so it needs access tokens: use --tokens"
            )

    def check_source(self, headers: Mapping[str, str]) -> None:
        """Keep out web pages, which can send requests to loopback, or point their own name at it."""
        host = host_name(headers.get("host", ""))
        # A gateway cannot know the names that lead to it, and its tokens keep pages out anyway.
        any_host = not self.hosts and not is_loopback(self.bind)
        if not (any_host or is_loopback(host) or host in self.hosts):
            raise Refusal(403, f"the host {host!r} is not this proxy's; --allow-host adds one")
        origin = headers.get("origin")
        if origin is not None and origin.lower() not in self.origins:
            raise Refusal(403, f"requests from the origin {origin!r} are refused; --allow-origin adds one")

    def tenant(self, token: str) -> str:
        if not self.tenants:
            return ""
        tenant = self.tenants.get(fingerprint(token))
        if tenant is None:
            problem = "the access token is not known" if token else "an access token is needed"
            raise Refusal(401, f"{problem}: send it as {TOKEN_HEADER}, or end the base URL with /t/TOKEN")
        return tenant
