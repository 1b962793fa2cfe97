"""Three recent activations, each from LaTeX to a trained layer of digit classifiers."""

import numpy as np
from sklearn.datasets import load_digits

import derive

ACTIVATIONS = {
    r"\text{TeLU}(x) = x \cdot \tanh(e^x)": {},
    r"\operatorname{GoLU}(x) = x\,e^{-e^{-x}}": {},
    r"""\text{xIELU}(x) = \begin{cases}
        \alpha_p x^2 + 0.5x & \text{if } x > 0 \\
        \alpha_n (e^x - 1) - \alpha_n x + 0.5x & \text{if } x \leq 0
    \end{cases}""": {"alpha_p": 0.8, "alpha_n": 0.8},
}


def main() -> dict[str, float]:
    images, labels = load_digits(return_X_y=True)
    x, t = images / 16, np.eye(10)[labels]
    held_out, training = np.split(np.random.default_rng(0).permutation(len(x)), [450])
    accuracies = {}
    for latex, params in ACTIVATIONS.items():
        rule = derive.delta_rule(latex, params=params)
        unit = derive.load(rule)
        w = unit.train(np.zeros((10, 65)), x[training], t[training], 0.01, epochs=15, bias=True)
        guesses = unit.predict(w, x[held_out], bias=True).argmax(axis=1)
        name = rule.activation.name
        accuracies[name] = float(np.mean(guesses == labels[held_out]))
        print(f"{name}: {accuracies[name]:.1%} of held-out digits")
    return accuracies


if __name__ == "__main__":
    main()
