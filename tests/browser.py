"""A real viewer and a real browser, for the tests and the benchmarks."""

import contextlib
import re
import shutil
import signal
import subprocess
import sys

CHROMIUM = shutil.which("chromium") or shutil.which("google-chrome")
FLAGS = [
    *("--disable-gpu", "--disable-quic", "--disable-sync"),
    *("--disable-background-networking", "--disable-component-update"),
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.*",
]


@contextlib.contextmanager
def chromium():
    """Start a Chromium that can reach nothing but loopback."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=FLAGS)
        with contextlib.closing(browser):
            yield browser


@contextlib.contextmanager
def viewer(folder, *arguments, port=0, **options):
    """Start `paceline watch`, and yield its process with its `address` and what it `printed`."""
    command = [sys.executable, "-m", "paceline", "watch", folder, "--port", str(port), *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            process.printed = ""
            while (line := process.stdout.readline()) and "Ctrl-C" not in line:
                process.printed += line
            process.address = re.search(r"http://\S+", process.printed)[0]
            yield process
        finally:
            process.send_signal(signal.SIGTERM)
