"""The examples in JAX, with XLA's fast math and widest vectors."""

import math
import os

import numpy as np

os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["XLA_FLAGS"] = "--xla_cpu_enable_fast_math=true --xla_cpu_prefer_vector_width=512"

import jax
import jax.numpy as jnp

jax.config.update("jax_enable_x64", True)


def compiled(kernel, *arguments):
    """The call to time. Arrays are moved to JAX beforehand, and every other argument is a constant to it."""
    constants = [place for place, argument in enumerate(arguments) if not isinstance(argument, np.ndarray)]
    arguments = [each if place in constants else jax.device_put(each) for place, each in enumerate(arguments)]
    if kernel in (european, asian):  # with no argument that varies, XLA could run it all while compiling
        arguments.append(jax.random.key(1))
    function = jax.jit(kernel, static_argnums=constants)
    return lambda: jax.block_until_ready(function(*arguments))


def total(values):
    return values.sum()


def least(values):
    return values.min()


def european(paths, dtype, spot, strike, rate, volatility, years, key):
    drift, spread = (rate - volatility**2 / 2) * years, volatility * math.sqrt(years)
    finals = spot * jnp.exp(drift + spread * jax.random.normal(key, paths, dtype))
    return math.exp(-rate * years) * jnp.maximum(finals - strike, 0).mean()


def asian(paths, spot, strike, rate, volatility, years, steps, key):
    drift, spread = (rate - volatility**2 / 2) * years / steps, volatility * math.sqrt(years / steps)

    def step(state, key):
        levels = state[0] * jnp.exp(drift + spread * jax.random.normal(key, paths, np.float32))
        return (levels, state[1] + levels), None

    start = jnp.full(paths, spot, np.float32), jnp.zeros(paths, np.float32)
    (_, totals), _ = jax.lax.scan(step, start, jax.random.split(key, steps))
    payoffs = math.exp(-rate * years) * jnp.maximum(totals / steps - strike, 0)
    return payoffs.mean(), (payoffs * payoffs).mean()


def nbody(xs, ys, zs, masses, softening):
    def acceleration(here):
        x, y, z = xs - here[0], ys - here[1], zs - here[2]
        strengths = masses * jax.lax.rsqrt(x * x + y * y + z * z + softening) ** 3
        return jnp.stack([(strengths * axis).sum() for axis in (x, y, z)])

    return jax.lax.map(acceleration, (xs, ys, zs), batch_size=16)


def mandelbrot(imaginary, real, limit):
    def step(_, state):
        x, y, steps = state
        is_inside = x * x + y * y <= 4
        x, y = (
            jnp.where(is_inside, x * x - y * y + real, x),
            jnp.where(is_inside, 2 * x * y + imaginary[:, None], y),
        )
        return x, y, steps + is_inside

    zeros = jnp.zeros((len(imaginary), len(real)))
    return jax.lax.fori_loop(0, limit, step, (zeros, zeros, zeros.astype(np.int32)), unroll=4)[2]


def keyed_sum(keys, values, distinct):
    return jax.ops.segment_sum(values, keys, distinct, mode="promise_in_bounds")
