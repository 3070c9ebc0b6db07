"""The recipe for Spack 1.0 or later. It builds the checkout that contains it; see docs/install.md."""

from pathlib import Path
from typing import List

from spack.package import depends_on, license, requires, variant, version
from spack_repo.builtin.build_systems.cmake import CMakePackage

# The pkg-config package that has CBLAS and LAPACKE, by Spack's provider of BLAS.
BLAS_PACKAGES = {"openblas": "openblas", "intel-oneapi-mkl": "mkl-sdl"}


class Tutti(CMakePackage):  # type: ignore[misc]
    """MPI collectives planned for the cluster that the job really got."""

    git = Path(__file__).resolve().parents[6].as_uri()

    license("MIT")

    version("main", branch="main")

    variant("coded", default=True, description="Build coded products and shuffles")
    variant("scotch", default=True, description="Use Scotch for rank placement")

    depends_on("c", type="build")
    depends_on("cmake@4.4:", type="build")
    depends_on("pkgconfig", type="build")
    depends_on("xxhash", type="build")
    depends_on("jansson")
    depends_on("libyaml")
    depends_on("mpi")
    depends_on("scotch@7:", when="+scotch")
    depends_on("blas", when="+coded")

    requires("platform=linux")
    requires("%gcc@16:", msg="tutti needs GCC 16 or later")
    requires(*(f"^[virtuals=blas] {name}" for name in BLAS_PACKAGES), policy="one_of", when="+coded")

    def cmake_args(self) -> List[str]:
        arguments = [
            self.define("MPI_C_COMPILER", self.spec["mpi"].mpicc),
            self.define_from_variant("TUTTI_CODED", "coded"),
            self.define_from_variant("TUTTI_PLACEMENT", "scotch"),
        ]
        if self.spec.satisfies("+coded"):
            arguments.append(self.define("TUTTI_BLAS", BLAS_PACKAGES[self.spec["blas"].name]))
        return arguments
