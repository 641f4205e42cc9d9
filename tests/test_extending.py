"""The examples of the page on extending, as they are written."""

import re
import subprocess
import sys
from pathlib import Path

from edgekiln import targets
from tests.harness import need_emulator

PAGE = Path(__file__).parents[1] / "docs" / "extending.md"


def test_its_examples_print_what_they_say():
    need_emulator(targets.find("cortex-a76"))
    program = "".join(re.findall("```python\n(.*?)```", PAGE.read_text(), re.DOTALL))
    promised = re.findall(r"^print\(.*\)  # (.*)", program, re.MULTILINE)
    # In a process of its own, since they add to the compiler's tables.
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.splitlines() == promised != []


def test_the_modules_that_it_names_exist():
    table = PAGE.read_text().partition("| Modules |")[2].partition("\n\n")[0]
    named = re.findall(r"`([a-z]+)`", table)
    present = {path.stem for path in (PAGE.parents[1] / "src/edgekiln/frontends").glob("*.py")}
    assert named and set(named) <= present
