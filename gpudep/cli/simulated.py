"""The demo's files: small, with simulated signals."""

from typing import Any

import numpy as np
import pandas as pd

_RESPONDENT_COUNT = 600
_TUMOURS_PER_STAGE = 30
_GENES_PER_SET = 12
_NULL_SET_COUNT = 17


def simulate_files() -> dict[str, bytes]:
    rng = np.random.default_rng(2)
    survey = _simulate_survey(rng)
    expression, samples, sets = _simulate_tumours(rng)
    lines = ("\t".join([name, "simulated", *genes]) + "\n" for name, genes in sets.items())
    texts = {
        "survey.csv": survey.to_csv(index=False, lineterminator="\n"),
        "expression.tsv": expression.to_csv(sep="\t", float_format="%.3f", lineterminator="\n"),
        "samples.csv": samples.to_csv(index=False, lineterminator="\n"),
        "sets.gmt": "".join(lines),
    }
    return {name: text.encode() for name, text in texts.items()}


def _simulate_survey(rng: np.random.Generator) -> pd.DataFrame:
    def draw_levels(levels: str) -> np.ndarray:
        return rng.choice(levels.split(), _RESPONDENT_COUNT)

    def draw_answers(probability: np.ndarray) -> np.ndarray:
        return np.where(rng.random(_RESPONDENT_COUNT) < probability, "yes", "no")

    smoking, pollution = draw_levels("never former daily"), draw_levels("low high")
    exposure = 1.0 * (smoking == "daily") + 0.4 * (smoking == "former")
    answers = {
        "cough": draw_answers(0.1 + 0.45 * exposure + 0.25 * (pollution == "high")),
        "smoking": smoking,
        "pollution": pollution,
        "yellow_fingers": draw_answers(0.05 + 0.75 * exposure),
        "sex": draw_levels("female male"),
        "blood_group": draw_levels("A B AB O"),
        "pet": draw_levels("cat dog fish none"),
        "season": draw_levels("spring summer autumn winter"),
    }
    return pd.DataFrame(answers)


def _simulate_tumours(
    rng: np.random.Generator,
) -> tuple[pd.DataFrame, pd.DataFrame, dict[str, Any]]:
    stage = np.repeat(np.arange(3), _TUMOURS_PER_STAGE)
    names = ["RISES_WITH_STAGE", "SPREADS_OUT", "MOVES_IN_STEP"]
    names += [f"UNCHANGED_{i + 1:02}" for i in range(_NULL_SET_COUNT)]
    values = rng.normal(size=(len(names), _GENES_PER_SET, len(stage)))
    values[0] += 0.3 * stage
    values[1] *= 1 + 0.25 * stage
    shared = 0.85 * (stage == 2)  # In the last stage alone, one factor drives the third set.
    values[2] = np.sqrt(1 - shared) * values[2] + np.sqrt(shared) * rng.normal(size=len(stage))

    genes = pd.Index([f"GENE{i + 1}" for i in range(values[..., 0].size)], name="gene")
    tumours = [f"T{i + 1:02}" for i in range(len(stage))]
    samples = pd.DataFrame({"sample": tumours, "stage": np.array(["I", "II", "III"])[stage]})
    sets = dict(zip(names, genes.to_numpy().reshape(len(names), -1).tolist(), strict=True))
    return pd.DataFrame(8 + values.reshape(len(genes), -1), genes, tumours), samples, sets
