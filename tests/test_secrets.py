"""Finding and masking a secret, whatever its characters and however a program prints it."""

import base64
import gzip
import html
import json
import re
import shlex
from urllib.parse import quote, quote_plus

import pytest
from google.protobuf import text_encoding
from hypothesis import given, settings
from hypothesis import strategies as st

from mountgate.node.observe.files import values_in
from mountgate.node.secrets.masking import masked
from mountgate.node.secrets.needles import Needles, Sieve, could_be_chance, parts_of


def go_json(text):
    encoded = json.dumps(text, ensure_ascii=False)
    return re.sub("[<>&]", lambda match: f"\\u{ord(match[0]):04x}", encoded)


def numbers(form, between):
    return lambda text: between.join(map(form.format, text.encode()))


SPELLINGS = {
    "plain": str,
    "base64": lambda text: base64.b64encode(text.encode()).decode(),
    "basic-auth": lambda text: base64.b64encode(f"user:{text}".encode()).decode(),
    "url-safe-base64": lambda text: base64.urlsafe_b64encode(text.encode()).decode(),
    "base64-of-json": lambda text: base64.b64encode(json.dumps({"k": text}).encode()).decode(),
    "hex": numbers("{:02x}", ""),
    "upper-hex": numbers("{:02X}", ":"),
    "go-bytes": numbers("{:d}", " "),
    "go-literal": numbers("0x{:x}", ", "),
    "url": quote,
    "query": quote_plus,
    "url-twice": lambda text: quote(quote(text, safe="")),
    "json": json.dumps,
    "json-in-json": lambda text: json.dumps(json.dumps(text)),
    "go-json": go_json,
    "url-in-json": lambda text: go_json(quote(text, safe="&$+=")),
    "python": repr,
    "python-ascii": ascii,
    "python-bytes": lambda text: repr(text.encode()),
    "protobuf": lambda text: text_encoding.CEscape(text.encode(), as_utf8=False),
    "shell": shlex.quote,
    "html": html.escape,
}
PASSWORDS = [
    "Tr0ub4dor&3!xK9#pQ",
    "p@ss&w0rd<9>xK#pQ/zz",
    "hunter2",
    "it's \"a\", 'b' \\ c\\\\",
    "Grüße-密码-🔑\tx",
    "first line\nsecond line",
    "!@#$%^&*()",
    "%41\\n+&amp;",
]


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_each_spelling_is_found_and_masked(spelling):
    for password in PASSWORDS:
        printed, value = SPELLINGS[spelling](password), password.encode()

        assert Needles([value]).are_in(f"before {printed} after".encode()), password
        for whole_only in (False, True):
            shown = masked(f"before {printed} after", [value], whole_only=whole_only)
            # What is left is the quotes, or the base64 of what stands around the value.
            assert re.fullmatch(r"before.{0,11}\[secret\].{0,9}after", shown), password


@settings(derandomize=True, database=None, deadline=None, max_examples=60)
@given(st.text(st.characters(codec="utf-8"), min_size=6, max_size=12))
def test_any_characters_are_found_in_any_spelling(password):
    needles = Needles([password.encode()])

    missed = [name for name, how in SPELLINGS.items() if not needles.are_in(how(password).encode())]

    assert not missed


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_another_value_is_not_taken_for_it(spelling):
    printed = SPELLINGS[spelling]("Tr0ub4dor&4!xK9#pQ")

    assert not Needles([b"Tr0ub4dor&3!xK9#pQ"]).are_in(printed.encode())


def test_secret_that_a_log_has_cut_is_masked():
    printed = go_json("p@ss&w0rd<9>xK#pQ/zz")[9:-6]

    assert masked(f"{printed}…", [b"p@ss&w0rd<9>xK#pQ/zz"]).endswith("[secret]…")


def test_command_keeps_what_it_only_shares_with_a_secret():
    command = "plugin --name kubernetes-node --password kubernetes-7x"

    shown = masked(command, [b"kubernetes-7x"], whole_only=True)

    assert shown == "plugin --name kubernetes-node --password [secret]"


def test_secret_is_seen_across_the_pieces_of_a_stream():
    sieve = Sieve()
    sieve.needles = Needles([b"p@ss w0rd"])

    for byte in b"some log: p%40ss%20w0rd, and more":
        sieve.feed(bytes([byte]))

    assert sieve.seen == {b"p@ss w0rd"}


@pytest.mark.parametrize("end", [None, -8], ids=["whole", "cut-off"])
def test_secret_is_found_in_gzip(tmp_path, end):
    (path := tmp_path / "log.gz").write_bytes(gzip.compress(b"log " * 99 + b"p@ss w0rd")[:end])

    assert values_in(path, Needles([b"p@ss w0rd", b"another-1"])) == {b"p@ss w0rd"}


def test_password_is_found_without_the_file_that_holds_it():
    file = b"[default]\nregion = eu-central-1\nsecret_access_key = wJ4lr/K7MD+ENG\n"
    needles = Needles(parts_of(file))

    assert needles.are_in(b"signing with wJ4lr/K7MD+ENG")
    assert not needles.are_in(b"region = eu-central-1")


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        *((each, True) for each in (b"abc", b"password", b"Administrator", b"123456", b"db-user")),
        *(
            (each, False)
            for each in (b"hunter2", b"xKqPzzWm", b"pa$$word", b"correct horse staple")
        ),
    ],
)
def test_only_ordinary_words_could_be_chance(value, expected):
    assert could_be_chance(value) is expected
