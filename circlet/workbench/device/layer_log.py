"""The C that prints a hook's values as the log that `circlet diff` reads."""

from __future__ import annotations

from circlet.pal.device.hooks import HOOK_PARAMETERS

_TEMPLATE = """\
/* Prints the layers of {name} for `circlet diff`: each element's bits in hex, which needs no printf. */
#include "{name}.h"

/* Writes backwards from end, and returns where the digits start. */
static char *put_digits(char *end, unsigned number, unsigned base, int least)
{{
    for (; number || least > 0; number /= base, least--) {{
        *--end = "0123456789abcdef"[number % base];
    }}
    return end;
}}

void {name}_log(void (*print)(const char *text), {parameters})
{{
    const uint8_t *bytes = (const uint8_t *)values;
    char text[24] = {{0}}, *const end = text + sizeof text - 1;
    print("node");
    print(put_digits(end, (unsigned)node, 10, 1));
    if (output) {{
        print("_");
        print(put_digits(end, (unsigned)output, 10, 1));
    }}
    print(":");
    for (int element = 0; element < count; element++) {{
        char *start = end;
        for (int i = 0; i < (type & 0xFF); i++) {{
            start = put_digits(start, *bytes++, 16, 2);
        }}
        print(" 0x");
        print(start);
    }}
    print("\\n");
}}
"""


def layer_log_text(name: str) -> str:
    return _TEMPLATE.format(name=name, parameters=HOOK_PARAMETERS)
