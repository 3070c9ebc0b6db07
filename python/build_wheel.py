"""The steps of `pip install` that build the libraries and the command, for the MPI of $MPICC or mpicc."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from setuptools import Distribution
from setuptools.command.build_py import build_py

# A wheel cannot hold symbolic links, so each library is there once, under its soname.
EXCLUDED_FILES = shutil.ignore_patterns("cmake", "pkgconfig", "python3", "lib*.so", "lib*.so.*.*")


class BuildLibraries(build_py):  # type: ignore[misc]
    """Installs tutti so that the package's directory is the directory of libraries, with the command in its bin/."""

    def run(self) -> None:
        super().run()
        compiler = os.environ.get("MPICC", "mpicc")
        with tempfile.TemporaryDirectory() as directory:
            build, prefix = Path(directory, "build"), Path(directory, "prefix")
            subprocess.run(["cmake", "-S", ".", "-B", build, f"-DMPI_C_COMPILER={compiler}",
                            "-DCMAKE_INSTALL_LIBDIR=lib", "-DCMAKE_INSTALL_BINDIR=lib/bin"], check=True)
            subprocess.run(["cmake", "--build", build, "--parallel", str(os.cpu_count())], check=True)
            subprocess.run(["cmake", "--install", build, "--prefix", prefix, "--strip"], check=True)

            if not (prefix / "lib/libtutti_coded.so.0").exists():
                raise SystemExit("tutti's Python package needs CBLAS and LAPACKE (libopenblas-dev liblapacke-dev)")
            shutil.copytree(prefix / "lib", Path(self.build_lib, "tutti"), ignore=EXCLUDED_FILES, dirs_exist_ok=True)


class BuildWheel(Distribution().get_command_class("bdist_wheel")):  # type: ignore[misc]
    """The libraries are native, but they are loaded through ctypes, and so suit any Python 3."""

    def finalize_options(self) -> None:
        self.distribution.has_ext_modules = lambda: True
        super().finalize_options()

    def get_tag(self) -> tuple[str, str, str]:
        return "py3", "none", super().get_tag()[2]
