# Build with: python -m mkdocs build --strict. Neither the build nor the pages fetch anything.
site_name: boxwise
site_description: Cost-aware Bayesian optimization for Python and the command line
use_directory_urls: false  # so that the built pages also work as local files

theme:
  name: readthedocs
  highlightjs: false  # it would load from a CDN; Pygments highlights the code instead
  navigation_depth: 2
extra_css: [style.css]

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.highlight: {noclasses: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            filters: ["!^_"]
            heading_level: 2
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false

nav:
  - Home: index.md
  - Tutorial: tutorial.md
  - Glossary: glossary.md
  - How-to guides:
      - guides/budget.md
      - guides/stopping.md
      - guides/spaces.md
      - guides/warm-start.md
      - guides/baseline.md
      - guides/constraints.md
      - guides/objectives.md
      - guides/where.md
      - guides/noise.md
      - guides/ask-and-tell.md
      - guides/storage.md
      - guides/workers.md
      - guides/async.md
      - guides/clusters.md
      - guides/steps.md
      - guides/frameworks.md
      - guides/checkpoints.md
      - guides/forecast.md
      - guides/report.md
      - guides/trackers.md
      - guides/command-line.md
      - guides/config-files.md
      - guides/lab.md
      - guides/import-export.md
      - guides/optuna.md
      - guides/scikit-learn.md
      - guides/ray.md
      - guides/extending.md
  - Reference:
      - reference/command-line.md
      - reference/program-output.md
      - reference/file-formats.md
      - reference/stop-reasons.md
      - reference/methods.md
      - reference/limits.md
      - reference/storage-format.md
  - Python API:
      - reference/api.md
      - reference/api/functions.md
      - reference/api/study.md
      - reference/api/spaces.md
      - reference/api/presets.md
      - reference/api/results.md
      - reference/api/errors.md
      - reference/api/policies.md
      - reference/api/stopping.md
      - reference/api/models.md
      - reference/api/integrations.md
      - reference/api/pandora.md
  - Explanation:
      - explanation/gittins-index.md
      - explanation/models.md
      - explanation/stopping.md
      - explanation/budget.md
      - explanation/steps.md
      - explanation/architecture.md
  - Benchmarks:
      - benchmarks/index.md
      - benchmarks/search.md
      - benchmarks/steps.md
      - benchmarks/warm-start.md
      - benchmarks/objectives.md
      - benchmarks/noise.md
      - benchmarks/budget.md
      - benchmarks/forecast.md
      - benchmarks/speed.md
      - benchmarks/adapters.md
      - benchmarks/presets.md
      - benchmarks/mixtures.md
      - benchmarks/published.md
      - benchmarks/botorch.md
