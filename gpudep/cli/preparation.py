"""The options that prepare a cohort's values and groups for a pathway screen."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import gpudep
from gpudep.choices import COLLAPSE_RULES
from gpudep.cli.cohort import Layers
from gpudep.cli.messages import log
from gpudep.cli.options import choice_option, option, split_list
from gpudep.cli.reading import get_encoding
from gpudep.errors import InputError

if TYPE_CHECKING:
    import numpy as np
    import pandas as pd

    from gpudep.pathways.subjects import Units

_VALUES, _GROUPS = "Preparing the values", "Preparing the groups"


@dataclass(frozen=True)
class ValueOptions:
    gene_map: Annotated[
        list[Path] | None,
        option("A CHIP file or table of probes and symbols. Repeatable.", "FILE", _VALUES),
    ] = None
    gene_map_columns: Annotated[
        list[str] | None, option("The gene map's names and symbols.", "FROM,TO", _VALUES)
    ] = None
    collapse: Annotated[
        str, choice_option("For a gene's probes: {}.", "RULE", _VALUES, COLLAPSE_RULES)
    ] = "mean"
    normalize: Annotated[
        list[str] | None,
        option("Read counts: auto (default), counts or none; LAYER=RULE for one.", "RULE", _VALUES),
    ] = None
    log: Annotated[bool, option("Take log2(1 + value).", None, _VALUES, "--log")] = False
    log_layer: Annotated[
        list[str] | None, option("Take logs of this layer only. Repeatable.", "NAME", _VALUES)
    ] = None
    batch: Annotated[
        list[str] | None,
        option("Match these batches, and permute within them. Repeatable.", "COLUMN", _VALUES),
    ] = None

    def _read_gene_maps(self, layers: Layers, encodings: list[str] | None) -> dict[str, str]:
        from gpudep.io.gene_tables import check_column_pair

        if columns := split_list(self.gene_map_columns):
            check_column_pair(columns, "--gene-map-columns")
        source, target = columns or (None, None)
        names = [name for layer in layers.values() for name in layer.genes]
        gene_map: dict[str, str] = {}
        for path in reversed(self.gene_map or []):  # The first map that knows a name wins.
            encoding = get_encoding(path, encodings)
            gene_map |= gpudep.read_gene_map(
                path, source=source, target=target, names=names, encoding=encoding
            ).to_dict()
        return gene_map

    def get_normalizations(self, layers: Layers) -> dict[str, str]:
        """Return each layer's value of --normalize."""
        from gpudep.io.columns import find_column

        rules = dict(rule.rpartition("=")[::2] for rule in self.normalize or [])
        default = rules.pop("", "auto")
        named = {find_column(layers, name, "layer"): rule for name, rule in rules.items()}
        return dict.fromkeys(layers, default) | named

    def aggregate_units(
        self, layers: Layers, units: "Units", rows: "np.ndarray"
    ) -> tuple["ValueOptions", Layers]:
        """Return the options with --normalize resolved on the `rows`, and one row per unit."""
        aggregated = {}
        rules = []
        for name, rule in self.get_normalizations(layers).items():
            aggregated[name], resolved = units.aggregate_rows(layers[name], rows, rule)
            rules.append(f"{name}={resolved}")
        return replace(self, normalize=rules), aggregated

    def prepare_layers(
        self, layers: Layers, table: "pd.DataFrame", encodings: list[str] | None
    ) -> dict[str, "pd.DataFrame"]:
        import pandas as pd

        from gpudep.io.columns import find_column, match_columns

        logged = [find_column(layers, name, "layer") for name in self.log_layer or []]
        gene_map = self._read_gene_maps(layers, encodings)
        batches = table[match_columns(table, self.batch or [])]

        prepared = {}
        normalizations = self.get_normalizations(layers)
        for name, layer in layers.items():
            if len(layers) > 1 and (gene_map or self.batch):
                log.info(f"Preparing the layer {name}.")
            prepared[name] = gpudep.prepare_expression(
                pd.DataFrame(layer.to_dense(), table.index, layer.genes, float, copy=False),
                normalize=normalizations[name],
                gene_map=gene_map or None,
                collapse=self.collapse,
                log=self.log or name in logged,
                missing="keep",  # The screen imputes and counts the missing values.
            )
            if self.batch:
                prepared[name] = gpudep.remove_batch_effects(prepared[name], batches)
        return prepared


@dataclass(frozen=True)
class GroupOptions:
    merge: Annotated[
        list[str] | None,
        option("stages makes III of IIIA; OLD=NEW renames. Repeatable.", "RULE", _GROUPS),
    ] = None
    order: Annotated[
        list[str] | None, option("All groups, in order. Default: I, II, 9, 10.", "A,B", _GROUPS)
    ] = None
    min_group_size: Annotated[int, option("Leave out smaller groups.", "N", _GROUPS, min=1)] = 1

    def check_unused(self) -> None:
        if self != GroupOptions():
            raise InputError("--merge, --order and --min-group-size need groups, not a number.")

    def prepare_labels(self, labels: "pd.Series") -> "pd.Series":
        from gpudep.io.columns import find_column

        rules = split_list(self.merge)
        if invalid := [rule for rule in rules if rule != "stages" and "=" not in rule[1:-1]]:
            raise InputError(f"Write --merge as stages or as OLD=NEW, not {invalid[0]!r}.")
        if rules:
            labels = gpudep.prepare_groups(labels, merge="stages" if "stages" in rules else None)
            labels = labels.astype(object)
        renames = (rule.rsplit("=", 1) for rule in rules if rule != "stages")
        levels = list(labels.dropna().unique())
        merge = {find_column(levels, old, "group"): new for old, new in renames}
        order = split_list(self.order) or None
        return gpudep.prepare_groups(
            labels, merge=merge or None, order=order, min_size=self.min_group_size
        )
