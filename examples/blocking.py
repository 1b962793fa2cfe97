"""Kamin's blocking effect in the Rescorla-Wagner model, which is a linear unit's delta rule.

The weights are the associative strengths of a light and a tone. Once the light predicts the
reward, no error is left for the tone to learn from.
"""

import numpy as np

import derive

LIGHT, LIGHT_AND_TONE = [1, 0], [1, 1]


def main() -> dict[str, float]:
    linear = derive.load("linear")
    schedules = {
        "blocked": [LIGHT] * 30 + [LIGHT_AND_TONE] * 30,
        "control": [LIGHT_AND_TONE] * 30,
    }
    tone = {}
    for group, trials in schedules.items():
        strengths = linear.train(np.zeros(2), trials, np.ones(len(trials)), lr=0.2)
        print(f"{group}: light {strengths[0]:.3f}, tone {strengths[1]:.3f}")
        tone[group] = float(strengths[1])
    return tone


if __name__ == "__main__":
    main()
