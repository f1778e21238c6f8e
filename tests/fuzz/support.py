"""Seeded damage to documents. TEST_SEED chooses other cases, and FUZZ_SCALE multiplies their number."""

import json
import os
import re

SEED = int(os.environ.get("TEST_SEED", "1"))
SCALE = int(os.environ.get("FUZZ_SCALE", "1"))

TEXTS = [
    *("", " ", "x" * 300, "x" * 5_000, "\0", "a\0b", "\ud800", "é😀\u202e", "a\nb", "'\"\\", "%s{0}", "=1+1"),
    *("0", "-0", "-1", "1.005", "1e400", "1e-400", "NaN", "Infinity", "9" * 19, "9" * 5_000, "²", "١٢"),
    *("usd", "JPY", "XAU", "ZZZ", "840", "4242424242424242", "system:fees:USD", "merchant:x"),
    *("0001-01-01T00:00:00+23:59", "9999-12-31T23:59:59-23:59", "2024-06-01T00:00:00", "2024-02-30"),
    *("0001-01-01", "9999-12-31", "1970-01-01T00:00:00Z"),
]
NUMBERS = [0, 1, -1, 0.5, 1e-9, 1e308, 2**31, 2**34, 10**15, 10**15 + 1, -(10**15), 2**63, -(2**63), 10**40]
OTHERS = [None, True, False, [], {}, [None], [[]], {"": {}}]

_TOKEN = re.compile(r'[^<>",;\t\n=]+')  # A cell, an element's text or an attribute's value.


def _places(value):
    members = (
        value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    )
    for key, member in members:
        yield value, key
        yield from _places(member)


def mutated_json(random, data):
    """Mostly one value is changed for another of its type, so that the result gets past the decoder."""
    document = json.loads(data)
    for _ in range(random.choice((1, 1, 2, 3))):
        if not (places := list(_places(document))):
            break
        owner, key = random.choice(places)
        value, roll = owner[key], random.random()
        if roll < 0.15:
            del owner[key]
        elif roll < 0.3:
            owner[key] = _copy(random.choice(OTHERS + random.choice((TEXTS, NUMBERS))))
        elif roll < 0.4:
            other, other_key = random.choice(places)
            owner[key] = _copy(other[other_key])
        elif isinstance(value, list):
            owner[key] = _copy(random.choice((value * 2, value[::-1], [])))
        elif isinstance(value, bool):
            owner[key] = not value
        elif isinstance(value, int | float):
            owner[key] = random.choice([*NUMBERS, -value, value + 1])
        else:
            owner[key] = random.choice(TEXTS) if isinstance(value, str) else None
    data = json.dumps(document).encode()
    return _damaged(random, data) if random.random() < 0.05 else data


def _copy(value):
    return json.loads(json.dumps(value))


def mutated_text(random, data):
    """For CSV, XML, TOML and PEM."""
    text = data.decode()
    for _ in range(random.choice((1, 1, 2, 3))):
        lines, roll = text.splitlines(keepends=True), random.random()
        tokens = [token for token in _TOKEN.finditer(text) if token[0].strip() and not _is_tag(token)]
        if not tokens:
            break
        if roll < 0.2:
            lines[random.randrange(len(lines))] *= random.choice((0, 2))
            text = "".join(lines)
        else:
            token = random.choice(tokens)
            new = random.choice(tokens)[0] if roll < 0.4 else str(random.choice(TEXTS + NUMBERS))
            text = text[: token.start()] + new + text[token.end() :]
    data = text.encode(errors="surrogatepass")
    return _damaged(random, data) if random.random() < 0.1 else data


def _is_tag(token):
    return token.string[token.start() - 1] == "<"


def _damaged(random, data):
    cut = random.randrange(len(data) + 1)
    inserted = random.choice((random.randbytes(2), b'"', b"\r", b"[" * 5_000))
    return random.choice((data[:cut], data[:cut] + inserted + data[cut:]))


def mutated(random, data):
    return (mutated_json if data.startswith(b"{") else mutated_text)(random, data)


def assert_sound(api):
    """Nothing has failed in the service, seen by a caller or not, and the ledger verifies."""
    log = api.log.read_text()
    assert "Traceback" not in log, log[log.find("Traceback") :].partition("\n")[0]
    verdict = api.run("verify")
    assert verdict.returncode == 0, verdict.stdout + verdict.stderr
