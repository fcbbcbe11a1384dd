"""Each peer is installed into an environment of its own on first use."""

import subprocess
import sys
from pathlib import Path

ENVIRONMENTS_DIRECTORY = Path.home() / ".cache/textloc-peers"
PACKAGES = {
    "faster-paddle": ["faster-paddle==1.0.4", "pillow-heif"],
    "rapidocr": ["rapidocr==3.10.1", "onnxruntime", "pillow-heif"],
    "erfilter": ["opencv-contrib-python-headless"],
    "ocrmypdf": ["ocrmypdf==17.13.0"],
}


def get_interpreter(tool: str, environments_directory: Path) -> Path:
    if tool not in PACKAGES:
        return Path(sys.executable)
    directory = environments_directory / tool
    if not (directory / "ready").exists():
        subprocess.run([sys.executable, "-m", "venv", directory], check=True)
        subprocess.run([directory / "bin/pip", "install", "--quiet", *PACKAGES[tool]], check=True, stdout=sys.stderr)
        (directory / "ready").touch()
    return directory / "bin/python"
