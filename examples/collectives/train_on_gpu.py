"""Data-parallel training of a small transformer with PyTorch. mpi4py sums the gradients where they are, on the GPU.

    mpiexec -n 4 tutti run python train_on_gpu.py

The program does not mention tutti, and under tutti it also runs on an MPI that is not CUDA-aware.
"""

import time

import torch  # type: ignore
from mpi4py import MPI

VOCABULARY, WIDTH, LAYER_COUNT = 4096, 512, 6
BATCH_SIZE, SEQUENCE_LENGTH = 16, 128
WARMUP_STEPS, TIMED_STEPS = 5, 25

world = MPI.COMM_WORLD
torch.cuda.set_device(world.Split_type(MPI.COMM_TYPE_SHARED).rank % torch.cuda.device_count())
torch.set_default_device("cuda")

torch.manual_seed(0)  # all ranks start with the same weights
layers = [torch.nn.TransformerEncoderLayer(WIDTH, 8, dropout=0, batch_first=True) for _ in range(LAYER_COUNT)]
model = torch.nn.Sequential(torch.nn.Embedding(VOCABULARY, WIDTH), *layers, torch.nn.Linear(WIDTH, VOCABULARY))
optimizer = torch.optim.Adam(model.parameters(), lr=3e-4)

# The gradients are views of one buffer, so one call sums them all.
sizes = [parameter.numel() for parameter in model.parameters()]
gradients = torch.zeros(sum(sizes))
for parameter, view in zip(model.parameters(), gradients.split(sizes)):
    parameter.grad = view.view_as(parameter)

torch.manual_seed(1 + world.rank)
for step in range(WARMUP_STEPS + TIMED_STEPS):
    if step == WARMUP_STEPS:
        start = time.perf_counter()

    tokens = torch.randint(VOCABULARY, (BATCH_SIZE, SEQUENCE_LENGTH))
    successors = (tokens + 1) % VOCABULARY
    loss = torch.nn.functional.cross_entropy(model(tokens).flatten(0, 1), successors.flatten())
    gradients.zero_()
    (loss / world.size).backward()

    torch.cuda.synchronize()
    world.Allreduce(MPI.IN_PLACE, gradients)
    optimizer.step()

torch.cuda.synchronize()
step_seconds = (time.perf_counter() - start) / TIMED_STEPS
if world.rank == 0:
    print(f"{gradients.nbytes >> 20} MiB of gradients, {1e3 * step_seconds:.1f} ms per step, loss {loss.item():.4f}")
