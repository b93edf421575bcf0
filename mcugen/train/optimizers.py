"""Optimisers. Each changes one vector of parameters in place."""

import math

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.train.network import Network
from mcugen.train.recipe import Recipe

SQUARES_MOMENTUM = 0.99  # Adam's second beta
EPSILON = 1e-8
PLAIN_FAN_IN = 100  # Adam's rate is scaled for each layer as its first weights are; by 1 at this many inputs
FLUSH_STEPS = 64
TINY = 1e-30  # averages below this become 0 before they are denormal, which slows many CPUs a hundredfold


class Optimizer:
    """SGD with momentum, or Adam. Weight decay is decoupled, and spares biases and gains."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        self.sums = np.zeros((2, len(network.values)), np.float32)  # decaying, of the gradient and of its square
        self.steps = np.zeros(1, np.int64)
        self._layer_rates = np.sqrt(PLAIN_FAN_IN / network.fan_ins)

    def state(self) -> dict[str, Array]:
        return {"sums": self.sums, "steps": self.steps}

    def step(self, rate: float) -> None:
        """Move against the network's gradient, which is used up."""
        self.steps += 1
        network, count = self.network, int(self.steps[0])
        if self.recipe.weight_decay:
            network.values[: network.weight_count] *= 1 - rate * self.recipe.weight_decay
        network.values -= self._adam(rate, count) if self.recipe.optimizer == "adam" else self._sgd(rate)
        if count % FLUSH_STEPS == 0:
            for array in (self.sums, network.values):
                array[np.abs(array) < TINY] = 0
        network.refresh()

    def _with_momentum(self) -> Array:
        if not self.recipe.momentum:
            return self.network.gradient
        velocity: Array = self.sums[0]
        velocity *= self.recipe.momentum
        velocity += self.network.gradient
        return velocity

    def _sgd(self, rate: float) -> Array:
        return np.asarray(np.multiply(self._with_momentum(), rate, out=self.network.gradient))

    def _adam(self, rate: float, count: int) -> Array:
        # Keeping sums, not averages, moves the factors 1 - beta out of the passes over the vector.
        velocity, squares, momentum = self._with_momentum(), self.sums[1], self.recipe.momentum
        to_mean = (1 - momentum) / (1 - momentum**count)
        to_deviation = math.sqrt((1 - SQUARES_MOMENTUM) / (1 - SQUARES_MOMENTUM**count))
        move: Array = np.square(self.network.gradient)
        squares *= SQUARES_MOMENTUM
        squares += move
        np.sqrt(squares, out=move)
        move += EPSILON / to_deviation
        np.divide(velocity, move, out=move)
        move *= rate * to_mean / to_deviation
        move[: len(self._layer_rates)] *= self._layer_rates
        return move
