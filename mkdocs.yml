site_name: gpudep
theme: readthedocs
nav:
  - index.md
  - Guides: [categorical.md, association.md, pathways.md, networks.md, continuous.md, custom.md, trust.md]
  - Working with gpudep:
      [commands.md, files.md, network-files.md, figures.md, adapters.md, gpu.md, scale.md]
  - Validation: [validation/benchmarks.md, validation/categorical.md, validation/association.md, validation/continuous.md, validation/networks.md, validation/pathways.md, validation/papers.md]
  - Reference: [api.md, limits.md, architecture.md]
exclude_docs: "*.py"
validation:
  omitted_files: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            heading_level: 3
            show_root_heading: true
            show_source: false
