"""The Jinja2 environment, and the filters that keep users' text and numbers well-formed in C."""

import functools
import re
import textwrap
from collections.abc import Iterable

import jinja2
import numpy as np
from numpy.typing import ArrayLike

from mcugen.emit.index import ring_slot, var
from mcugen.files import bundled

LINE_WIDTH = 116
WIDEST_LINE = 120
BREAKS = (" = ", ", ", " && ", " + ", " ")  # the best first


def c_string(text: str) -> str:
    """A string literal of the text's UTF-8 bytes. Question marks are escaped because of trigraphs."""
    plain = set(range(0x20, 0x7F)) - set(b'"\\?')
    return (
        '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in text.encode(errors="replace")) + '"'
    )


def c_comment(text: str) -> str:
    """Printable text that cannot end, nest or continue a comment."""
    printable = "".join(char if char.isprintable() and char != "\\" else "_" for char in text)
    return re.sub(r"(?<=\*)(?=/)|(?<=/)(?=\*)|(?<=\?)(?=\?)", " ", printable)


def c_type(dtype: str) -> str:
    return "float" if dtype == "float32" else f"{dtype}_t"


def c_float(value: float) -> str:
    """The shortest literal that reads back as the same float32."""
    return f"{np.float32(value)!s}f"


def c_array(values: ArrayLike) -> str:
    """The indented lines between an initialiser's braces. Unsigned words are written in hexadecimal."""
    flat = np.ravel(values)
    if flat.dtype.kind == "f":
        items = [c_float(value) for value in flat]
    elif flat.dtype == np.uint32:
        items = [f"0x{value:08x}" for value in flat.tolist()]
    else:
        items = [
            str(value).replace("-2147483648", "INT32_MIN") if value < -(1 << 30) else str(value)
            for value in flat.tolist()
        ]
    per_line = 1 << int(np.log2(LINE_WIDTH // (max(map(len, items)) + 2)))
    lines = (", ".join(items[start : start + per_line]) + "," for start in range(0, len(items), per_line))
    return textwrap.indent("\n".join(lines), "    ")


def c_call(head: str, arguments: Iterable[object]) -> str:
    """`head(a, b)`, for a call or a declaration. What does not fit a line goes on the next, indented further."""
    lines, indent = [f"{head}("], " " * (len(head) - len(head.lstrip()) + 4)
    for argument in map(str, arguments):
        if len(lines[-1]) + len(argument) > LINE_WIDTH:
            lines.append(indent)
        lines[-1] += f"{argument}, "
    return "\n".join(map(str.rstrip, lines)).removesuffix(",") + ")"


def assembly(text: str) -> str:
    """A function body that is one asm statement of these lines. What follows an @ becomes a C comment.

    A first word in capitals is a C macro, which is given the rest of the line.
    """
    lines = []
    for line in filter(None, map(str.strip, text.splitlines())):
        code, _, comment = (part.strip() for part in line.partition("@"))
        macro, _, code = code.partition(" ") if re.match(r"[A-Z_]+ ", code) else ("", "", code)
        quoted = f'"{code if code.endswith(":") else "  " + code}\\n"' if code else ""
        quoted = f"{macro}({quoted})" if macro else quoted
        lines.append(" " * 8 + " ".join(filter(None, [quoted, comment and f"/* {comment} */"])))
    return "{\n    __asm__(\n" + "\n".join(lines) + ");\n}\n"


def folded(code: str) -> str:
    """C with its long lines broken at spaces, but for the preprocessor's lines and those that hold a string."""
    return re.sub(rf'(?m)(?<!\\\n)^(?! *#)[^"\\\n]{{{WIDEST_LINE + 1},}}$', lambda long: _folded_line(long[0]), code)


def _folded_line(line: str) -> str:
    lines, indent = [], len(line) - len(line.lstrip()) + 4
    while len(line) > WIDEST_LINE:
        ends = (at + len(mark) for mark in BREAKS if (at := line.rfind(mark, indent + 1, WIDEST_LINE)) > 0)
        if not (end := next(ends, 0)):
            break
        lines.append(line[:end].rstrip())
        line = " " * indent + line[end:]
    return "\n".join([*lines, line])


def mentioning(code: str, name: str) -> bool:
    """Whether the C uses this identifier, so that templates can leave out what would be unused."""
    return re.search(rf"\b{name}\b", code) is not None


def require(*bounds: object) -> None:
    """A template opens with the bounds that its C relies on, which its kernel must have kept to."""
    assert all(bounds), f"bound {[bool(bound) for bound in bounds].index(False) + 1} of the template does not hold"


@functools.cache
def environment() -> jinja2.Environment:
    result = jinja2.Environment(
        loader=jinja2.FileSystemLoader(bundled("templates")),
        autoescape=jinja2.select_autoescape(("html", "html.j2"), default_for_string=False),
        extensions=["jinja2.ext.do"],
        undefined=jinja2.StrictUndefined,
        line_statement_prefix="%",
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        auto_reload=False,
        bytecode_cache=jinja2.FileSystemBytecodeCache(),  # compiling the templates is a third of an export
        optimized=False,  # folding constants takes longer than the few renders save
    )
    result.filters.update(c_string=c_string, c_comment=c_comment, c_float=c_float, c_array=c_array)
    result.filters.update(c_call=c_call, c_type=c_type, assembly=assembly)
    result.globals.update(BLANK="")  # Jinja2 drops a blank line that follows a line statement
    result.globals.update(var=var, ring_slot=ring_slot, require=require, zip=zip)
    result.tests.update(mentioning=mentioning)
    return result


def render(template: str, /, **context: object) -> str:
    """Render a file under templates/."""
    return environment().get_template(template).render(context)
