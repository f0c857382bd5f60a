"""How well the S-box of the cipher PRESENT resists linear and differential attacks."""

import numpy as np
from warpla import spectral

sbox = np.array([0xC, 5, 6, 0xB, 9, 0, 0xA, 0xD, 3, 0xE, 0xF, 8, 4, 7, 1, 2])
nonlinearity = spectral.nonlinearity(sbox, output_bits=4)
uniformity = spectral.differential_uniformity(sbox)
print(f"nonlinearity {nonlinearity}, differential uniformity {uniformity}")
print(spectral.lat(sbox, output_bits=4))

terms = np.flatnonzero(spectral.reed_muller(sbox & 1)).tolist()
print(f"the lowest bit is the sum of the products with the masks {terms}")
assert (nonlinearity, uniformity, terms) == (4, 4, [1, 4, 6, 8])
