"""Optimisers. Each changes one vector of parameters in place."""

import math

import numpy as np

from mcugen.ir.numerics import Array
from mcugen.train.network import Network
from mcugen.train.recipe import Recipe

SQUARES_MOMENTUM = 0.99  # Adam's second beta
EPSILON = 1e-8
PLAIN_FAN_IN = 100  # Adam's rate is scaled for each layer as its first weights are; by 1 at this many inputs
MUON_STEP = 0.2  # the root mean square of Adam's moves at a rate of 1, which Muon's then have too
NEWTON_SCHULZ = (3.4445, -4.7750, 2.0315)  # five rounds of this odd polynomial take singular values to 0.7..1.2
FLUSH_STEPS = 64
TINY = 1e-30  # averages below this become 0 before they are denormal, which slows many CPUs a hundredfold


class Optimizer:
    """SGD with momentum, Adam or Muon. Weight decay is decoupled, and spares biases and gains."""

    def __init__(self, network: Network, recipe: Recipe) -> None:
        self.network, self.recipe = network, recipe
        self.sums = np.zeros((2, len(network.values)), np.float32)  # decaying, of the gradient and of its square
        self.steps = np.zeros(1, np.int64)
        self._layer_rates = [
            *((place, math.sqrt(PLAIN_FAN_IN * rows / (place.stop - place.start))) for place, rows in network.matrices),
            (slice(network.weight_count, None), 1.0),
        ]

    def state(self) -> dict[str, Array]:
        return {"sums": self.sums, "steps": self.steps}

    def step(self, rate: float) -> None:
        """Move against the network's gradient, which is used up."""
        self.steps += 1
        network, count = self.network, int(self.steps[0])
        if self.recipe.weight_decay:
            network.values[: network.weight_count] *= 1 - rate * self.recipe.weight_decay
        move = self._sgd(rate) if self.recipe.optimizer == "sgd" else self._adam(rate, count)
        if self.recipe.optimizer == "muon":
            self._orthogonalize(move, rate)
        network.values -= move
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

    def _orthogonalize(self, move: Array, rate: float) -> None:
        """Muon: hidden layers move along their momentum with its singular values evened out."""
        for place, outputs in self.network.matrices[:-1]:
            direction = (self.recipe.momentum * self.sums[0, place] + self.network.gradient[place]).reshape(outputs, -1)
            size = rate * MUON_STEP * math.sqrt(max(direction.shape) * PLAIN_FAN_IN / direction.shape[1])
            np.multiply(_nearly_orthogonal(direction), size, out=move[place].reshape(outputs, -1))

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
        for place, layer_rate in self._layer_rates:
            move[place] *= layer_rate * rate * to_mean / to_deviation
        return move


def _nearly_orthogonal(matrix: Array) -> Array:
    if len(matrix) > matrix.shape[1]:
        return _nearly_orthogonal(matrix.T).T
    linear, cubic, quintic = NEWTON_SCHULZ
    matrix = matrix / (math.sqrt(np.vdot(matrix, matrix)) + TINY)
    for _ in range(5):
        gram = matrix @ matrix.T
        factor = gram @ gram
        factor *= quintic
        factor += cubic * gram
        factor.flat[:: len(gram) + 1] += linear
        matrix = factor @ matrix
    return matrix
