"""The valid values of string parameters. The command reads them without importing NumPy."""

BACKENDS = ("auto", "cpu", "cuda")
METHODS = ("auto", "sequential", "permutation", "exact", "asymptotic")
MISSING_RULES = ("omit", "level", "raise")
MST_ENGINES = ("auto", "cugraph", "prim")
SCALES = ("soft", "sd", "rank", "none")
COLLAPSE_RULES = ("mean", "median", "max_mean", "max_variance")
CONTRASTS = ("adjacent", "all", "rest")
ALGORITHMS = (
    "auto",
    "order-search",
    "chow-liu",
    "cheng-bell-liu",
    "borgelt",
    "sgs",
    "pc",
    "grow-shrink",
    "rank-pc",
    "copula-grow-shrink",
)
