"""The reader of gpudep's JSON format for models."""

import json
import math
from typing import Any

import numpy as np

from gpudep.errors import InputError
from gpudep.io.text import read_text
from gpudep.networks.distributions import (
    ConditionalTable,
    Distribution,
    LogisticRegression,
    NumericRegression,
)
from gpudep.networks.distributions.effects import Effect
from gpudep.networks.distributions.numeric import Component, Support
from gpudep.networks.formats.model_json import HEADER
from gpudep.networks.model import BayesianNetwork
from gpudep.runtime.file_names import FilePath


def read_model_json(path: FilePath, encoding: str) -> BayesianNetwork:
    text = read_text(path, encoding)
    context = "the file"
    try:
        document = json.loads(text)
        if {key: document[key] for key in HEADER} != HEADER:
            raise ValueError(f"it must start with {json.dumps(HEADER)}")
        nodes = {node["name"]: node for node in document["nodes"]}
        if not 0 < len(nodes) == len(document["nodes"]):
            raise ValueError("it must list at least one node, and no name twice")
        distributions = {}
        for name, node in nodes.items():
            context = f"node {name!r}"
            distributions[name] = _parse_node(node, [nodes[parent] for parent in node["parents"]])
        ordinal_nodes = [name for name, node in nodes.items() if node["is_ordinal"]]
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        problem = f"{error} is missing" if isinstance(error, KeyError) else error
        raise InputError(
            f"{path} is not a valid gpudep model. In {context}, {problem}.",
            hint="Write the fitted model again.",
        ) from None
    return BayesianNetwork(distributions, ordinal_nodes=ordinal_nodes)


def _parse_node(node: dict[str, Any], parents: list[dict[str, Any]]) -> Distribution:
    levels = tuple(node["levels"])
    names = tuple(node["parents"])
    sizes = [None if parent["type"] == "numeric" else len(parent["levels"]) for parent in parents]
    if len(set(levels)) < len(levels) or (not levels and node["type"] != "numeric"):
        raise ValueError("the levels must be distinct, and at least one")
    if node["type"] == "table":
        shape = (math.prod(size or 0 for size in sizes), len(levels))
        probabilities = _parse_array(node["probabilities"], shape)
        if probabilities.min() < 0 or not np.allclose(probabilities.sum(axis=1), 1):
            raise ValueError("each row of probabilities must be non-negative and sum to 1")
        return ConditionalTable(levels, names, probabilities)

    def parse_effects(effects: list[Any], output_count: int) -> tuple[Effect, ...]:
        pairs = zip(effects, sizes, strict=True)
        return tuple(_parse_effect(effect, size, output_count) for effect, size in pairs)

    def parse_component(component: dict[str, Any]) -> Component:
        transform = _parse_effect(component["transform"], None, 1)
        if np.diff(transform.values[:, 0]).min() <= 0:
            raise ValueError("the values of a transform must increase")
        return Component(transform, parse_effects(component["effects"], 1))

    parameter_count = int(node["n_parameters"])
    if node["type"] == "logistic":
        intercepts = _parse_array(node["intercepts"], (len(levels),))
        effects = parse_effects(node["effects"], len(levels))
        return LogisticRegression(levels, names, intercepts, effects, parameter_count)
    if node["type"] != "numeric":
        raise ValueError(f"the type must be table, logistic or numeric, not {node['type']!r}")
    strata = {int(index): parse_component(item) for index, item in node["strata"].items()}
    pooled = parse_component(node["pooled"])
    return NumericRegression(
        levels, names, Support(**node["support"]), pooled, strata, parameter_count
    )


def _parse_effect(effect: dict[str, Any], level_count: int | None, output_count: int) -> Effect:
    knot_count = level_count or max(len(effect["knots"]), 2)
    knots = _parse_array(effect["knots"], (knot_count,))
    if (np.diff(knots) <= 0).any():
        raise ValueError("knots must increase")
    return Effect(knots, _parse_array(effect["values"], (knot_count, output_count)))


def _parse_array(values: Any, shape: tuple[int, ...]) -> np.ndarray:
    array = np.array(values, float)
    if array.shape != shape or not np.isfinite(array).all():
        raise ValueError(f"an array of shape {array.shape} must be finite, with shape {shape}")
    return array
