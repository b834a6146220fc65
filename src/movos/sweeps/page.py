"""A diagnosis as one HTML file, with its pictures inside."""

import io
from base64 import b64encode
from html import escape

from movos.io.images import encode_image
from movos.sweeps.diagnosis import LEGEND, Diagnosis, Picture

# How every report starts, so that a file of the user's is never taken for one.
START = '<!doctype html>\n<meta charset="utf-8">\n<meta name="generator" content="movos report">\n'
_STYLE = """
body { font: 15px system-ui, sans-serif; max-width: 1400px; margin: 2em auto; padding: 0 1em }
img { max-width: 100% }
td, th { padding: 0.1em 1em; text-align: right }
td:first-child, th:first-child { text-align: left }
section { display: grid; grid-template-columns: repeat(auto-fill, minmax(min(100%, var(--width)), 1fr)); gap: 1em }
figure { margin: 0 }
"""


def to_html(diagnosis: Diagnosis) -> str:
    title = escape(" and ".join(run.label for run in diagnosis.runs))
    parts = [f"<title>{title}</title>", f"<style>{_STYLE}</style>", f"<h1>{title}</h1>"]
    for run in diagnosis.runs:
        setup = ", ".join(f"{key}: {value}" for key, value in run.report.get("setup", {}).items() if "hash" not in key)
        parts.append(f"<p><b>{escape(run.label)}</b> {escape(setup)}</p>")

    head, *body = diagnosis.table()
    lines = [_line(head, "th"), *(_line(line, "td") for line in body)]
    parts += ["<h2>J&amp;F by sequence</h2>", "<table>", *lines, "</table>"]
    diagnosis.curves().savefig(curves := io.BytesIO(), format="png", dpi=110)
    parts += ["<h2>J by frame</h2>", _image(curves.getvalue(), "png", "J by frame")]
    for heading, pictures in diagnosis.galleries().items():
        note = LEGEND if pictures else "There are no frames to show. Scores from movos 0.2.0 need a new evaluation."
        parts += [f"<h2>{heading}</h2>", f"<p>{note}</p>", f'<section style="--width: {320 * len(diagnosis.runs)}px">']
        parts += [*map(_figure, pictures), "</section>"]
    return START + "\n".join(parts) + "\n"


def _line(cells: list[str | float], tag: str) -> str:
    return "<tr>" + "".join(f"<{tag}>{escape(str(cell))}</{tag}>" for cell in cells) + "</tr>"


def _figure(picture: Picture) -> str:
    image = _image(encode_image(picture.image, ".jpg").tobytes(), "jpeg", picture.caption)
    return f"<figure>{image}<figcaption>{escape(picture.caption)}</figcaption></figure>"


def _image(file: bytes, kind: str, description: str) -> str:
    return f'<img src="data:image/{kind};base64,{b64encode(file).decode()}" alt="{escape(description)}">'
