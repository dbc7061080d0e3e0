"""The C of a package's example, which calls all that the model's header offers."""

from __future__ import annotations

from collections.abc import Iterator

from circlet.pal.device.hooks import HOOK_PARAMETERS
from circlet.pal.device.objects import DeviceObject
from circlet.pal.memory.overlap import BLOCK_ALIGNMENT
from circlet.workbench.device.interface import Interface

_START = """\
#include <stdio.h>
#include <string.h>

#include <{name}.h>

static uint8_t arena[{NAME}_ARENA_BYTES] __attribute__((aligned({alignment})));
{state}

static void print(const char *text)
{{
    {printing};
}}
"""
_STATE = "static uint8_t state[{NAME}_STATE_BYTES] __attribute__((aligned({alignment})));"
_NO_STATE = "static void *const state = NULL; /* {NAME}_STATE_BYTES is 0 */"
_HOOK = """
/* Called after each layer. Save what it prints, and give that to `circlet diff`. */
void {name}_hook({parameters})
{{
    {name}_log(print, node, output, type, values, count);
}}
"""
_REPORT_CLASS = """
static void report(void)
{{
    int best = 0;
    for (int i = 1; i < {NAME}_SCORES; i++) {{
        best = {name}_score(arena, i) > {name}_score(arena, best) ? i : best;
    }}
{naming}
}}
"""
_BY_LABEL = """\
    static const char *const labels[] = {NAME}_LABELS;
    print("best: ");
    print(labels[best]);
    print("\\n");"""
_BY_NUMBER = """\
    char text[24];
    snprintf(text, sizeof text, "best: %d\\n", best);
    print(text);"""
_REPORT_RUN = """
static void report(void)
{{
    print("the model ran\\n"); /* {name}.h lists its outputs */
}}
"""
_SELF_TEST = '    print({name}_self_test(arena, state) ? "self-test FAILED\\n" : "self-test passed\\n");\n'
_RUN = """\
    if ({name}_run(arena, state) != 0) {{
        print("the model failed\\n");
        return;
    }}
    report();
"""
_PUSH = """\
    static int16_t block[256]; /* fill it from your microphone */
    for (long heard = 0; heard < {NAME}_SPAN; heard += 256) {{
        const int16_t *pcm = block;
        size_t count = 256;
        int status;
        while ((status = {name}_push(arena, state, &pcm, &count)) > 0) {{
            report();
        }}
        if (status < 0) {{
            print("the model failed\\n");
            return;
        }}
    }}
"""


def example_text(built: DeviceObject, interface: Interface, printing: str) -> str:
    """Defines `example()`, as C that is also C++. `printing` is the statement that prints `text`."""
    names = {"name": built.name, "NAME": built.name.upper(), "alignment": BLOCK_ALIGNMENT}
    has_labels = len(interface.labels) == interface.score_count
    return "".join(_parts(interface)).format(
        **names,
        state=(_STATE if built.state_bytes else _NO_STATE).format(**names),
        naming=(_BY_LABEL if has_labels else _BY_NUMBER).format(**names),
        parameters=HOOK_PARAMETERS,
        printing=printing,
    )


def _parts(interface: Interface) -> Iterator[str]:
    yield _START + _HOOK * interface.has_hook + (_REPORT_CLASS if interface.score_count else _REPORT_RUN)
    yield "\nstatic void example(void)\n{{\n" + _SELF_TEST * interface.has_self_test
    yield "    {name}_reset(state);\n"
    for n in range(0 if interface.sound else len(interface.inputs)):
        yield f"    memset({{name}}_input{n}(arena), 0, {{NAME}}_INPUT{n}_BYTES); /* put your data here */\n"
    yield (_PUSH if interface.sound else _RUN) + "}}\n"
