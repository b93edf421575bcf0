"""Reading users' TOML files into typed tables."""

import re
import tomllib
from pathlib import Path
from typing import Any

import msgspec

from mcugen.errors import McugenError

TOML_FILES = "[!.]*.toml"  # on some disks macOS keeps a ._NAME beside each file


class TomlTable(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A table of a TOML file. A misspelt key is an error."""


def read_toml(path: Path, most_bytes: int) -> dict[str, Any]:
    try:
        with path.open("rb") as stream:
            content = stream.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise McugenError(f"{path} is too large: the limit is {most_bytes:,} bytes")
        return tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise McugenError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise McugenError(f"{path} is not UTF-8 text, as TOML must be: save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise McugenError(f"{path} is not valid TOML: {error}") from error


def overlaid(base: dict[str, Any], own: dict[str, Any]) -> dict[str, Any]:
    """A file's keys over those of the file that it is based on. Their tables are merged too."""
    tables = (key for key, value in own.items() if isinstance(value, dict) and isinstance(base.get(key), dict))
    return base | own | {key: base[key] | own[key] for key in tables}


def explain(error: msgspec.ValidationError) -> str:
    """msgspec's message in the words of a TOML file."""
    text = str(error).replace(" - at `$.", " for `").replace(" - at `key` in `$.", " for the keys of `")
    text = text.replace("Object missing", "it lacks the").replace("Object ", "it ").replace("field", "key")
    text = re.sub(r"Expected `str` matching regex '.*'", "the text is empty or not in the right form", text)
    return text[0].lower() + text[1:].replace("enum value", "value")
