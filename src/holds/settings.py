"""Settings, read from HOLDS_* environment variables."""

import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import time
from pathlib import Path
from zoneinfo import ZoneInfo

import msgspec

from holds.cards.networks import NetworkRules

API_KEY_LENGTH_MIN = 32


class SettingsError(Exception):
    """A setting is missing or wrong. The message says what to do."""


@dataclass(frozen=True)
class Settings:
    variables: Mapping[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)

    def text(self, name: str) -> str | None:
        return self.variables.get(f"HOLDS_{name}", "").strip() or None

    def texts(self, name: str) -> list[str]:
        return [item.strip() for item in (self.text(name) or "").split(",") if item.strip()]

    def choice(self, name: str, *choices: str) -> str:
        """The first choice is the default."""
        value = self.text(name) or choices[0]
        if value not in choices:
            raise SettingsError(f"HOLDS_{name} must be {' or '.join(choices)}.")
        return value

    @property
    def database_url(self) -> str:
        url = self.text("DATABASE_URL")
        if not url or not url.startswith(("postgresql://", "postgres://")):
            raise SettingsError(
                "Set HOLDS_DATABASE_URL to a postgresql:// URL, or try `holds dev`, which brings its own."
            )
        return url

    @property
    def api_key(self) -> str | None:
        key = self.text("API_KEY")
        if key and len(key) < API_KEY_LENGTH_MIN:
            raise SettingsError(f"HOLDS_API_KEY must have {API_KEY_LENGTH_MIN} characters or more.")
        return key

    @property
    def replicated(self) -> bool:
        return self.choice("DURABILITY", "replicated", "single-node") == "replicated"

    @property
    def live(self) -> bool:
        return self.choice("PROCESSOR_MODE", "live", "test") == "live"

    @property
    def network_rules(self) -> NetworkRules:
        path = self.text("NETWORK_RULES")
        try:
            return msgspec.toml.decode(Path(path).read_text("utf-8-sig") if path else "", type=NetworkRules)
        except (OSError, ValueError, RecursionError, msgspec.DecodeError) as error:
            raise SettingsError(
                f"HOLDS_NETWORK_RULES must name a TOML file of rules, in UTF-8: {error}"
            ) from None

    @property
    def settlement_schedule(self) -> tuple[time, ZoneInfo] | None:
        """When `serve` settles each day, unless it is off."""
        at, _, zone = (self.text("SETTLE_AT") or "06:00").partition(" ")
        try:
            return None if at == "off" else (time.fromisoformat(at), ZoneInfo(zone.strip() or "UTC"))
        except (ValueError, KeyError, OSError):
            raise SettingsError(
                "HOLDS_SETTLE_AT must be like 06:00 or 06:00 Europe/Berlin, or off."
            ) from None

    def check(self) -> None:
        """Raises now what would otherwise stop the service as it starts."""
        _ = (
            self.database_url,
            self.api_key,
            self.replicated,
            self.live,
            self.network_rules,
            self.settlement_schedule,
        )
