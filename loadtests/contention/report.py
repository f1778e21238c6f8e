"""One page with every scenario's verdict, and a link to Locust's own report of it."""

from pathlib import Path

from jinja2 import Template
from msgspec import Struct

_PAGE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>holds under load</title>
<style>
body { font: 15px/1.5 system-ui, sans-serif; margin: 2em auto; max-width: 72em; padding: 0 1em; }
table { border-collapse: collapse; width: 100%; }
th, td { border-bottom: 1px solid #ddd; padding: .4em .8em; text-align: right; vertical-align: top; }
th:first-child, td:first-child, th:last-child, td:last-child { text-align: left; }
small { color: #555; } .right { color: #17703c; } .wrong { color: #b3261e; }
</style>
<h1>holds under load</h1>
<p>{{ conditions }} The figures include the load generator's own delays.</p>
<table>
<tr><th>Scenario<th>Requests<th>A second<th>Median, ms<th>p99, ms<th>Failed<th>The money
{% for each in results %}
<tr><td><a href="{{ each.name }}.html">{{ each.name }}</a><br><small>{{ each.title }}</small>
{% for figure in each.figures %}<td>{{ "{:,}".format(figure) }}{% endfor %}
<td class="{{ 'wrong' if each.faults else 'right' }}">
{% for fault in each.faults[:20] %}{{ fault }}<br>{% else %}Right to the cent{% endfor %}
{% endfor %}
</table>
"""


class Result(Struct):
    name: str
    title: str
    figures: list[int]  # Requests, requests a second, the median, p99 and failures.
    faults: list[str]


def write(folder: Path, conditions: str, results: list[Result]) -> Path:
    page = folder / "index.html"
    page.write_text(Template(_PAGE, autoescape=True).render(conditions=conditions, results=results), "utf-8")
    return page
