"""Render a report as one self-contained page. It has no script, and lets none run."""

from mountgate import text
from mountgate.verdict.reports import summary


def render(template: str, **values: object) -> str:
    import jinja2  # It is slow to import, and most runs write no page.

    templates = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        finalize=lambda value: text.printable(value) if type(value) is str else value,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    page = templates.get_template(template)
    return page.render(values, summary=summary, link=text.link, counted=text.counted)
