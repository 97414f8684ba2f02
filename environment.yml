# A conda environment with CuPy. From the top of the checkout: conda env create -f environment.yml
# Without an NVIDIA GPU, leave out the extra cuda13.
name: gpudep
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  # The libraries come from PyPI, since conda-forge lags behind the releases that gpudep requires.
  - pip:
      - .[cuda13,dask,inference,omics]
