"""ISO 3166 countries, which processors write in two letters, three letters or three digits."""

from pycountry import countries

_KOSOVO = dict.fromkeys(("XK", "XKX", "QZ", "QZZ", "900"), "XK")  # It has no ISO code, so several are in use.
_TWO_LETTERS: dict[str, str] = _KOSOVO | {
    code: country.alpha_2
    for country in countries
    for code in (country.alpha_2, country.alpha_3, country.numeric)
}


def country_code(text: str | None) -> str | None:
    """The two-letter code, if `text` is a country's code of any kind."""
    return _TWO_LETTERS.get(text.upper()) if text else None
