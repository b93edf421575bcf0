"""A stand-in for arduino-cli: its commands and their JSON, over arduino-builder, Debian's AVR core and avrdude.

ARDUINO_SCENE names a JSON file with `ports` (as `board list` gives them) and perhaps `upload`, a made-up answer.
ARDUINO_BUILDS names a folder that keeps each build, so that tests can share it.
"""

import argparse
import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

HARDWARE, TOOLS = "/usr/share/arduino/hardware", "/usr/share/arduino-builder"
CORE_FIX = "-prefs=compiler.cpp.extra_flags=-DDECIMAL_DIG=__DECIMAL_DIG__"  # Debian's avr-g++ hides that macro
BUILDER = ("arduino-builder", "-hardware", HARDWARE, "-hardware", TOOLS, "-tools", TOOLS, CORE_FIX)


def run(*command):
    return subprocess.run(command, capture_output=True, text=True)


def fatal(error, **more):
    sys.exit(json.dumps({"error": error, **more}, indent=2))


def properties(fqbn):
    if not fqbn.startswith("arduino:avr:"):
        fatal(f"Error getting board details: Unknown FQBN: platform {fqbn.rpartition(':')[0]} is not installed")
    result = run(*BUILDER, "-dump-prefs", "-fqbn", fqbn)
    if result.returncode:
        fatal(f"Error getting board details: Unknown FQBN: board {fqbn} not found")
    raw = dict(line.split("=", 1) for line in result.stdout.splitlines() if "=" in line)

    def expanded(text):
        return re.sub(r"\{([\w.]+)\}", lambda key: expanded(raw[key[1]]) if key[1] in raw else key[0], text)

    return {key: expanded(value) for key, value in raw.items()}


def details(options, scene):
    facts = properties(options.fqbn)
    ids = [{"vid": facts[key], "pid": facts["p" + key[1:]]} for key in facts if re.fullmatch(r"vid\.\d+", key)]
    return {
        "name": facts["name"],
        "identification_properties": [{"properties": each} for each in ids],
        "build_properties": [f"{key}={value}" for key, value in facts.items()],
    }


def compile_once(options, scene):
    texts = [path.read_bytes() for path in sorted(Path(options.sketch).rglob("*.*"))]
    kept = Path(os.environ["ARDUINO_BUILDS"], hashlib.sha256(repr((options.fqbn, texts)).encode()).hexdigest())
    if not kept.exists():
        answer = compile_sketch(options)
        kept.mkdir(parents=True)
        (kept / "answer.json").write_text(json.dumps(answer))
        for image in Path(options.build_path).glob("*.ino.*"):
            shutil.copy(image, kept)
    shutil.copytree(kept, options.build_path, dirs_exist_ok=True)
    return json.loads((kept / "answer.json").read_text())


def compile_sketch(options):
    if not options.fqbn.startswith("arduino:avr:"):
        core = ":".join(options.fqbn.split(":")[:2])
        return {
            "builder_result": None,
            "error": f"Error during build: Platform '{core}' not found: platform not installed",
        }
    build, sketch = Path(options.build_path).absolute(), Path(options.sketch)
    build.mkdir(exist_ok=True)
    result = run(*BUILDER, "-compile", "-fqbn", options.fqbn, "-build-path", build, sketch / f"{sketch.name}.ino")
    sizes = zip(("text", "data"), re.findall(r"uses? (\d+) bytes", result.stdout + result.stderr), strict=False)
    answer = {"compiler_out": result.stdout, "compiler_err": result.stderr, "builder_result": {}}
    if result.returncode:
        said = result.stdout + result.stderr
        over = "text" if "too big" in said else "data" if "Not enough" in said else None
        cause = f"{over} section exceeds available space in board" if over else "exit status 1"
        return {**answer, "error": f"Error during build: {cause}"}
    return {**answer, "builder_result": {"executable_sections_size": [{"name": n, "size": int(s)} for n, s in sizes]}}


def upload(options, scene):
    image = Path(options.input_dir, f"{options.sketch}.ino.hex")
    assert image.is_file()
    if "upload" in scene:
        return scene["upload"] if "error" not in scene["upload"] else fatal(**scene["upload"])
    facts = properties(options.fqbn)
    flags = f"-p{facts['build.mcu']} -c{facts['upload.protocol']} -b{facts['upload.speed']} -D -V".split()
    result = run("avrdude", *flags, f"-P{options.port}", f"-Uflash:w:{image}:i")
    streams = {"stdout": result.stdout, "stderr": result.stderr}
    if result.returncode:
        fatal("Failed uploading: uploading error: exit status 1", output=streams)
    return {**streams, "updated_upload_port": {"address": options.port, "protocol": "serial"}}


def main():
    parser = argparse.ArgumentParser()
    commands = parser.add_subparsers(required=True)
    board = commands.add_parser("board").add_subparsers(required=True)
    for group, name, work, arguments in [
        (board, "details", details, ["--fqbn"]),
        (board, "list", lambda _, scene: {"detected_ports": scene["ports"]}, []),
        (commands, "compile", compile_once, ["--fqbn", "--build-path", "sketch"]),
        (commands, "upload", upload, ["--fqbn", "--port", "--input-dir", "sketch"]),
    ]:
        command = group.add_parser(name)
        command.set_defaults(work=work)
        command.add_argument("--json", action="store_true", required=True)
        for argument in arguments:
            command.add_argument(argument)
    options, scene = parser.parse_args(), Path(os.environ["ARDUINO_SCENE"])
    with scene.with_suffix(".log").open("a") as log:
        print(sys.argv[1], file=log)
    answer = options.work(options, json.loads(scene.read_text()))
    print(json.dumps(answer, indent=2))
    sys.exit("error" in answer)


if __name__ == "__main__":
    main()
