"""Draw the picture of the Gittins index in the manual. Needs matplotlib."""

import matplotlib.pyplot as plt
import numpy as np
from scipy.stats import norm

import boxwise as bw

BEST = 0.90
BOXES = {
    "Safe and cheap": (0.89, 0.010, 0.002),
    "Uncertain and cheap": (0.86, 0.045, 0.002),
    "Uncertain and expensive": (0.86, 0.045, 0.012),
}

figure, panels = plt.subplots(1, 3, figsize=(9, 3.2), sharey=True, layout="constrained")
values = np.linspace(0.76, 0.99, 400)
for panel, (name, (mean, sd, cost)) in zip(panels, BOXES.items(), strict=True):
    index, density = bw.gittins_index(mean, sd, cost), norm.pdf(values, mean, sd) * sd
    panel.fill_betweenx(values, density, color="#d5dce6")
    panel.fill_betweenx(values, density, where=values > index, color="#2563eb")
    panel.axhline(BEST, color="#555555", linestyle=":")
    panel.axhline(index, color="#2563eb")
    panel.text(0.8, index + (0.003 if index > BEST else -0.012), f"index {index:.3f}", ha="right", color="#2563eb")
    panel.set(title=f"{name}\ncost worth {cost}", xlim=(0, 0.8), xticks=[])
    panel.spines[["top", "right", "bottom"]].set_visible(False)
panels[0].text(0.8, BEST + 0.003, "best so far", ha="right", color="#555555")
panels[0].set_ylabel("What the trial may score")
figure.savefig("gittins-index.png", dpi=100)
