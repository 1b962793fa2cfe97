"""Ten logistic units learn scikit-learn's handwritten digits by the online delta rule."""

import numpy as np
from sklearn.datasets import load_digits

import derive


def main() -> float:
    logistic = derive.load("logistic")  # or: from generated import logistic
    images, labels = load_digits(return_X_y=True)
    x, t = images / 16, np.eye(10)[labels]
    held_out, training = np.split(np.random.default_rng(0).permutation(len(x)), [450])

    w = np.zeros((10, 1 + x.shape[1]))
    w = logistic.train(w, x[training], t[training], 0.1, epochs=30, shuffle=True, rng=0, bias=True)

    guesses = logistic.predict(w, x[held_out], bias=True).argmax(axis=1)
    accuracy = float(np.mean(guesses == labels[held_out]))
    print(f"{accuracy:.1%} of {len(held_out)} held-out digits are right")
    return accuracy


if __name__ == "__main__":
    main()
