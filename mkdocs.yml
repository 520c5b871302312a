site_name: swmd-spark
site_dir: build/manual
theme: readthedocs
exclude_docs: architecture.md  # it goes with CONTRIBUTING.md, in the checkout

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            show_if_no_docstring: true
            inherited_members: true
            members_order: source
            filters: ["!^_"]

nav:
  - index.md
  - Guides:
      - guides/routing.md
      - guides/tagging.md
      - guides/duplicates.md
      - guides/matching.md
      - guides/questions.md
      - guides/linking.md
      - comparing.md
  - Concepts:
      - training.md
      - fine-tuning.md
      - accepting.md
      - explanations.md
      - sparse.md
      - search.md
      - vectors.md
  - Reference:
      - inputs.md
      - outputs.md
      - options.md
      - python.md
      - api.md
  - Operations:
      - running.md
      - failures.md
  - benchmarks.md
