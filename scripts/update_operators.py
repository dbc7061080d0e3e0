"""Rewrites the generated part of docs/operators.md from the kernel registry."""

import textwrap
from collections import defaultdict
from pathlib import Path
from string import digits

from circlet.kernels import shipped_operators
from circlet.kernels.api.forms import ANY, INTEGERS
from circlet.schema.enums import ENUMS

PAGE = Path(__file__).parents[1] / "docs" / "operators.md"
MARKER = "<!-- scripts/update_operators.py writes everything below. -->\n"


def type_list(types):
    """Type names by kind and then width, with "all" and "integers" for those groups."""
    left, words = set(types), []
    for word, group in (("all", ANY), ("integers", INTEGERS)):
        if left >= set(group.split()):
            left -= set(group.split())
            words.append(word)
    return "/".join([*words, *sorted(left, key=lambda name: (name.rstrip(digits), len(name), name))])


def data_types(definition):
    """The types that its forms allow for an input `T`, which is the data rather than an index or a weight."""
    forms = (form for form in definition.forms if "T" in form.pattern.partition("->")[0])
    return type_list(name for form in forms for name in form.variables["T"].split())


def signature(form):
    pattern = form.pattern.replace("|", "/").strip()  # a bar would end the table's cell
    variables = (f"{name}: {type_list(types.split())}" for name, types in form.variables.items())
    return f"`{pattern}` {'; '.join(variables)}".strip()


def table(is_custom):
    """Operators that take the same types share a row."""
    groups = defaultdict(list)
    for (name, custom), definition in sorted(shipped_operators().items()):
        if custom == is_custom:
            groups[data_types(definition) or "<br>".join(map(signature, definition.forms))].append(name)
    rows = [f"| {', '.join(names)} | {types} |" for types, names in groups.items()]
    count = sum(map(len, groups.values()))
    return "\n".join([f"{count} operators.", "", "| Operators | Types |", "| --- | --- |", *rows])


def missing():
    names = set(ENUMS["circle"]["BuiltinOperator"].values()) - {"CUSTOM", "PLACEHOLDER_FOR_GREATER_OP_CODES"}
    absent = sorted(name for name in names if (name, False) not in shipped_operators())
    return textwrap.fill(", ".join(absent) + ".", 110)


def current_page():
    introduction = PAGE.read_text(encoding="utf-8").partition(MARKER)[0]
    sections = {
        "Builtin operators": table(is_custom=False),
        "Custom operators": table(is_custom=True),
        "Builtins that are not implemented": missing(),
    }
    return introduction + MARKER + "".join(f"\n## {title}\n\n{body}\n" for title, body in sections.items())


if __name__ == "__main__":
    PAGE.write_text(current_page(), encoding="utf-8")
