"""Regenerate the manual's figures from simulated data: python docs/img/draw.py"""

from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image

import gpudep
from gpudep import plot

SETS = [
    "Cell cycle", "DNA repair", "Hypoxia", "Interferon response", "Angiogenesis", "Apoptosis",
    "Glycolysis", "Cell adhesion", "Wnt signalling", "Notch signalling", "Ribosome", "Proteasome",
    "Spliceosome", "Lysosome", "Complement", "Endocytosis", "Peroxisome", "Circadian rhythm",
]  # fmt: skip
ARCS = [
    ("age", "blood pressure"), ("age", "cholesterol"), ("diet", "cholesterol"), ("diet", "weight"),
    ("exercise", "weight"), ("weight", "blood pressure"), ("weight", "blood sugar"),
    ("smoking", "lung function"), ("blood pressure", "plaque"), ("cholesterol", "plaque"),
    ("smoking", "plaque"), ("plaque", "chest pain"), ("lung function", "breathlessness"),
    ("plaque", "breathlessness"),
]  # fmt: skip


def save_figure(figure, name):
    path = Path(__file__).with_name(f"{name}.png")
    figure.savefig(path, dpi=130)
    Image.open(path).convert("RGB").quantize(256, Image.Quantize.MAXCOVERAGE, kmeans=1).save(path)


def draw_pathways(rng):
    stage = np.repeat([0, 1, 2, 3], 40)
    sets = {name: [f"{name} {i}" for i in range(12)] for name in SETS}
    expression = pd.DataFrame(rng.normal(size=(160, 12 * len(SETS))))
    expression.columns = np.ravel([*sets.values()])
    for name, start, shift in zip(SETS, [1, 2, 3, 2, 3], [0.8, 0.5, 0.5, 0.35, 0.35], strict=False):
        expression.loc[stage >= start, sets[name]] += shift
    groups = np.array(["Stage I", "Stage II", "Stage III", "Stage IV"])[stage]
    table = gpudep.screen_pathways(expression, groups, sets, contrasts="adjacent", rng=0)
    figure = plot.style.create_figure(11, 3.9)
    left, right = figure.subplots(1, 2, width_ratios=[1, 1.25])
    plot.top(table, most=10, ax=left)
    plot.transitions(table, most=10, ax=right)
    right.set_yticks([])
    right.set_title("", loc="left")
    save_figure(figure, "pathways")
    save_figure(plot.kmst(expression[sets["Cell cycle"] + sets["DNA repair"]], groups, k=2), "kmst")


def draw_clusters(rng):
    groups = np.repeat(["normal", "tumour"], 30)
    genes = np.array([f"G{index}" for index in range(900)])
    expression = pd.DataFrame(rng.normal(size=(60, len(genes))), columns=genes)
    sets = {}
    for index, shift in enumerate([1.1, -0.9, 0.7, -0.5, 0.45]):
        changed = genes[40 * index : 40 * index + 18 + 4 * index]
        expression.loc[groups == "tumour", changed] += rng.normal(shift, 0.5, len(changed))
        sets[SETS[index]] = changed
        for name in SETS[5 + index :: 5][: 3 - index // 2]:
            sets[name] = [*rng.choice(changed, 14), *rng.choice(genes[200:], 25)]
    table = gpudep.screen_pathways(expression, groups, sets, rng=0)
    figure = plot.style.create_figure(11.5, 4.6)
    left, right = (panel.add_subplot() for panel in figure.subfigures(1, 2))
    plot.draw_dot_plot(table, ax=left)
    plot.draw_overlap_map(table, ax=right)
    save_figure(figure, "clusters")
    heat_map = plot.draw_leading_genes(
        expression, groups, sets[SETS[2]], title=SETS[2], max_genes=15
    )
    save_figure(heat_map, "leading_genes")


def draw_features(rng):
    genotypes = pd.DataFrame(rng.binomial(2, 0.3, (1000, 20_000)).astype(np.int8))
    for centre in [3_100, 12_500]:  # Neighbours copy most of a causal variant's genotypes.
        for column in range(centre - 15, centre + 15):
            copied = rng.random(1000) > abs(column - centre) / 20
            genotypes.loc[copied, column] = genotypes.loc[copied, centre]
    is_case = 0.5 * genotypes[3_100] + 0.35 * genotypes[12_500] + rng.normal(size=1000) > 0.5
    table = gpudep.screen_features(genotypes, is_case, rng=0)
    table["position"] = table.index % 2000
    table["chromosome"] = table.index // 2000 + 1
    save_figure(plot.overview(table), "manhattan")


def draw_network(rng):
    data = {}
    for source, target in ARCS:
        for name in (source, target):
            data.setdefault(name, rng.normal(size=200))
        data[target] += 0.5 * data[source]
    save_figure(
        plot.network(gpudep.learn_network(data, algorithm="pc", alpha=0.3), ARCS), "network"
    )


if __name__ == "__main__":
    for draw in (draw_pathways, draw_clusters, draw_features, draw_network):
        draw(np.random.default_rng(1))
