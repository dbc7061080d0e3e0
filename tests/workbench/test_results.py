"""Results are short when printed, and tables in a notebook."""

from dataclasses import dataclass
from xml.etree import ElementTree

from circlet.workbench.results import Result, Table


@dataclass(frozen=True)
class Names(Result):
    names: list

    def _headline(self):
        return f"{len(self.names)} names, from {self.names[0]}"

    def _tables(self):
        yield Table(["<name>", "share"], ((name, 1 / 3) for name in self.names))


def page(result):
    return ElementTree.fromstring(f"<div>{result._repr_html_()}</div>")


def test_a_large_result_stays_short():
    result = Names(["x" * 5000] * 5000)
    assert repr(result).startswith("<Names: 5000 names, from xxx")
    assert len(repr(result)) < 250
    assert len(page(result).findall(".//tr")) == 51
    assert page(result)[-1].text == "and 4,950 more rows"


def test_a_models_text_stays_text():
    result = Names(["<script>a&b</script>", "\x1b[2J"])
    assert {node.tag for node in page(result).iter()} == {"div", "p", "table", "tr", "th", "td"}
    assert [cell.text for cell in page(result).findall(".//td")][:2] == ["<script>a&b</script>", "0.3333"]
    assert "\x1b" not in repr(Names(["\x1b[2J"]))
