"""Builds programs of earlier releases against an installation of this version. Git's history has their sources."""

import re
import subprocess
import sys
import unittest
from pathlib import Path

import numpy
from harness import BUILD, CMAKE_CACHE, SOURCE, Case

FIRST_RELEASE, SECOND_RELEASE = "eee4808", "2565f8e"  # 0.1.0 and 0.2.0
CMAKE, VERSION = CMAKE_CACHE["CMAKE_COMMAND"], CMAKE_CACHE["CMAKE_PROJECT_VERSION"]
HAS_HISTORY = not subprocess.run(["git", "cat-file", "-e", FIRST_RELEASE], cwd=SOURCE, capture_output=True).returncode
HAS_CODED = any(BUILD.glob("lib*/**/tutti/coded.so"))
HEADERS = "".join(f"#include <tutti/{name}.h>\n" for name in ("tutti", "coded", "shuffle"))


class Installed(Case):
    def setUp(self) -> None:
        super().setUp()
        self.prefix = self.directory / "prefix"
        self.run_command(CMAKE, "--install", BUILD, "--prefix", self.prefix)

    def configure_project(self, source: Path | str, *options: str, fails: bool = False) -> str:
        result = self.run_command(CMAKE, "-S", source, "-B", "built", "-G", CMAKE_CACHE["CMAKE_GENERATOR"],
                                  f"-DCMAKE_PREFIX_PATH={self.prefix}", *options, fails=fails)
        return str(result.stdout + result.stderr)


class Versions(Installed):
    def test_find_package_accepts_earlier_versions_and_no_later_one(self) -> None:
        self.write_file("CMakeLists.txt", "cmake_minimum_required(VERSION 3.18)\nproject(user C)\n"
                        'find_package(tutti ${REQUESTED} REQUIRED)\nmessage("found ${tutti_VERSION}")\n')
        for requested in "0.1", "0.2", VERSION:
            self.assertIn(f"found {VERSION}", self.configure_project(".", f"-DREQUESTED={requested}"))
        self.assertIn("requested version", self.configure_project(".", "-DREQUESTED=0.99", fails=True))

    def test_the_command_and_the_python_package_have_the_same_version(self) -> None:
        self.assertEqual(self.run_tutti("--version").stdout.splitlines()[0], f"tutti {VERSION}")
        self.assertIn(f'\nversion = "{VERSION}"\n', (SOURCE / "pyproject.toml").read_text())


@unittest.skipUnless(HAS_HISTORY and HAS_CODED, "needs a clone with its history, and the coded products")
class Programs(Installed):
    release = FIRST_RELEASE

    def setUp(self) -> None:
        super().setUp()
        self.run_command("git", "-C", SOURCE, "archive", "-o", self.directory / "old.tar", self.release, "include",
                         "examples")
        self.run_command("tar", "xf", "old.tar")
        headers = "".join(path.read_text() for path in sorted(self.directory.glob("include/tutti/*.h")))
        self.declarations = re.sub(r"/\*.*?\*/", "", headers, flags=re.DOTALL)

    def run_main(self, headers: Path, declarations: str, body: str) -> str:
        includes = f"{HEADERS}#include <stddef.h>\n#include <stdio.h>\n"
        self.write_file("main.c", f"{includes}{declarations}\nint main(void) {{{body}}}\n")
        libraries = self.prefix / CMAKE_CACHE["CMAKE_INSTALL_LIBDIR"]
        flags = self.run_command("pkg-config", "--cflags", "--libs", "tutti_coded",
                                 env={"PKG_CONFIG_PATH": str(libraries / "pkgconfig")}).stdout
        self.run_command("cc", "main.c", f"-I{headers}", *flags.split())
        return str(self.run_command("./a.out").stdout)

    def test_each_function_keeps_its_type_and_links(self) -> None:
        functions = re.findall(r"^(\w[\w *]*\b(tutti_\w+)\([^;{]*;)", self.declarations, re.MULTILINE)
        self.assertGreater(len(functions), 30)
        # A second declaration compiles only if it agrees. Callers of 0.1.0 ignore what tutti_team_free now returns.
        redeclarations = "\n".join(text for text, _ in functions).replace("void tutti_team_free", "int tutti_team_free")
        uses = "".join(f'printf("%p\\n", (void *){name});' for _, name in functions)
        self.assertEqual(len(self.run_main(self.prefix / "include", redeclarations, uses).split()), len(functions))

    def test_structures_and_constants_keep_their_layout_and_values(self) -> None:
        values = []
        for body in re.findall(r"enum \{(.*?)\}", self.declarations, re.DOTALL):
            values += re.findall(r"TUTTI_\w+", body)
        for body, name in re.findall(r"typedef struct \{(.*?)\} (\w+);", self.declarations, re.DOTALL):
            body = re.sub(r"\(\*(\w+)\)\([^;]*", r"\1", body)  # of a pointer to a function, only the name
            values += [f"offsetof({name}, {field})" for field in re.findall(r"(\w+)(?:\[\w+\])?[,;]", body)]
            if name != "tutti_progress":  # only the library allocates one, so it may grow
                values.append(f"sizeof({name})")
        self.assertGreater(len(values), 60)
        body = "".join(f'printf("{value} %ld\\n", (long){value});' for value in values)
        self.assertEqual(self.run_main(self.prefix / "include", "", body),
                         self.run_main(self.directory / "include", "", body))

    def test_the_examples_build_and_run(self) -> None:
        self.configure_project("examples")
        self.run_command(CMAKE, "--build", "built")
        self.write_file("book", "to be or not to be")
        labels = numpy.arange(200) % 10
        images = 16 * (numpy.arange(64) % 10 == labels[:, None])
        numpy.savetxt(self.directory / "digits.csv", numpy.column_stack([images, labels]), "%d", ",")
        for line, expected in (("collectives/histogram", "4000000 samples"),
                               ("coded/conjugate_gradients 300", r"relative residual \S+e-(09|1\d)"),
                               ("coded/digits", "held-out accuracy 1.0"),
                               ("shuffle/train", r"y = 3.000 x \+ 2.000"),
                               ("shuffle/word_count book 2", "2 be")):
            with self.subTest(line):
                self.assertRegex(self.run_mpiexec(4, *f"built/{line}".split()).stdout, expected)


class ProgramsOfSecondRelease(Programs):
    release = SECOND_RELEASE

    @unittest.skipUnless(CMAKE_CACHE["MPI_C_COMPILER"].endswith(".openmpi"), "needs the system's mpi4py")
    def test_the_python_example_runs(self) -> None:
        result = self.run_mpiexec(3, sys.executable, "examples/coded/pagerank.py", 2000,
                                  env={"PYTHONPATH": str(self.prefix / CMAKE_CACHE["TUTTI_PYTHON_DIR"])})
        self.assertRegex(result.stdout, r"converged in \d+ steps")


if __name__ == "__main__":
    unittest.main()
