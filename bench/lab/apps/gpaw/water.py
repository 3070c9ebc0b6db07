"""A few iterations for a water molecule on a real-space grid, which the ranks divide into domains."""

import time

from ase.build import molecule
from ase.parallel import parprint
from gpaw import GPAW

atoms = molecule("H2O", vacuum=3.5)
loose = {"energy": 1e3, "density": 1e3, "eigenstates": 1e3, "minimum iterations": 5}
atoms.calc = GPAW(mode="fd", h=0.22, convergence=loose, txt=None)

start = time.perf_counter()
energy = atoms.get_potential_energy()
parprint(f"time {time.perf_counter() - start:.3f} energy {energy:.9f}")
