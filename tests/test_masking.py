"""Secrets are hidden, and ordinary code and prose are not. The keys are made up when the tests run."""

import random
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from elbowroom._base.masking import MASK, masked, masker_for


def noise(length, letters=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(letters, k=length))


HEX = noise(32, "0123456789abcdef")
SECRETS = [
    ("use {} for now", "sk-ant-api03-" + noise(95)),
    ("use {} for now", "sk-ant-api03-" + "a" * 40),
    ("use {} for now", "sk-" + noise(48)),
    ("remote: {}", "ghp_" + noise(36)),
    ("id {}", "AKIA" + noise(16, string.ascii_uppercase)),
    ("aws_secret_access_key = {}", noise(20) + "/" + noise(19)),
    ("it printed {}.", noise(40)),
    ("it printed {}.", noise(40, string.ascii_lowercase + string.digits)),
    ("it printed {}.", "acme_live_" + noise(18)),
    ("ACME={} make", f"acme-{HEX}"),
    ('acme_key: "{}"', HEX),
    ("{}", f"eyJ{noise(20)}.eyJ{noise(30)}.{noise(43)}"),
    ("DB_PASSWORD={}\nDB_HOST=db", "opensesame"),
    ("PGPASSWORD={} psql", "123456"),
    ("export API_TOKEN='{}'", HEX),
    ("export API_TOKEN='{}'", "swordfish"),
    ("  password: {}\n  port: 5432", "opensesame"),
    ("  password: {}\r\n", "hunter2"),
    ('{{"password": "{}", "user": "bo"}}', "correct horse battery"),
    (r"{{\"client_secret\":\"{}\"}}", HEX),
    ("postgres://app:{}@db:5432/shop", "p@ss-w0rd"),
    ("redis://:{}@cache", "opensesame"),
    ("curl -H 'Authorization: Bearer {}' localhost", "abcdefghijkl"),
    ("curl -H 'x-api-key: {}' localhost", HEX),
    ("curl -s -u admin:{} localhost", "opensesame"),
    ("mysql -u root -p{} shop", "opensesame"),
    ("tool --password {} --verbose", "opensesame"),
    ("/hook?token={}&page=2", HEX),
    ("The staging password is {}.", "Tr0ub4dor&3"),
    ("The password is `{}`", "opensesame"),
    ("CREATE USER bo PASSWORD '{}';", "opensesame"),
    ("数据库密码是{}，别外传", "opensesame"),
    ("naïve İ DB_PASSWORD={}", "opensesame"),
]


@pytest.mark.parametrize(("template", "secret"), SECRETS)
def test_a_secret_is_hidden_and_its_surroundings_stay(template, secret):
    assert masked(template.format(secret)) == template.format(MASK)
    assert masked(template.format(MASK)) == template.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "def login(user: str, password: str) -> Token:",
        "token = lexer.next_token()",
        "password = form.password",
        "connect(password=password, token=token)",
        "max_tokens=4096, input_token: 120000",
        'API_KEY="${API_KEY}" DB_PASSWORD=$PW',
        "if token == expected:",
        "The password is wrong, and the token is expired.",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8, ref=er_3618dcdf03e2bbd4",
        "session 019dda14-1af7-75f2-afc4-91fa82ac2c27",
        "TestFindMostRecentSession_FiltersByWorktree2 in /Users/Bo/src/MyApp/HTTPServerV2/main.go",
        f"cp /nix/store/{noise(32, 'abcdxyz0123456789')}-hello/bin app-{HEX}.js",
        f"image sha256-{HEX}{HEX}, md5 {HEX}, COMMIT={HEX}",
        "sort_key = self.created_at_2024_in_utc",
        "toolu_01" + noise(22),
        "session ses_" + noise(26),
        "data:image/png;base64," + noise(4000),
        "http://localhost:8080/a@b and git@github.com:a/b.git",
        "pip install sk-learn-compatible-estimators",
    ],
)
def test_ordinary_text_stays(text):
    assert masked(text) == text


@pytest.mark.parametrize("ending", ["-----END RSA PRIVATE KEY-----\n", ""])
def test_a_private_key_is_hidden_whole_and_lines_keep_their_numbers(ending):
    text = f"-----BEGIN RSA PRIVATE KEY-----\n{noise(64)}\n{'a' * 64}\nQw==\n{ending}That was the key."
    assert masked(text) == f"-----BEGIN RSA PRIVATE KEY-----\n{MASK}\n\n\n{ending}That was the key."


def test_a_named_password_is_hidden_where_it_stands_alone():
    assert masked("PASSWORD=opensesame\nI typed opensesame.") == f"PASSWORD={MASK}\nI typed {MASK}."


def test_a_cut_through_a_secret_shows_none_of_it():
    text = "DB_PASSWORD=opensesame and more"
    assert (masked(text, 16), masked(text, 3, 16)) == (f"{MASK} and more", f"PASSWORD={MASK}")


def test_a_password_that_another_text_names_is_hidden_but_a_plain_word_stays():
    mask = masker_for(["DB_PASSWORD=hunter2go", "POSTGRES_PASSWORD=postgres"])
    assert mask("try hunter2go on postgres, TOKEN=abc") == f"try {MASK} on postgres, TOKEN={MASK}"
    assert masker_for([])("try hunter2go") == "try hunter2go"


@given(
    st.lists(st.sampled_from(["password", "=", ": ", '"', "\n", " ", "é", "\ud800", "://", "@", "a1b2c3d4"]))
)
def test_any_text_keeps_its_lines(pieces):
    text = "".join(pieces)
    assert masked(text).count("\n") == text.count("\n")
