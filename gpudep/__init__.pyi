"""The public names. lazy_loader reads this file, and so do editors and type checkers."""

from . import continuous as continuous
from . import interop as interop
from . import io as io
from . import plot as plot
from .categorical.cmh import cmh_test as cmh_test
from .categorical.dependence import dcor as dcor
from .categorical.dependence import dcov as dcov
from .categorical.dependence import dependence as dependence
from .categorical.dependence import table_dependence as table_dependence
from .categorical.features import screen_features as screen_features
from .categorical.independence import homogeneity_test as homogeneity_test
from .categorical.independence import independence_test as independence_test
from .categorical.independence import table_test as table_test
from .categorical.pairs import pairwise as pairwise
from .categorical.pairs import screen_pairs as screen_pairs
from .categorical.partial import partial_dcor as partial_dcor
from .categorical.partial import partial_dcor_test as partial_dcor_test
from .edge_count.graph import kmst as kmst
from .edge_count.groups import edge_count_test as edge_count_test
from .errors import BackendError as BackendError
from .errors import DataWarning as DataWarning
from .errors import InputError as InputError
from .io.bif import read_network as read_network
from .io.expression import read_expression as read_expression
from .io.gct import read_labels as read_labels
from .io.gene_maps import read_gene_map as read_gene_map
from .io.genes import read_gene_sets as read_gene_sets
from .io.genotypes import read_genotypes as read_genotypes
from .io.parquet_columns import read_parquet_columns as read_parquet_columns
from .io.plink import read_plink as read_plink
from .io.tables import read_table as read_table
from .networks.correlation import rank_correlation as rank_correlation
from .networks.evaluation import compare_networks as compare_networks
from .networks.learn import learn_network as learn_network
from .networks.network import Network as Network
from .pathways.batches import remove_batch_effects as remove_batch_effects
from .pathways.explain import explain_pathway as explain_pathway
from .pathways.groups import prepare_groups as prepare_groups
from .pathways.prepare import prepare_expression as prepare_expression
from .pathways.screen import screen_pathways as screen_pathways
from .report.page import write_report as write_report
from .results.table_file import write_table as write_table
from .results.test_result import Result as Result
from .settings import options as options

__version__: str
