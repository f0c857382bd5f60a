# The manual's site. scripts/docs builds it.
site_name: warpla
site_dir: target/site
# The site can then be opened from a folder, without a server.
use_directory_urls: false
strict: true

validation:
  absolute_links: warn
  anchors: warn
  omitted_files: warn
  unrecognized_links: warn

exclude_docs: |
  /hooks.py
  /requirements.txt
  __pycache__/
not_in_nav: /repository/
hooks: [docs/hooks.py]
watch: [python/warpla]

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
    - media: "(prefers-color-scheme: dark)"
      scheme: slate

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3
      # These anchors are the ones that the pages have as plain Markdown in a repository browser.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          # The docstrings are read from the source, so nothing has to be compiled.
          paths: [python]
          options:
            allow_inspection: false
            docstring_options: {warn_missing_types: false}
            docstring_section_style: list
            extensions: [docs/hooks.py]
            filters: ["!^_"]
            inherited_members: true
            line_length: 80
            members_order: source
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_root_heading: true
            show_source: false
            show_symbol_type_heading: true

nav:
  - Start: index.md
  - Tutorials:
      - Sparse products: tutorials/products.md
      - Sparse solves: tutorials/solves.md
      - Markov chains: tutorials/markov.md
      - Batches of small matrices: tutorials/batches.md
      - Spectral transforms: tutorials/transforms.md
  - From other programs:
      - migrating.md
      - scipy.md
      - autograd.md
      - frameworks.md
      - petsc.md
      - c.md
  - Matrices and solves:
      - matrices.md
      - formats.md
      - solving.md
      - preconditioners.md
      - multigrid.md
      - coupled.md
      - direct.md
  - Markov chains:
      - markov.md
      - models.md
      - model-files.md
  - Batches and transforms:
      - batches.md
      - transforms.md
      - truth-tables.md
  - Running warpla:
      - devices.md
      - ranks.md
      - commands.md
  - Python reference:
      - Overview: reference/index.md
      - reference/matrices.md
      - reference/solving.md
      - reference/preconditioners.md
      - reference/devices.md
      - reference/errors.md
      - warpla.markov: reference/markov.md
      - warpla.batched: reference/batched.md
      - warpla.spectral: reference/spectral.md
      - warpla.scipy: reference/scipy.md
      - warpla.torch: reference/torch.md
      - warpla.jax: reference/jax.md
      - warpla.fipy: reference/fipy.md
      - warpla.petsc: reference/petsc.md
  - Background:
      - benchmarks.md
      - glossary.md
      - papers.md
      - compatibility.md
      - Changelog: repository/CHANGELOG.md
  - Developing warpla:
      - contributing.md
      - architecture.md
      - testing.md
