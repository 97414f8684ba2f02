"""Common formats that gpudep does not read, with a conversion hint for each."""

from gpudep.errors import InputError, Message
from gpudep.runtime.file_names import FilePath, get_file_type

_SAVE_AS_TABLE = "Save it as CSV, .xlsx or Parquet."
_GENOTYPE_FORMATS = {".vcf": "VCF", ".bcf": "BCF", ".pgen": "PGEN", ".pvar": "PGEN"}
_FORMATS = {
    ".bgen": ("BGEN", "Convert it with plink2 --bgen FILE ref-first --make-pgen."),
    ".ped": ("PLINK PED", "Convert it with plink2 --pedmap PREFIX --make-bed."),
    ".dta": ("Stata", _SAVE_AS_TABLE),
    ".sav": ("SPSS", _SAVE_AS_TABLE),
    ".sas7bdat": ("SAS", _SAVE_AS_TABLE),
    ".rds": ("R", _SAVE_AS_TABLE),
    ".rdata": ("R", _SAVE_AS_TABLE),
    ".ods": ("OpenDocument", _SAVE_AS_TABLE),
    ".xlsb": ("binary Excel", _SAVE_AS_TABLE),
    ".feather": ("Feather", _SAVE_AS_TABLE),
    ".zip": ("ZIP", "Extract it. Only .gz files are decompressed."),
}


def check_format_supported(path: FilePath) -> None:
    """Reject the formats that neither `read_table` nor `read_plink` reads."""
    if (extension := get_file_type(path)) in _GENOTYPE_FORMATS:
        raise InputError(
            f"{path} holds genotypes in {_GENOTYPE_FORMATS[extension]} format.",
            hint=Message("Open it with read_genotypes.", "Only screen and pairs read it, as DATA."),
        )
    if extension in _FORMATS:
        name, hint = _FORMATS[extension]
        raise InputError(f"{path} is in {name} format, which gpudep does not read. {hint}")
