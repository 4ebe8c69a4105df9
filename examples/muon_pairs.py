"""The masses of pairs of muons, from a table with a list of them for each event. The peak is the Z boson."""

import itertools

import numpy as np
import pyarrow as pa

import fanfold as ff

Z_MASS = 91.19  # GeV
BINS, RANGE = 20, (60, 120)


def pair_masses(event, *, least_pt):
    good = np.flatnonzero((event.pt > least_pt) & (abs(event.eta) < 2.4))
    for i, j in itertools.combinations(good, 2):
        if event.charge[i] != event.charge[j]:
            opening = np.cosh(event.eta[i] - event.eta[j]) - np.cos(event.phi[i] - event.phi[j])
            yield np.sqrt(2 * event.pt[i] * event.pt[j] * opening)


spectrum = ff.Job(pair_masses, ff.histogram(BINS, RANGE))


def muons(count):
    """Four for each event. The first two are back to back, from a decay; the rest are unrelated."""
    rng = np.random.default_rng(1)
    pt, eta = rng.exponential(25, (count, 4)), rng.normal(0, 1.2, (count, 4))
    phi, charge = rng.uniform(-np.pi, np.pi, (count, 4)), rng.choice([-1, 1], (count, 4))
    phi[:, 1], charge[:, 1] = phi[:, 0] + np.pi, -charge[:, 0]
    pt[:, 0] = pt[:, 1] = rng.normal(Z_MASS, 2.5, count) / (2 * np.cosh((eta[:, 0] - eta[:, 1]) / 2))
    return {"pt": pt, "eta": eta, "phi": phi, "charge": charge}, rng.random((count, 4)) < 0.6


def masses_from_four_vectors(pt, eta, phi, charge, kept):
    vectors = pt * np.array([np.cosh(eta), np.cos(phi), np.sin(phi), np.sinh(eta)])
    i, j = np.triu_indices(4, 1)
    energy, *momentum = vectors[:, :, i] + vectors[:, :, j]
    masses = np.sqrt(energy**2 - np.square(momentum).sum(axis=0))
    return masses[kept[:, i] & kept[:, j] & (charge[:, i] != charge[:, j])]


def main(count=20_000):
    columns, seen = muons(count)
    offsets = np.append(0, seen.sum(axis=1).cumsum())
    events = pa.table({name: pa.ListArray.from_arrays(offsets, each[seen]) for name, each in columns.items()})
    histogram = spectrum(ff.table(events), params={"least_pt": 20.0})
    print(histogram)  # or histogram.plot()

    kept = seen & (columns["pt"] > 20) & (abs(columns["eta"]) < 2.4)
    expected = np.histogram(masses_from_four_vectors(**columns, kept=kept), BINS, RANGE)
    np.testing.assert_equal(histogram.to_numpy(), expected)
    assert 0 < Z_MASS - histogram.edges[histogram.values.argmax()] < 3


if __name__ == "__main__":
    main()
