"""The package as a user gets it: built as a wheel from a git URL, and run away from the checkout.

The dependencies and the build backend are those of this environment, so nothing is downloaded.
"""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
MAX_WEIGHTS_BYTES = 20_000_000


def run_command(*command, **options):
    completed = subprocess.run(command, capture_output=True, text=True, **options)
    assert completed.returncode == 0, completed.stderr
    return completed.stdout


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """Where the package is installed. It comes from a commit of the working tree, so .gitignore applies."""
    if not shutil.which("git"):
        pytest.skip("git is not installed")
    repository, site = tmp_path_factory.mktemp("repository"), tmp_path_factory.mktemp("site")
    # Within a git hook, these would point the commands at the real repository.
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_CONFIG_GLOBAL": os.devnull}
    git = "git", "--git-dir", repository, "--work-tree", ROOT, "-c", "user.name=test", "-c", "user.email=test@test"
    run_command("git", "init", "--bare", repository, env=environment)
    run_command(*git, "add", "textloc", "tests", "pyproject.toml", "README.md", "LICENSE", cwd=ROOT, env=environment)
    run_command(*git, "commit", "-m", "The working tree", env=environment)
    offline = "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"
    pip = sys.executable, "-m", "pip"
    run_command(*pip, "install", *offline, "--target", site, f"git+{repository.as_uri()}", env=environment)
    return site


def run_installed(site, *arguments):
    """Run the installed command."""
    environment = os.environ | {"PYTHONPATH": str(site)}
    return run_command(sys.executable, *arguments, cwd=site.parent, env=environment)


def test_wheel_has_one_package_with_small_weights_and_no_pickle(site):
    assert {path.name for path in site.iterdir() if path.suffix != ".dist-info"} == {"textloc", "bin"}
    assert [path.name for path in (site / "bin").iterdir()] == ["textloc"]
    assert list(site.glob("*.dist-info/licenses/LICENSE"))
    weights = [path for path in (site / "textloc/models").iterdir() if path.is_file()]
    assert {path.suffix for path in weights} <= {".onnx", ".npz", ".json", ".md"}
    assert sum(path.stat().st_size for path in weights) < MAX_WEIGHTS_BYTES


def test_installed_package_runs_demo(site, tmp_path):
    assert run_installed(site, "-c", "import textloc; print(textloc.__file__)").startswith(str(site))
    printed = run_installed(site, site / "bin/textloc", "demo", "-o", tmp_path)
    assert "BAKERY" in printed
    assert (tmp_path / "report.html").is_file()


@pytest.mark.parametrize("arguments", [["--help"], ["--version"], ["search", "--help"]])
def test_help_imports_no_heavy_library(site, arguments):
    script = f"""
import atexit, sys
from textloc.cli import main
atexit.register(lambda: print(*sys.modules))
sys.argv[1:] = {arguments}
main()
"""
    *output_lines, modules = run_installed(site, "-c", script).splitlines()
    assert "textloc" in output_lines[0]
    assert not {"numpy", "pandas", "pyarrow", "dask", "numba", "cv2", "PIL", "fsspec"} & set(modules.split())
