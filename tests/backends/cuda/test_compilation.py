"""Every source compiles for every supported GPU, which needs NVRTC but no driver."""

import re

import pytest

from gpudep.backends.cuda.launch import KERNELS, OPTIONS, load_source, parse_signatures

ARCHITECTURES = [75, 80, 89, 90, 100, 120]
ADDED_BY_CUPY = ["-ftz=true", "--device-as-default-execution-space"]
REPORTING = ["--ptxas-options=-v", "--diag-suppress=177"]  # No file uses all of a header.


@pytest.fixture(scope="module")
def compile_for():
    nvrtc = pytest.importorskip("cupy").cuda.nvrtc

    def compile_for(architecture, code):
        """Return the assembler's report."""
        if architecture not in nvrtc.getSupportedArchs():
            pytest.skip(f"This NVRTC does not know sm_{architecture}")
        program = nvrtc.createProgram(code, "kernel.cu", [], [])
        options = [*OPTIONS, *ADDED_BY_CUPY, *REPORTING, f"-arch=sm_{architecture}"]
        try:
            nvrtc.compileProgram(program, options)
            return nvrtc.getProgramLog(program)
        except nvrtc.NVRTCError:
            raise SyntaxError(nvrtc.getProgramLog(program)) from None
        finally:
            nvrtc.destroyProgram(program)

    return compile_for


def iter_variants(path):
    """Yield the fewest sets of constants that cover each listed value, the default first."""
    listed = re.findall(r"^// constant (\w+): (.+)$", load_source(path), re.MULTILINE)
    values = {name: text.split() for name, text in listed}
    for index in range(max(map(len, values.values()), default=1)):
        yield tuple((name, choices[index % len(choices)]) for name, choices in values.items())


def count_spilled_bytes(report):
    return sum(map(int, re.findall(r"(\d+) bytes spill", report)))


@pytest.mark.parametrize("architecture", ARCHITECTURES)
@pytest.mark.parametrize("path", sorted(KERNELS.glob("*.cu")), ids=lambda path: path.name)
def test_compiles_without_warnings_or_spills(compile_for, path, architecture):
    default, *others = iter_variants(path)
    for constants in [default, *others] if architecture == 90 else [default]:
        code = load_source(path, constants)
        report = compile_for(architecture, code)
        assert set(re.findall(r"entry function '(\w+)'", report)) == set(parse_signatures(code))
        assert "warning" not in report
        assert count_spilled_bytes(report) == 0, (constants, report)


def test_register_spill_is_detected(compile_for):
    code = """
    extern "C" __global__ void __launch_bounds__(1024) spill(double* values, int rounds) {
        double held[48];
        for (int i = 0; i < 48; i++) held[i] = values[i];
        for (int round = 0; round < rounds; round++)
            for (int i = 0; i < 48; i++) held[i] *= held[(i + 1) % 48];
        for (int i = 0; i < 48; i++) values[i] = held[i];
    }"""
    assert count_spilled_bytes(compile_for(90, code)) > 0


def test_compilation_error_is_detected(compile_for):
    with pytest.raises(SyntaxError, match="uint32_t"):
        compile_for(90, "__global__ void broken(uint32_t* values) {}")
