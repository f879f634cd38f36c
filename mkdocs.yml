site_name: VAV
site_description: A driving test for reinforcement-learning agents
use_directory_urls: false  # so that links work when site/ is opened from disk
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections]
nav:
  - index.md
  - Tasks:
      - how-to/check-an-agent.md
      - how-to/gate-ci.md
      - how-to/compare-checkpoints.md
      - how-to/find-its-values.md
      - how-to/find-its-range.md
      - how-to/find-its-goal.md
      - how-to/check-a-reward.md
      - how-to/ask-people.md
      - how-to/run-a-debate.md
  - Using VAV:
      - your-own-agent.md
      - your-own-env.md
      - verdicts.md
      - rules.md
      - search.md
      - values.md
      - comparing.md
      - across.md
      - rewards.md
      - elicitation.md
      - pictures.md
      - envs.md
      - troubleshooting.md
  - Reference:
      - glossary.md
      - limits.md
      - api.md
      - formats.md
      - extending.md
  - Methods:
      - methods/exact.md
      - methods/episodes.md
      - methods/worlds.md
      - methods/tests.md
      - methods/debate.md
  - Results:
      - results/index.md
      - results/agents.md
      - results/search.md
      - results/values.md
      - results/ranges.md
      - results/worlds.md
      - results/grid.md
      - results/driver.md
      - results/debate.md
      - results/speed.md
validation:
  omitted_files: warn
  anchors: warn
markdown_extensions:
  - admonition
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [., agents]
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            merge_init_into_class: true
            members_order: source
            docstring_options:
              warn_missing_types: false
              warn_unknown_params: false
