#!/usr/bin/env python3
"""Remakes docs/images from the demo workload. Needs root, and `cargo xtask test` once before."""

import html
import os
import platform
import re
import socket
import subprocess
import tempfile
import time
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
TRACER = os.environ.get("NPU_TRACE_BIN", str(REPOSITORY / "target/release/npu-trace"))
DEMO = REPOSITORY / "target/standins" / platform.machine() / "acl/demo"
IMAGES = REPOSITORY / "docs/images"

COLUMNS, ROWS = 80, 24
CELL_WIDTH, CELL_HEIGHT, MARGIN = 9, 18, 12
PAPER, INK = "#161b22", "#d0d7de"
PALETTE = {1: "#ff7b72", 2: "#56d364", 3: "#e3b341", 6: "#56c8d8"}
LOOKS = {1: "font-weight:700", 2: "opacity:.6", 4: "box-shadow:inset 0 -1px"}
BARS = "▁▂▃▄▅▆▇█"


def screenshot(page: Path, image: Path, width: int, height: int) -> None:
    options = [
        "--no-sandbox",
        "--disable-gpu",
        "--disable-background-networking",
        "--host-resolver-rules=MAP * ~NOTFOUND",
        "--hide-scrollbars",
        "--disable-lcd-text",
        f"--user-data-dir={page.parent / 'profile'}",
        f"--window-size={width},{height}",
        f"--screenshot={image}",
    ]
    command = ["chromium-headless-shell", *options, page.as_uri()]
    subprocess.run(command, check=True, capture_output=True)


def cell(character: str, colour: str, attributes: set[int]) -> str:
    """One character. Bars are drawn, as terminals do, so that they join."""
    ink, paper = (PAPER, colour) if 7 in attributes else (colour, PAPER)
    if character in BARS:
        height = (BARS.index(character) + 1) / len(BARS)
        character, paper = " ", f"linear-gradient(0deg,{ink} {height:%},{paper} 0)"
    looks = [LOOKS.get(attribute, "") for attribute in attributes]
    style = ";".join([f"color:{ink}", f"background:{paper}", *looks])
    return f'<div style="{style}">{html.escape(character)}</div>'


def terminal_as_html(captured: str) -> str:
    """Takes what `tmux capture-pane -e -N` prints."""
    cells: list[str] = []
    attributes: set[int] = set()
    colour = INK
    for row, line in enumerate(captured.splitlines(), 1):
        for codes, character in re.findall(r"\x1b\[([0-9;]*)m|(.)", line):
            if character:
                cells.append(cell(character, colour, attributes))
            elif codes.startswith("38;5;"):
                colour = PALETTE.get(int(codes[5:]), INK)
            else:
                for code in map(int, codes.split(";")):
                    attributes = attributes | {code} if code else set()
                    colour = INK if code in (0, 39) else colour
        cells += ["<div></div>"] * (row * COLUMNS - len(cells))
    style = (
        f"margin:{MARGIN}px;background:{PAPER};font:15px/{CELL_HEIGHT}px 'DejaVu Sans Mono';"
        f"display:grid;grid:auto-flow {CELL_HEIGHT}px/repeat({COLUMNS},{CELL_WIDTH}px)"
    )
    return f'<!doctype html><meta charset=utf-8><body style="{style}">{"".join(cells)}'


def picture_top(pid: int, folder: Path) -> None:
    tmux = ["tmux", "-u", "-f", "/dev/null", "-S", str(folder / "socket")]
    top = [TRACER, "top", "-p", str(pid)]
    subprocess.run([*tmux, "new", "-d", "-x", str(COLUMNS), "-y", str(ROWS), *top], check=True)
    try:
        time.sleep(9)
        captured = subprocess.check_output([*tmux, "capture-pane", "-peN"], encoding="utf-8")
    finally:
        subprocess.run([*tmux, "kill-server"], check=False)
    page = folder / "top.html"
    page.write_text(terminal_as_html(captured), encoding="utf-8")
    width, height = COLUMNS * CELL_WIDTH + 2 * MARGIN, ROWS * CELL_HEIGHT + 2 * MARGIN
    screenshot(page, IMAGES / "top.png", width, height)


def picture_report(pid: int, folder: Path) -> None:
    recording, page = folder / "demo.npt", folder / "report.html"
    attach = [TRACER, "attach", "-p", str(pid), "-d", "8s", "-o", str(recording)]
    subprocess.run(attach, check=True, stdout=subprocess.DEVNULL)
    subprocess.run([TRACER, "report", str(recording), "--html", str(page)], check=True)
    screenshot(page, IMAGES / "report.png", 1100, 975)


def main() -> None:
    # A namespace keeps this machine's name out of the pictures.
    if os.readlink("/proc/self/ns/uts") == os.readlink(f"/proc/{os.getppid()}/ns/uts"):
        os.execvp("unshare", ["unshare", "--uts", __file__])
    socket.sethostname("node12")
    IMAGES.mkdir(exist_ok=True)
    for picture in (picture_report, picture_top):
        with (
            tempfile.TemporaryDirectory() as folder,
            subprocess.Popen([DEMO], stdout=subprocess.PIPE) as demo,
        ):
            try:
                assert demo.stdout is not None and demo.stdout.readline() == b"ready\n"
                picture(demo.pid, Path(folder))
            finally:
                demo.kill()


if __name__ == "__main__":
    main()
