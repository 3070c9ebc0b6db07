"""Computing over MPI that waits for no slow, frozen or dead worker, and coded shuffles. See docs/python.md.

    with tutti.Team() as team:
        if team.is_root:
            x, info = scipy.sparse.linalg.cg(tutti.Operator(team, "a.npy"), b)
"""

from ._executor import Executor, TaskCrashed
from ._library import WorkersLost
from ._products import Layer, Operator, matmul
from ._shuffles import Feed, ShuffleReport, mapreduce, sort
from ._sum import Sum
from ._team import Progress, Team

__all__ = ["Executor", "Feed", "Layer", "Operator", "Progress", "ShuffleReport", "Sum", "TaskCrashed", "Team",
           "WorkersLost", "mapreduce", "matmul", "sort"]
