"""Writes what the docs derive from the code: reference.md from the docstrings, and the guide's pictures."""

import inspect
import re
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt

import lineal

DOCS = Path(__file__).parent
METHODS = (
    "fit",
    "partial_fit",
    "predict",
    "predict_proba",
    "predict_log_proba",
    "decision_function",
    "score",
    "get_feature_names_out",
    "conf_int",
    "plot",
)


def signature(name: str, call: Any) -> str:
    found = inspect.signature(call)
    parameters = [p.replace(annotation=p.empty) for n, p in found.parameters.items() if n != "self" and n[0] != "_"]
    return f"{name}{found.replace(parameters=parameters, return_annotation=found.empty)}"


def markdown(docstring: str) -> str:
    """NumPy-style sections become lists."""
    text, *sections = re.split(r"\n(\w+)\n-{3,}\n", docstring)
    for title, body in zip(sections[::2], sections[1::2], strict=True):
        entries, _, closing = body.strip().partition("\n\n")
        text += f"\n{title}:\n\n"
        for entry in re.split(r"\n(?=\S)", entries):
            head, *lines = entry.split("\n")
            names, _, kind = head.partition(" : ")
            text += (
                f"- `{names}`" + f" ({kind})" * bool(kind) + ": " * bool(lines) + " ".join(map(str.strip, lines)) + "\n"
            )
        text += f"\n{closing}\n" * bool(closing)
    return text.strip()


def reference() -> str:
    parts = ["# API reference", "Written by `python docs/build.py` from the docstrings."]
    public = {name: getattr(lineal, name) for name in lineal.__all__ if name != "schedules"}
    for module in ("schedules", "plot"):
        public |= {
            f"{module}.{name}": getattr(getattr(lineal, module), name) for name in getattr(lineal, module).__all__
        }
    for name, item in public.items():
        parts.append(f"## {name}")
        if not (isinstance(item, type) and issubclass(item, (dict, Exception))):
            parts.append(f"```text\n{signature(name, item)}\n```")
        parts.append(markdown(inspect.getdoc(item)))
        methods = [f"`{signature(method, getattr(item, method))}`" for method in METHODS if hasattr(item, method)]
        parts += ["Methods: " + ", ".join(methods)] * bool(methods)
    return "\n\n".join(parts) + "\n"


def run_page(page: Path, pictures: Path | None = None) -> int:
    """Runs a page's Python blocks in order, and saves the picture that follows each. Returns their number."""
    blocks = re.findall(r"```python\n(.*?)```\n(?:\n!\[[^]]*\]\(images/(.*?)\))?", page.read_text("utf-8"), re.DOTALL)
    scope: dict[str, Any] = {}
    with plt.rc_context({"figure.figsize": (5.6, 3.6)}):
        for code, picture in blocks:
            exec(compile(code, page.name, "exec"), scope)
            if picture and pictures:
                plt.savefig(pictures / picture, dpi=80)
            plt.close("all")
    return len(blocks)


if __name__ == "__main__":
    (DOCS / "reference.md").write_text(reference(), "utf-8")
    run_page(DOCS / "guide.md", DOCS / "images")
