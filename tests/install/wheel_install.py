"""The wheel that pip builds, installed in a new virtual environment that runs the first example of the manual."""

import os
import re
import shutil
import sys
import unittest

from harness import CMAKE_CACHE, SOURCE, Case

SOURCES = ("cli", "cmake", "docs", "examples", "include", "packaging", "python", "src", "CMakeLists.txt", "LICENSE",
           "pyproject.toml")


@unittest.skipUnless(CMAKE_CACHE["MPI_C_COMPILER"].endswith("mpicc.openmpi"), "once is enough")
class Wheel(Case):
    def test_the_wheel_has_a_platform_tag_and_the_command(self):
        (self.directory / "source").mkdir()
        self.run_command("cp", "-r", *(SOURCE / name for name in SOURCES), "source")
        unoptimized_build = {"MPICC": CMAKE_CACHE["MPI_C_COMPILER"], "CC": CMAKE_CACHE["CMAKE_C_COMPILER"],
                             "CMAKE_BUILD_TYPE": "None",
                             "PATH": f"{os.path.dirname(CMAKE_CACHE['CMAKE_COMMAND'])}:{os.environ['PATH']}"}
        self.run_command(sys.executable, "-m", "pip", "wheel", "--no-index", "--no-deps", "--no-build-isolation",
                         "./source", env=unoptimized_build, timeout=600)
        shutil.rmtree(self.directory / "source")
        (wheel,) = self.directory.glob("*.whl")
        self.assertRegex(wheel.name, r"-py3-none-linux_\w+\.whl$")

        self.run_command(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", "environment")
        self.run_command("environment/bin/python", "-m", "pip", "install", "--no-index", wheel)
        example = re.search(r"```python\n(.*?)```", (SOURCE / "docs/python.md").read_text(), re.DOTALL)[1]
        activated_environment = {"PATH": f"{self.directory}/environment/bin:{os.environ['PATH']}", "PYTHONPATH": "",
                                 "OMPI_MCA_rmaps_base_oversubscribe": "1"}
        result = self.run_command("tutti", "launch", "--survive", "-n", 4, "python3",
                                  self.write_file("example.py", example), env=activated_environment)
        self.assertEqual(result.stdout, "[0, 1, 4, 9]\n[3.5]\n")


if __name__ == "__main__":
    unittest.main()
