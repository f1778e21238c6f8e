"""A group of commands that starts quickly, shows examples, and reports a failure in one line."""

from collections.abc import Sequence
from importlib import import_module
from typing import Any

import click


class Entry:
    def __init__(self, place: str, summary: str, *examples: str) -> None:
        self.place, self.summary, self.examples = place, summary, examples

    def load(self, name: str) -> click.Command:
        module, _, attribute = self.place.partition(":")
        command: click.Command = getattr(import_module(f"holds.cli.{module}"), attribute)
        command.epilog = _epilog(name, self.examples)
        for word, inner in getattr(command, "commands", {}).items():
            inner.epilog = _epilog(name, [each for each in self.examples if each.partition(" ")[0] == word])
        return command


def _epilog(name: str, examples: Sequence[str]) -> str | None:
    lines = [f"  holds {name} {example}".rstrip() for example in examples]
    return "\n".join(["\b", "Examples:", *lines]) if lines else None  # After \b, Click keeps the lines.


class Commands(click.Group):
    def __init__(self, sections: dict[str, dict[str, Entry]], **settings: Any) -> None:
        super().__init__(**settings)
        self._sections = sections
        self._entries = {name: entry for section in sections.values() for name, entry in section.items()}

    def list_commands(self, context: click.Context) -> list[str]:
        return list(self._entries)

    def get_command(self, context: click.Context, name: str) -> click.Command | None:
        if name in self._entries:
            return self._entries[name].load(name)
        if context.resilient_parsing:  # The shell is asking for completions.
            return None
        from difflib import get_close_matches

        guess = "".join(f" Did you mean `{each}`?" for each in get_close_matches(name, self._entries, 1))
        context.fail(f"There is no command `{name}`.{guess}")

    def format_commands(self, context: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self._entries))
        for heading, entries in self._sections.items():
            with formatter.section(heading):
                formatter.write_dl([(name.ljust(width), entry.summary) for name, entry in entries.items()])

    def invoke(self, context: click.Context) -> Any:
        try:
            return super().invoke(context)
        except (BrokenPipeError, click.ClickException, click.exceptions.Exit):
            raise  # Click ends quietly when the reader of its output has gone.
        except Exception as error:
            from holds.cli.failures import explain

            if message := explain(error):
                raise click.ClickException(message) from None
            raise
