"""The settings, and the files that they name."""

import os
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from holds import logs
from holds.doctor.findings import Finding, failure, ok, warning
from holds.feed.keys import configured_key_file, read_signing_keys
from holds.processors import PROCESSORS
from holds.settings import Settings, SettingsError

_GENERAL = """
    ADYEN_BASIC API_KEY AUDIT_ARCHIVE DATABASE_URL DURABILITY LITHIC_CURRENCY LITHIC_DISPUTE_CREDITS
    LOG_FORMAT MARQETA_BASIC MARQETA_PARTIAL_APPROVAL NETWORK_RULES POSTGRES_BIN PROCESSOR_MODE REDIS_URL
    SETTLE_AT SIGNING_KEY_FILE STRIPE_VERSION URL
"""
KNOWN = {f"HOLDS_{name}" for name in _GENERAL.split()} | {
    f"HOLDS_{processor.name.upper()}_{name}"
    for processor in PROCESSORS
    for name in ("SECRET", "LIMIT_MS", "WINDOW_S")
}


def examine(settings: Settings) -> Iterator[Finding]:
    yield from list(_settings(settings)) or [ok("settings", "They are valid.")]
    yield from _processors(settings)
    yield _signing_key(settings)


def _settings(settings: Settings) -> Iterator[Finding]:
    properties = (name for name, value in vars(Settings).items() if isinstance(value, property))
    readers: list[Callable[[], object]] = [partial(getattr, settings, name) for name in properties]
    readers.append(partial(logs.configuration, settings))
    for read in readers:
        try:
            read()
        except SettingsError as error:
            yield failure("settings", "A setting is missing or wrong.", str(error))
    for name in sorted(name for name in settings.variables.keys() - KNOWN if name.startswith("HOLDS_")):
        guess = "".join(f"Did you mean {each}?" for each in get_close_matches(name, KNOWN, 1, 0.8))
        yield warning("settings", f"{name} is not a setting, and has no effect.", guess or "Unset it.")
    if folder := settings.text("AUDIT_ARCHIVE"):
        nearest = next(each for each in (Path(folder), *Path(folder).absolute().parents) if each.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK)):
            advice = "Point HOLDS_AUDIT_ARCHIVE at a folder that the service's user can write to."
            yield failure("settings", "The audit log cannot be archived.", advice)


def _processors(settings: Settings) -> Iterator[Finding]:
    configured = []
    for processor in PROCESSORS:
        try:
            if processor(settings).configured:
                configured.append(processor.name)
        except SettingsError as error:
            yield failure("processors", f"The settings of {processor.name} are wrong.", str(error))
    if not configured:
        yield ok("processors", "None is configured, so only the API moves money.")
    elif settings.text("PROCESSOR_MODE") == "test":
        detail = f"{', '.join(configured)}, in test mode: live messages move no money."
        yield warning("processors", detail, "In production, unset HOLDS_PROCESSOR_MODE.")
    else:
        yield ok("processors", f"{', '.join(configured)}, in live mode.")


def _signing_key(settings: Settings) -> Finding:
    advice = "Run `holds signing-key create FILE`, and set HOLDS_SIGNING_KEY_FILE on every node."
    if not (path := configured_key_file(settings)):
        return warning("signing key", "There is none, so checkpoints are unsigned.", advice)
    try:
        read_signing_keys(path)
    except SettingsError as error:
        return failure("signing key", str(error), "Restore the file, or correct HOLDS_SIGNING_KEY_FILE.")
    if path.stat().st_mode & 0o007:
        return warning("signing key", "Every user of this machine can read it.", f"Run `chmod o= {path}`.")
    return ok("signing key", "It can sign.")
