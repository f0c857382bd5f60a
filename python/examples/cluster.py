"""The availability of a cluster of servers that fail, and share one repair crew."""

import numpy as np
from warpla import markov

servers, needed = 16, 13
failure, repair = 1 / 2000, 1 / 8  # per hour

# A state is the number of servers that are broken.
working = servers - np.arange(servers + 1)
rates = np.diag(failure * working[:-1], 1) + np.diag(np.full(servers, repair), -1)
cluster = markov.Chain(rates, kind="ctmc", labels={"down": working < needed})

down = cluster.steady_state(target="down")
print(f"unavailable {down.value:.3e} ± {down.error:.0e} of the time")
print(f"an outage within a year has the probability {cluster.reach('down', times=8760).value:.4f}")
print(f"the first comes after {cluster.time_to('down').value:.0f} hours on average")

# A chain this simple has a closed form.
weights = np.cumprod([1, *(failure * working[:-1] / repair)])
assert np.isclose(down.value, weights[working < needed].sum() / weights.sum(), rtol=1e-9, atol=0)
