"""PReLU's negative slope is learnt with the weights, and changes sign on the way."""

import numpy as np

import derive


def main() -> float:
    prelu = derive.load("prelu")
    x = np.random.default_rng(0).normal(size=(200, 3))
    true_weights, true_slope = np.array([1.0, -2.0, 0.5]), -0.4
    t = prelu.predict(true_weights, x, a=true_slope)

    w, a = np.array([0.3, -0.3, 0.0]), 0.25
    for _ in range(400):
        by_slope = prelu.parameter_gradient(w, x, t, a=a, reduction="mean")["a"]
        w = prelu.update(w, x, t, 0.2, a=a, reduction="mean")
        a -= 0.2 * float(by_slope)

    print(f"w = {w.round(3)}, a = {a:.3f}")
    return a


if __name__ == "__main__":
    main()
