"""Loading a local page in headless Chromium."""

import os
import shutil
import subprocess

import pytest

needs_chromium = pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium")


def render_in_chromium(page_path, profile_dir, *extra_flags):
    """Return the page's DOM as text, once it has loaded."""
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync dump-dom"
    if os.geteuid() == 0:
        flags += " no-sandbox"
    flags = [*flags.split(), f"user-data-dir={profile_dir}", *extra_flags]
    command = ["chromium", *(f"--{flag}" for flag in flags), page_path.as_uri()]
    return subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
