"""PageRank of a random graph, by power iteration on a sparse operator.

    mpiexec -n 5 python3 pagerank.py [NODES]
"""

import sys

import numpy
import scipy.sparse
import tutti

DAMPING = 0.85
LINKS_PER_PAGE = 10

with tutti.Team() as team:
    if team.is_root:
        page_count = int(sys.argv[1]) if len(sys.argv) > 1 else 1_000_000
        sources = numpy.arange(page_count).repeat(LINKS_PER_PAGE)
        targets = numpy.random.default_rng(1).integers(0, page_count, sources.size)
        weights = numpy.full(sources.size, 1 / LINKS_PER_PAGE)
        matrix = scipy.sparse.csr_matrix((weights, (targets, sources)), (page_count, page_count))
        links = tutti.Operator(team, matrix)

        ranks = numpy.full(page_count, 1 / page_count)
        change = 1.0
        step_count = 0
        while change > 1e-10:
            next_ranks = DAMPING * (links @ ranks) + (1 - DAMPING) / page_count
            change = abs(next_ranks - ranks).sum()
            ranks = next_ranks
            step_count += 1
        print(f"converged in {step_count} steps; page {ranks.argmax()} leads; {team.progress.lost} workers were lost")
