"""The calls of calls.c through mpi4py, which asks for MPI_THREAD_MULTIPLE."""

import numpy as np
from mpi4py import MPI

BLOCK_LENGTH, INTEGER = 4, MPI.INTEGER
assert MPI.Query_thread() == MPI.THREAD_MULTIPLE
comm = MPI.COMM_WORLD.Dup()
rank, rank_count = comm.rank, comm.size
blocks = np.fromfunction(lambda source, target, i: 100 * source + 10 * target + i,
                         (rank_count, rank_count, BLOCK_LENGTH), dtype=np.intc)
send_blocks, receive_blocks = blocks[rank], np.full((rank_count, BLOCK_LENGTH), -1, np.intc)
counts, offsets = [BLOCK_LENGTH] * rank_count, list(range(0, BLOCK_LENGTH * rank_count, BLOCK_LENGTH))
receive_all = [receive_blocks, INTEGER]
receive_one = [receive_blocks[0], INTEGER]
receive_reversed = [receive_blocks, counts, offsets[::-1], INTEGER]


def expect_values(values: np.ndarray, applies: bool = True) -> None:
    assert not applies or (receive_blocks.flat[:values.size] == values.ravel()).all()
    receive_blocks[:] = -1


def add_integers(source: memoryview, target: memoryview, _: MPI.Datatype) -> None:
    np.frombuffer(target, np.intc)[:] += np.frombuffer(source, np.intc)


def call_rooted(root: int, absolute_type: MPI.Datatype) -> None:
    for message in receive_one, [MPI.BOTTOM, 1, absolute_type]:
        receive_blocks[0] = send_blocks[0]
        comm.Bcast(message, root)
        expect_values(blocks[root, 0])
    comm.Reduce([send_blocks[0], INTEGER], receive_one, MPI.SUM, root)
    expect_values(blocks[:, 0].sum(0), rank == root)
    comm.Gather([send_blocks[root], INTEGER], receive_all, root)
    expect_values(blocks[:, root], rank == root)
    comm.Gatherv([send_blocks[root], INTEGER], receive_reversed, root)
    expect_values(blocks[::-1, root], rank == root)
    comm.Scatter([send_blocks, INTEGER], MPI.IN_PLACE if rank == root else receive_one, root)
    expect_values(blocks[root, rank], rank != root)
    comm.Scatterv([send_blocks, counts, offsets[::-1], INTEGER], receive_one, root)
    expect_values(blocks[root, -1 - rank])


def call_rootless() -> None:
    comm.Allreduce([send_blocks[0], INTEGER], receive_one, MPI.Op.Create(add_integers, commute=True))
    expect_values(blocks[:, 0].sum(0))
    receive_blocks[0] = send_blocks[0]
    comm.Allreduce(MPI.IN_PLACE, receive_one)
    expect_values(blocks[:, 0].sum(0))
    receive_blocks[rank] = send_blocks[0]
    comm.Allgather(MPI.IN_PLACE, receive_all)
    expect_values(blocks[:, 0])
    comm.Allgatherv([send_blocks[0], INTEGER], receive_reversed)
    expect_values(blocks[::-1, 0])
    comm.Reduce_scatter_block([send_blocks, INTEGER], receive_one)
    expect_values(blocks[:, rank].sum(0))
    comm.Reduce_scatter([send_blocks, INTEGER], receive_one, counts)
    expect_values(blocks[:, rank].sum(0))
    comm.Scan([send_blocks[0], INTEGER], receive_one)
    expect_values(blocks[:rank + 1, 0].sum(0))
    comm.Exscan([send_blocks[0], INTEGER], receive_one)
    expect_values(blocks[:rank, 0].sum(0), rank > 0)
    comm.Alltoall([send_blocks, INTEGER], receive_all)
    expect_values(blocks[:, rank])
    comm.Alltoallv([send_blocks, counts, offsets, INTEGER], receive_reversed)
    expect_values(blocks[::-1, rank])


MPI.COMM_WORLD.Barrier()
call_rootless()
for call_root in range(rank_count):
    call_rooted(call_root, INTEGER.Create_hindexed([BLOCK_LENGTH], [MPI.Get_address(receive_blocks)]).Commit())
