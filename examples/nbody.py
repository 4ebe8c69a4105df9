"""Gravity between every pair of bodies. A record is a body, and its value is its acceleration."""

import numpy as np

import fanfold as ff

SOFTENING = 1e-4  # added to each squared distance, so that a body's pull on itself is zero


def acceleration(here, *, positions, masses, softening=SOFTENING):
    total = np.zeros_like(here)
    for there, mass in zip(positions, masses, strict=True):
        offset = there - here
        squared = offset @ offset + softening
        total += mass / (squared * np.sqrt(squared)) * offset
    return total


accelerations = ff.Job(acceleration, ff.collect)


def random_bodies(count):
    def body(rng):
        return rng.uniform(-1, 1, size=3, dtype=np.float32), rng.random(dtype=np.float32) / count

    return ff.mapreduce(body, ff.collect, ff.trials(count, seed=1, generator="taus88"))


def numpy_accelerations(targets, positions, masses):
    offsets = positions.astype(np.float64) - targets[:, np.newaxis]
    strengths = masses * ((offsets**2).sum(axis=2) + SOFTENING) ** -1.5
    return (strengths[..., np.newaxis] * offsets).sum(axis=1)


def main(count=16_384):
    positions, masses = random_bodies(count)
    run = accelerations.run(positions, params={"positions": positions, "masses": masses})
    known = numpy_accelerations(positions[::256], positions, masses)

    print(f"N-body accelerations of {count:,} float32 bodies")
    print(f"  result        {run.value[0].round(4)} ...")
    print(f"  known answer  {known[0].round(4)} ... (NumPy in float64, for {len(known)} of them)")
    print(f"  rate          {count * run.report.rate / 1e6:,.0f} million interactions/s")
    np.testing.assert_allclose(run.value[::256], known, atol=1e-5)


if __name__ == "__main__":
    main()
