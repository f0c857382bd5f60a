"""The inverse of a 3 x 3 colour covariance for each pixel, to find what moves in a video."""

import numpy as np
from warpla import batched

frames = np.random.default_rng(1).normal(100, 2, size=(60, 120, 160, 3))
frames[:, 7, 9] = 0  # a dead pixel
background, latest = frames[:-1], frames[-1]
latest[50:52, 80:82] += [30, -20, 10]  # an intruder

mean = background.mean(axis=0)
spread = background - mean
covariances = np.einsum("thwi,thwj->hwij", spread, spread) / len(background)

# A singular member has its own status, and disturbs no other.
inverses, info = batched.inv_ex(covariances)
distances = np.einsum("hwi,hwij,hwj->hw", latest - mean, inverses, latest - mean)

dead, moving = np.argwhere(info != 0).tolist(), np.argwhere(distances > 80).tolist()
print(f"dead: {dead}, moving: {moving}")
assert dead == [[7, 9]]
assert moving == [[50, 80], [50, 81], [51, 80], [51, 81]]
