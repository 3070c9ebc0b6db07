"""Tests of an installation: relocation, exported symbols, linking, help, completion and the Debian package."""

import os
import re
import shlex
import unittest

from harness import BUILD, CMAKE_CACHE, OPEN_MPI, SOURCE, Case

CMAKE = CMAKE_CACHE["CMAKE_COMMAND"]

# All but the last are loaded into users' programs, so none of their dependencies may clash with a program's.
SYSTEM_LIBRARIES = r"lib(c|m|dl|pthread)|ld-linux.*|ld64"
ALLOWED_DEPENDENCIES = {
    "tutti": SYSTEM_LIBRARIES,
    "tutti_preload": SYSTEM_LIBRARIES,
    "tutti_wrappers": f"{SYSTEM_LIBRARIES}|libtutti",
    "tutti_profile": f"{SYSTEM_LIBRARIES}|libtutti|libtutti_wrappers|libscotch.*",
    "tutti_coded": f"{SYSTEM_LIBRARIES}|libtutti|lib(mpi|mpich|blas|cblas|openblas|lapack|lapacke)",
}
ALLOWED_EXPORTS = {
    "tutti": r"tutti_\w+",
    "tutti_preload": r"tutti_preload_find_next|(P?MPI|MPIX|mpix?)_\w+",
    "tutti_wrappers": r"(tutti|MPIX?|mpix?)_\w+|PMPI_(Start|Startall|Request_free)",
    "tutti_profile": r"(tutti|MPI|mpi)_\w+|PMPI_Allreduce",
    "tutti_coded": r"tutti_\w+",
}


class Installed(Case):
    def setUp(self):
        super().setUp()
        self.run_command(CMAKE, "--install", BUILD, "--prefix", self.directory / "first")
        self.prefix = (self.directory / "first").rename(self.directory / "moved")
        self.program = self.prefix / "bin/tutti"
        self.libraries = self.prefix / CMAKE_CACHE["CMAKE_INSTALL_LIBDIR"]
        self.library_names = [name for name in ALLOWED_DEPENDENCIES if (self.libraries / f"lib{name}.so").exists()]

    def read_dynamic_entries(self, path, tag):
        section = self.run_command("readelf", "-d", path, env={"LC_ALL": "C"}).stdout
        return re.findall(rf"\({tag}\).*\[(.*)]", section)

    def read_exports(self, name):
        return set(self.run_command("nm", "-D", "--defined-only", "-j",
                                    self.libraries / f"lib{name}.so").stdout.split())

    def read_declared_functions(self, header):
        code = re.sub(r"/\*.*?\*/|typedef[^;]*;", "", header.read_text(), flags=re.DOTALL)
        return set(re.findall(r"\b(tutti_\w+)\((?!\*)", code))

    def list_subcommands(self):
        names = re.findall(r"^  ([a-z]+) +[A-Z]", self.run_command(self.program, "--help").stdout, re.MULTILINE)
        self.assertIn("run", names)
        if "tutti_coded" not in self.library_names:
            names = [name for name in names if not (SOURCE / f"cli/coded/{name}.c").exists()]
        return names

    def assert_tutti_handles_calls(self, *arguments):
        """Asserts that the job succeeds and that the report names tutti's algorithm. Returns the job's output."""
        settings = {"TUTTI_HOSTS": "a,b,c", "TUTTI_PROBE_SECONDS": "0", "TUTTI_DEVICE_MEMORY": "no",
                    "TUTTI_ALGORITHM": "allreduce=chain", "TUTTI_REPORT": "-"}
        result = self.run_mpiexec(3, *arguments, env=settings)
        self.assertIn("chain", result.stderr)
        return result.stdout

    def test_sonames_dependencies_and_exports(self):
        for name in self.library_names:
            path = self.libraries / f"lib{name}.so"
            self.assertEqual(self.read_dynamic_entries(path, "SONAME"), [f"lib{name}.so.0"])
            for needed in self.read_dynamic_entries(path, "NEEDED"):
                self.assertRegex(needed, rf"^({ALLOWED_DEPENDENCIES[name]})\.so", name)
            unexpected = [symbol for symbol in self.read_exports(name)
                          if not re.fullmatch(ALLOWED_EXPORTS[name], symbol)]
            self.assertEqual(unexpected, [], name)

    def test_no_function_is_wrapped_twice(self):
        self.assertEqual(self.read_exports("tutti_wrappers") & self.read_exports("tutti_profile"), set())

    def test_every_wrapper_has_an_entry_point(self):
        exports = self.read_exports("tutti_wrappers") | self.read_exports("tutti_profile")
        wrappers = {name for name in exports if not name.startswith("tutti_")}
        self.assertEqual(wrappers - self.read_exports("tutti_preload"), set())

    def test_declared_functions_are_exported(self):
        exported = set().union(*map(self.read_exports, self.library_names))
        for header in (self.prefix / "include/tutti").iterdir():
            self.assertLessEqual(self.read_declared_functions(header), exported, header.name)
            self.run_command(CMAKE_CACHE["MPI_C_COMPILER"], "-fsyntax-only", "-xc++", f"-I{self.prefix}/include",
                             header)
            self.run_command(CMAKE_CACHE["MPI_C_COMPILER"], "-fsyntax-only", "-xc", "-std=c99", "-pedantic-errors",
                             f"-I{self.prefix}/include", header)

        collectives = {name[6:] for name in self.read_declared_functions(self.prefix / "include/tutti/tutti.h")}
        collectives = {name for name in collectives if not re.search("start|request|_init", name)}
        self.assertIn("allreduce", collectives)
        wrappers = {f"MPI_{name.capitalize()}" for name in collectives}
        if OPEN_MPI:  # MPICH's Fortran bindings lead to the C wrappers
            wrappers |= {f"mpi_{name}_" for name in collectives}
        self.assertLessEqual(wrappers, self.read_exports("tutti_wrappers"))

    def test_run_starts_without_loading_mpi(self):
        for path in self.program, self.libraries / "tutti/offline.so":
            for needed in self.read_dynamic_entries(path, "NEEDED"):
                self.assertRegex(needed, r"^(lib(c|m|dl|jansson)|ld-linux.*|ld64)\.so", path.name)

    def test_no_file_refers_to_the_build_or_the_first_prefix(self):
        for path in filter(lambda path: path.is_file(), self.prefix.rglob("*")):
            for directory in BUILD, self.directory / "first":
                self.assertFalse(bytes(directory) + b"/" in path.read_bytes(), f"{path} names {directory}")

    def test_run_from_a_directory_with_a_space(self):
        program = self.prefix.rename(self.directory / "my tools") / "bin/tutti"
        self.assert_tutti_handles_calls(program, "run", BUILD / "bench/lab/collbench", 1, "allreduce:65536")

    def test_examples_build_through_find_package(self):
        self.run_command(CMAKE, "-S", self.prefix / "share/doc/tutti/examples", "-B", "examples",
                         "-G", CMAKE_CACHE["CMAKE_GENERATOR"], f"-DCMAKE_PREFIX_PATH={self.prefix}")
        self.run_command(CMAKE, "--build", "examples")
        self.assertIn("3000000 samples", self.assert_tutti_handles_calls("examples/collectives/histogram"))
        if "tutti_coded" in self.library_names:
            self.run_mpiexec(3, "examples/shuffle/train")

    def test_examples_build_through_pkg_config(self):
        for source in SOURCE.glob("examples/*/*.c"):
            package = "tutti" if source.parent.name == "collectives" else "tutti_coded"
            if package in self.library_names:
                flags = self.run_command("pkg-config", "--cflags", "--libs", package,
                                         env={"PKG_CONFIG_PATH": str(self.libraries / "pkgconfig")}).stdout
                self.run_command("cc", source, *shlex.split(flags), "-lm", "-o", source.stem)
        self.assertIn("3000000 samples", self.assert_tutti_handles_calls("./histogram"))
        if "tutti_coded" in self.library_names:
            self.run_mpiexec(3, "./train")

    def test_version_names_the_mpi(self):
        text = self.run_command(self.program, "--version").stdout
        self.assertRegex(text, r"^tutti \d+\.\d+\.\d+\nbuilt for " + ("Open MPI" if OPEN_MPI else "MPICH"))

    def test_help_and_manual_cover_every_command(self):
        manual = (self.prefix / "share/man/man1/tutti.1").read_text().replace("\\-", "-")
        self.assertIn("\n.B TUTTI_CLUSTER=", manual)
        mpi_cannot_start = {"OMPI_MCA_pml": "missing", "UCX_TLS": "missing"}
        for name in self.list_subcommands():
            with self.subTest(name):
                text = self.run_command(self.program, name, "--help", env=mpi_cannot_start).stdout
                self.assertRegex(text, rf"(?s)\nExamples?:\n.*tutti {name}")
                self.assertEqual(self.run_command(self.program, "help", name).stdout, text)
                self.assertIn(f"\n.SS {name}\n", manual)
                section = manual.split(f"\n.SS {name}\n")[1].split("\n.S")[0]
                for option in re.findall(r"^  (?:-., | {4})(--[\w-]+)", text, re.MULTILINE):
                    self.assertRegex(section, rf"\n\.B (-., )?{option}")

    def test_completion(self):
        def complete_line(*arguments):
            script = 'source "$0"; COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _tutti "$1" "${@: -1}" "${@: -2:1}"'
            return self.run_command("bash", "-c", script + '; echo "${COMPREPLY[@]}"',
                                    self.prefix / "share/bash-completion/completions/tutti", "tutti", *arguments,
                                    env={"PATH": f"{self.program.parent}:{os.environ['PATH']}"}).stdout.split()

        self.assertEqual(complete_line("ex"), ["explain"])
        self.assertEqual(complete_line("run", "--rep"), ["--report"])
        self.assertEqual(complete_line("run", "--reductions", "="), ["tutti", "host", "fastest"])
        self.assertEqual(complete_line("run", "--reductions", "=", "h"), ["host"])
        self.assertEqual(complete_line("run", "--cluster", ""), [])  # so bash offers files

    @unittest.skipUnless(OPEN_MPI and os.path.exists("/usr/bin/dpkg-shlibdeps"), "once is enough; needs dpkg-dev")
    def test_debian_package(self):
        self.run_command(CMAKE_CACHE["CMAKE_CPACK_COMMAND"], "--config", BUILD / "CPackConfig.cmake")
        (package,) = self.directory.glob("tutti_*.deb")
        self.assertIn("libopenmpi", self.run_command("dpkg-deb", "--field", package, "Depends").stdout)
        self.run_command("dpkg-deb", "--extract", package, "root")
        self.assert_tutti_handles_calls("root/usr/bin/tutti", "run", BUILD / "bench/lab/collbench", 1,
                                        "allreduce:65536")

    def configure_with_packages(self, *packages):
        """Hides Scotch 7, and the pkg-config files of all optional packages but those and the ones in only/."""
        (self.directory / "only").mkdir(exist_ok=True)
        for package in "jansson", "yaml-0.1", *packages:
            pc_directory = self.run_command("pkg-config", "--variable=pcfiledir", package).stdout.strip()
            (self.directory / f"only/{package}.pc").symlink_to(f"{pc_directory}/{package}.pc")
        self.write_file("only/scotch.h", "#define SCOTCH_VERSION 6\n")
        return self.run_command(CMAKE, "-S", SOURCE, "-B", "bare", "-G", CMAKE_CACHE["CMAKE_GENERATOR"],
                                f"-DSCOTCH_INCLUDE_DIR={self.directory}/only",
                                f"-DMPI_C_COMPILER={CMAKE_CACHE['MPI_C_COMPILER']}",
                                env={"PKG_CONFIG_LIBDIR": str(self.directory / "only"), "PKG_CONFIG_PATH": ""})

    @unittest.skipUnless(CMAKE_CACHE["MPI_C_COMPILER"].endswith(".openmpi"), "once is enough")
    def test_one_package_with_cblas_and_lapacke(self):
        """The package is a mock of OpenBLAS's own, with Debian's libraries."""
        (self.directory / "only").mkdir()
        self.write_file("only/openblas.pc", "Name: openblas\nDescription:\nVersion: 1\nLibs: -llapacke -lopenblas\n")
        self.assertIn("CBLAS and LAPACKE come from openblas", self.configure_with_packages().stdout)

    @unittest.skipUnless(OPEN_MPI, "once is enough")
    def test_parts_whose_libraries_are_missing_are_disabled(self):
        result = self.configure_with_packages("openblas")  # Debian's has no LAPACKE
        self.assertIn("WITHOUT coded products", result.stderr)
        self.assertIn("WITHOUT Scotch's", result.stderr)
        compiled = (self.directory / "bare/compile_commands.json").read_text()
        self.assertIn("src/profile/", compiled)
        self.assertNotRegex(compiled, "src/(code|coded)/|TUTTI_SCOTCH")


if __name__ == "__main__":
    unittest.main()
