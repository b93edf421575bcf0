"""Sizes in bytes, as the options that set limits take them."""

import re

import click

UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20}


def byte_count(context: click.Context, option: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (match := re.fullmatch(r"([1-9]\d{0,11}) ?(?:([km])i?)?b?", text.lower())):
        raise click.BadParameter("write bytes, such as 6000, or 8K for 8,192")
    return int(match[1]) * UNITS[match[2] or ""]
